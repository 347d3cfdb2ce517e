import itertools
import time

import pytest
from django.utils import timezone

from experiments import models
from experiments.design import lifecycle
from experiments.models import Assignment, Conflict, ExclusionGroup
from experiments.models.fields import to_microseconds
from tests.factories import ACTOR, LAUNCH, make_draft, make_running
from tests.sdk.relay import CASES

pytestmark = pytest.mark.django_db
_revisions = itertools.count(10)


def exposure(unit="u", **changes):
    return {"experiment": "checkout", "unit": unit, "arm": "green", "period": 1} | changes


def send(api, *exposures):
    return api.post("/api/v1/exposures", {"exposures": exposures}).json()


def install(config):
    """Make the experiment that this configuration describes."""
    draft = make_draft(arms=[{"key": a["key"], "payload": a["payload"]} for a in config["arms"]])
    arms = {arm.key: arm for arm in draft.arms.all()}
    with lifecycle.locked(draft.pk) as experiment:
        for name in ("status", "salt", "traffic", "targeting"):
            setattr(experiment, name, config[name])
        experiment.chosen_arm = arms.get(config["chosen_arm"])
        experiment.rule = config.get("rule", [])
        experiment.revision = next(_revisions)  # The cases share a key and a salt.
        if config["weights"]:
            lifecycle.open_period(experiment, config["weights"], LAUNCH)
            experiment.periods.update(contexts=config.get("contexts"))
        if config["group"]:
            salt, start, end = config["group"]
            experiment.group = ExclusionGroup.objects.create(key="group", salt=salt)
            experiment.group_start, experiment.group_share = start, end - start
        for unit, arm in config["testers"].items():
            models.Tester.objects.create(experiment=experiment, unit=unit, arm=arms[arm])
        retired = [arm["key"] for arm in config["arms"] if arm["retired"]]
        experiment.arms.filter(key__in=retired).update(retired_at=LAUNCH)
    return experiment, arms


@pytest.mark.parametrize("case", CASES["serving"], ids=lambda case: case["name"])
def test_the_server_describes_and_serves_the_shared_cases(api, case):
    config = CASES["experiment"] | case["changes"]
    experiment, arms = install(config)
    (described,) = api.get("/api/v1/config").json()["experiments"]
    assert described == config | {"has_units": config["status"] == "concluded"}
    for request in case["requests"]:
        if arm := arms.get(request.get("enrolled_in")):
            Assignment.objects.create(
                experiment=experiment, unit=request["unit"], arm=arm.index, period=1, exposed_us=0
            )
        body = {"experiment": "checkout", "unit": request["unit"]}
        answer = api.post("/api/v1/assign", body | {"attributes": request.get("attributes")}).json()
        assert (answer["arm"], answer["reason"]) == (request["arm"], request["reason"])


def test_a_public_key_can_neither_read_the_rules_nor_choose_arms(api_as):
    public, server = api_as("client"), api_as("server")
    assert public.get("/api/v1/config").status_code == 403
    assert public.post("/api/v1/exposures", {"exposures": []}).status_code == 403
    assert server.get("/api/v1/config").status_code == 200
    assert server.post("/api/v1/exposures", {"exposures": []}).status_code == 200


def test_the_etag_changes_with_the_first_unit_and_with_an_edit_but_not_with_traffic(
    api, django_assert_max_num_queries
):
    def poll(previous):
        return api.get("/api/v1/config", headers={"If-None-Match": previous["ETag"]})

    experiment = make_running()
    empty = api.get("/api/v1/config")
    send(api, exposure("first"))
    entered = poll(empty)
    assert entered.json()["experiments"][0]["has_units"]
    send(api, exposure("second"))
    before = time.time_ns() // 1000
    with django_assert_max_num_queries(3):
        unchanged = poll(entered)
    assert (unchanged.status_code, unchanged.content) == (304, b"")
    assert before <= int(unchanged["Manyarm-Time"]) <= time.time_ns() // 1000
    lifecycle.pause(experiment.pk, ACTOR, timezone.now())
    assert poll(entered).json()["experiments"][0]["status"] == "paused"


def test_an_exposure_is_stored_once_with_its_own_period_and_the_server_honours_it(api):
    with lifecycle.locked(make_running().pk) as experiment:
        lifecycle.open_period(experiment, [1, 0], timezone.now())
    moment = to_microseconds(LAUNCH) + 5
    for _ in range(2):
        receipt = send(api, exposure(42, exposed_us=moment, attributes={"plan": "pro"}))
        assert receipt == {"accepted": 1, "conflicts": 0, "rejected": []}
    stored = Assignment.objects.values_list("unit", "arm", "period", "exposed_us", "attributes")
    assert list(stored) == [("42", 1, 1, moment, {"plan": "pro"})]
    assert (
        api.post("/api/v1/assign", {"experiment": "checkout", "unit": 42}).json()["arm"] == "green"
    )


def test_an_exposure_in_a_second_arm_is_a_conflict_and_the_first_stands(api):
    make_running()
    send(api, exposure("a"))
    batch = [exposure("a", arm="control"), exposure("b"), exposure("b", arm="control")]
    assert send(api, *batch)["conflicts"] == send(api, *batch)["conflicts"] == 2
    assert sorted(Conflict.objects.values_list("unit", flat=True)) == ["a", "b"]
    assert list(Assignment.objects.values_list("arm", flat=True)) == [1, 1]


def test_an_exposure_is_dated_within_its_period_and_never_in_the_future(api):
    make_running()
    send(api, exposure("early", exposed_us=-(10**30)), exposure("late", exposed_us=10**30))
    times = dict(Assignment.objects.values_list("unit", "exposed_us"))
    assert times["early"] == to_microseconds(LAUNCH) < times["late"] <= time.time_ns() // 1000


def test_attributes_that_cannot_be_stored_do_not_cost_the_exposure(api):
    make_running()
    assert send(api, exposure(attributes={"bio": "x" * 10_000}))["accepted"] == 1
    assert Assignment.objects.get().attributes is None


def test_each_bad_exposure_is_rejected_alone_with_its_cause(api):
    with lifecycle.locked(make_running().pk) as experiment:
        lifecycle.open_period(experiment, [1, 0], timezone.now())
    make_draft("draft")
    make_running("pool", members=["a", "b"])
    faults = {
        "No experiment": exposure(experiment="missing"),
        "offers no arm 'blue'": exposure(arm="blue"),
        "offers no arm 'green'": exposure(period=2),
        "has no period 3": exposure(period=3),
        "has no period 1000": exposure(period=10**30),
        "draft has no period": exposure(experiment="draft"),
        "is a pool": exposure(experiment="pool"),
        "NUL": exposure("a\0"),
        "UTF-8": exposure("\ud800"),
        "Expected `object`": None,
    }
    receipt = send(api, exposure(), *faults.values())
    assert receipt["accepted"] == Assignment.objects.count() == 1
    for index, (cause, rejection) in enumerate(zip(faults, receipt["rejected"], strict=True), 1):
        assert rejection["index"] == index
        assert cause in rejection["error"]
