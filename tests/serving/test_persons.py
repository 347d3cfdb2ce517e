"""Arms, groups, traffic shares and testers follow the person, whichever id asks."""

from collections import Counter

import pytest
from django.utils import timezone

from experiments.design import editing, lifecycle
from experiments.models import Assignment, ExclusionGroup, LinkedId
from experiments.serving import enrolling, links
from experiments.serving.assignments import AssignRequest, assign
from experiments.serving.local_assignments import IN_ANOTHER
from experiments.serving.unlinking import unlink
from tests.factories import ACTOR, make_running
from tests.metrics.rows import enrol, named, update

pytestmark = pytest.mark.django_db

VISITORS, USERS = named("visitor", 40), named("user", 40)


@pytest.fixture(autouse=True, params=[True, False], ids=["insert first", "read first"])
def _either_guess(request, monkeypatch):
    monkeypatch.setattr(enrolling, "_expect_strangers", request.param)


def ask(units, experiment="checkout", **more):
    return assign([AssignRequest(experiment, unit, **more) for unit in units], 1)


def inside(units, experiment="checkout"):
    return [reply.enrolled for reply in ask(units, experiment)]


def sign_in(visitors=VISITORS):
    for visitor, user in zip(visitors, USERS, strict=True):
        links.link(visitor, user)


@pytest.fixture
def halves():
    ExclusionGroup.objects.create(key="home", name="Home")
    return [make_running(key, group="home", group_share=0.5) for key in ("left", "right")]


def test_two_ids_in_one_batch_get_one_arm_and_one_row():
    make_running()
    sign_in()
    arms = [reply.arm for reply in ask(VISITORS + USERS)]
    assert arms[:40] == arms[40:]
    assert set(arms) == {"control", "green"}
    assert Assignment.objects.count() == 40


def test_a_preview_under_one_id_is_what_another_then_gets(api):
    make_running()
    shown = [reply.arm for reply in ask(VISITORS, enrol=False)]
    sign_in()
    for user, arm in zip(USERS[:10], shown, strict=False):
        context = {"context": {"targetingKey": user}}
        assert api.post("/ofrep/v1/evaluate/flags", context).json()["flags"][0]["variant"] == arm
    assert not Assignment.objects.exists()
    assert [reply.arm for reply in ask(USERS)] == shown


def test_another_process_that_stores_first_gives_the_same_arm(monkeypatch):
    make_running()
    sign_in()
    insert, others = enrolling.store.insert, []

    def overtaken(rows):
        monkeypatch.setattr(enrolling.store, "insert", insert)
        others.extend(ask(VISITORS))
        return insert(rows)

    monkeypatch.setattr(enrolling.store, "insert", overtaken)
    assert [reply.arm for reply in ask(USERS)] == [reply.arm for reply in others]


def test_signing_in_is_no_second_chance_at_a_share_of_traffic():
    make_running(traffic=0.5)
    before = inside(VISITORS)
    sign_in()
    phones = named("phone", 40)
    sign_in(phones)
    assert inside(USERS) == inside(phones) == before
    assert 0 < sum(before) < 40


def test_a_stale_preview_enrols_no_one_whichever_id_is_inside_the_traffic(monkeypatch):
    make_running(traffic=0.5)
    sign_in()
    reasons = set()
    for user in USERS:
        monkeypatch.setattr(enrolling, "_expect_strangers", True)
        reasons.add(ask([user], period=99)[0].reason)
    assert reasons == {"stale_preview", "outside_traffic"}
    assert not Assignment.objects.exists()


def test_a_user_with_a_past_keeps_their_own_draws():
    make_running(traffic=0.5)
    enrol(make_running("other"), USERS, 0)
    before = inside(USERS)
    sign_in()
    assert inside(USERS) == inside(VISITORS) == before


@pytest.mark.parametrize("asked_before", [["left", "right"], ["left"], []])
def test_a_person_is_in_one_experiment_of_a_group(halves, asked_before):
    for key in asked_before:
        ask(VISITORS, key)
    sign_in()
    assert Counter(map(sum, zip(*(inside(USERS, e.key) for e in halves), strict=True))) == {1: 40}


def test_an_enrolment_under_any_id_keeps_a_person_out_of_the_rest_of_the_group(halves):
    enrol(make_running("other"), USERS, 0)  # so the users' ids are the ones that are hashed
    in_left = inside(VISITORS, "left")
    sign_in()
    for enrols in (False, True):
        replies = ask(USERS, "right", enrol=enrols)
        assert {one.reason for one, left in zip(replies, in_left, strict=True) if left} == {
            "other_experiment"
        }
    lifecycle.roll_back(halves[0].pk, ACTOR, timezone.now())
    assert any(a and b for a, b in zip(in_left, inside(USERS, "right"), strict=True))


def test_undoing_a_link_opens_no_second_experiment_of_a_group(halves):
    sign_in()
    in_left = inside(USERS, "left")
    for visitor, user in zip(VISITORS, USERS, strict=True):
        unlink(visitor, user)
    assert not any(a and b for a, b in zip(in_left, inside(USERS, "right"), strict=True))


def test_a_reported_exposure_follows_the_person(api, halves):
    enrol(halves[0], ["visitor"], 1)
    links.link("visitor", "ann")
    links.link("phone", "bob")
    reports = [("left", ""), ("right", "ann"), ("left", "ann"), ("left", "phone"), ("right", "bob")]
    exposures = [
        {"experiment": key, "unit": unit, "arm": "control", "period": 1} for key, unit in reports
    ]
    receipt = api.post("/api/v1/exposures", {"exposures": exposures}).json()
    assert (receipt["accepted"], receipt["conflicts"]) == (1, 1)
    assert receipt["rejected"][1:] == [{"index": n, "error": IN_ANOTHER} for n in (1, 4)]
    assert sorted(Assignment.objects.values_list("unit", flat=True)) == ["phone", "visitor"]


def test_ids_that_had_entered_two_experiments_of_a_group_are_a_health_problem(halves):
    enrol(halves[0], VISITORS[:3], 0)
    enrol(halves[1], USERS[:2], 0)
    sign_in()
    (problem,) = update(halves[0], 2).results.health
    assert (problem.check, problem.serious) == ("two_experiments", False)
    assert "2 in Right" in problem.text


def test_a_tester_is_forced_under_every_id_here_and_in_sdks(api):
    experiment = make_running(testers=[{"unit": "qa", "arm": "green"}])

    def forced():
        testers = api.get("/api/v1/config").json()["experiments"][0]["testers"]
        reasons = [reply.reason for reply in ask(["phone", "qa"], enrol=False)]
        assert ("phone" in testers) == (reasons[0] == "tester")
        return testers

    assert forced() == {"qa": "green"}
    links.link("phone", "qa")
    assert forced() == {"qa": "green", "phone": "green"}
    unlink("phone", "qa")
    assert forced() == {"qa": "green"}
    links.link("phone", "qa")
    testers = [{"unit": "qa", "arm": "green"}, {"unit": "phone", "arm": "control"}]
    editing.edit_experiment(experiment.pk, {"testers": testers}, ACTOR, timezone.now())
    assert forced() == {"qa": "green", "phone": "control"}


def test_a_user_who_signs_in_every_day_takes_a_row_a_day():
    enrol(make_running(), ["session-0"], 1)
    for session in named("session", 120):
        links.link(session, "ann")
    assert LinkedId.objects.count() == 121
    assert {reply.arm for reply in ask(["ann", "session-119"])} == {"green"}
