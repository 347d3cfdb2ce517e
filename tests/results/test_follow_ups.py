"""A test of two days, shipped after 48 hours, whose metrics take ten days."""

import re

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command

from experiments import tasks
from experiments.design import lifecycle
from experiments.events.expiry import expire
from experiments.jobs import runs
from experiments.models import Assignment, Experiment
from experiments.models.reports import Message
from experiments.reports.digests import current_digest
from experiments.transfer.imports.jobs import update_results
from tests.admin.people import url
from tests.design.filling import text_of
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update
from tests.transfer.importing import exported, load
from tests.transfer.test_bundled_verdicts import move  # noqa: F401

SLOW_HOURS = 240


def night(experiment, hours):
    """The follow-up that the scheduler would run by then, if any."""
    for run_id in runs.plan([tasks.JOBS["follow_up"]], at(hours)):
        runs.perform(tasks.JOBS, run_id, at(hours))
    experiment.refresh_from_db()


def decide(experiment, arm, hours=48):
    lifecycle.ship(experiment.pk, arm, ACTOR, at(hours))
    update(experiment, hours)


def results(api):
    return api.get("/api/v1/experiments/checkout/results").json()


def alerts():
    return Message.objects.filter(key__startswith="decision_contradicted").count()


@pytest.fixture
def running(db):
    """Green wins on purchases. Renewals are its secondary metric, and have not come yet."""
    User.objects.create(username="olive", email="olive@example.com")
    make_metric("purchase", window_hours=2)
    make_metric("renewal", window_hours=SLOW_HOURS)
    experiment = make_running(secondary_metrics=["renewal"], owner="olive", min_days=1, max_days=2)
    return experiment, *fill(experiment, [200, 300], units=2_000)


def test_a_slow_metric_that_turns_out_worse_contradicts_the_decision(running, api, manager):
    experiment, control, green = running
    decide(experiment, "green")
    frozen = results(api)
    observe(control[:400] + green[:250], 200, "renewal")

    night(experiment, 100)
    assert results(api)["follow_up"]["metrics"][0]["open_units"] == 4_000
    assert (experiment.contradiction, alerts()) == ("", 0)

    for hours in (260, 290, 320):
        night(experiment, hours)
    now = results(api)
    (followed,) = now["follow_up"]["metrics"]
    assert [arm["mean"] for arm in followed["arms"]] == [0.2, 0.125]
    assert (followed["open_units"], followed["is_diluted"]) == (0, True)
    assert now["headline"]["sentence"] == (
        "Everyone now gets green, but green has since proved worse than control on Renewal."
    )
    assert now | {"follow_up": None, "headline": frozen["headline"]} == frozen
    assert alerts() == 1
    assert (experiment.is_followed, experiment.tallies.count()) == (False, 0)

    page = text_of(manager.get(url("experiment_results", experiment.pk)))
    assert re.search("Contradicted since.*Roll back.*Since the decision.*toward zero", page)
    assert "Contradicted since" in manager.get("/admin/").text
    (entry,) = current_digest(None, at(320)).experiments
    assert experiment.contradiction in entry.changes


def test_a_pause_before_the_decision_does_not_blind_the_follow_up(running):
    experiment, control, green = running
    lifecycle.pause(experiment.pk, ACTOR, at(30))
    decide(experiment, "green")
    observe(control[:400] + green[:250], 200, "renewal")
    night(experiment, 320)
    assert experiment.contradiction == "green has since proved worse than control on Renewal."


def test_rolling_back_settles_it(running, api):
    experiment, control, green = running
    decide(experiment, "green")
    observe(control[:400] + green[:250], 200, "renewal")
    night(experiment, 320)

    decide(experiment, "control", 321)
    assert results(api)["headline"]["label"] != "Contradicted since"
    night(experiment, 350)
    assert (experiment.contradiction, alerts()) == ("", 1)
    assert results(api)["follow_up"]["metrics"]


@pytest.mark.parametrize("renewals", [400, 375, 600])
def test_noise_and_good_news_contradict_nothing(running, renewals):
    experiment, control, green = running
    decide(experiment, "green")
    observe(control[:400] + green[:renewals], 200, "renewal")
    night(experiment, 320)
    assert experiment.follow_up
    assert (experiment.contradiction, alerts()) == ("", 0)


def test_a_slow_main_metric_can_speak_against_keeping_the_control(db):
    make_metric("renewal", window_hours=SLOW_HOURS)
    experiment = make_running(metric="renewal", min_days=1, max_days=2)
    control, green = fill(experiment, [0, 0], units=2_000)
    decide(experiment, "control")
    observe(control[:250] + green[:400], 200, "renewal")
    night(experiment, 320)
    assert experiment.contradiction == "control has since proved worse than green on Renewal."


def test_the_command_follows_up_too_and_rows_are_kept_until_it_has(running, capsys):
    experiment, control, green = running
    decide(experiment, "green")
    observe(control[:400] + green[:250], 200, "renewal")
    expire(1, at(300))
    call_command("recompute")
    assert "checkout: green has since proved worse" in capsys.readouterr().out
    assert alerts() == 1
    expire(1, at(300))
    assert not Assignment.objects.exists()


def test_refunds_are_compared_among_those_who_kept_their_arm_while_buying(db, api):
    net = {"subtract_event": "refund", "subtract_window_hours": SLOW_HOURS}
    make_metric("net", kind="sum", event="purchase", window_hours=12, **net)
    experiment = make_running(secondary_metrics=["net"], min_days=1, max_days=2)
    control, green = (enrol(experiment, named(f"a{arm}", 2_000), arm) for arm in range(2))
    observe(control[:500] + green[:565], values=100)
    # These got green an hour after they came, whichever arm they had.
    switched = [enrol(experiment, named(f"late{arm}", 2_000), arm, 47) for arm in range(2)]
    decide(experiment, "green")
    observe(switched[0][:565] + switched[1][:565], 50, values=100)
    observe(green[:215], 100, "refund", values=100)

    night(experiment, 330)
    followed = {one["metric"]["key"]: one for one in results(api)["follow_up"]["metrics"]}
    assert followed["net"]["is_diluted"] is False
    assert followed["net"]["arms"][1]["difference"] == pytest.approx((350 - 500) * 100 / 2_000)
    assert experiment.contradiction == "green has since proved worse than control on Net."


def test_each_arm_of_a_rule_is_judged_among_those_who_get_it(db):
    make_metric("renewal", window_hours=SLOW_HOURS)
    experiment = make_running(metric="renewal", personalise_by=["device"], min_days=1, max_days=2)
    renewals = {"phone": (100, 200), "desktop": (400, 100)}
    for device, counts in renewals.items():
        for arm, count in enumerate(counts):
            units = named(f"{device}{arm}", 1_000)
            enrol(experiment, units, arm, attributes={"device": device})
            observe(units[:count], 200, "renewal")
    update(experiment, 24)

    for hours, device, is_contradicted in ((48, "phone", False), (331, "desktop", True)):
        meets = {"attribute": "device", "operator": "in", "value": [device]}
        line = {"when": {"match": "all", "conditions": [meets]}, "arm": "green"}
        lifecycle.ship(experiment.pk, "control", ACTOR, at(hours), [line])
        update(experiment, hours)
        night(experiment, hours + 280)
        assert bool(experiment.contradiction) == is_contradicted
    assert "green has since proved worse than control on Renewal, among" in experiment.contradiction


def test_a_winner_that_was_turned_down_is_no_news(db):
    make_metric("renewal", window_hours=24)
    experiment = make_running(metric="renewal", ask_first=True, min_days=1, max_days=2)
    control, green = fill(experiment, [0, 0], units=2_000)
    observe(control[:250] + green[:400], 2, "renewal")
    assert update(experiment, 48).results.verdict.kind == "winner"
    decide(experiment, "control", 49)
    night(experiment, 130)
    assert experiment.follow_up
    assert (experiment.contradiction, alerts()) == ("", 0)


def test_many_slow_metrics_are_coloured_only_if_they_stand_out(db, api, viewer):
    counts = {"worse": 40, "also": 40, "marginal": 135, **{f"flat{n}": 100 for n in range(5)}}
    keys = [make_metric(name, window_hours=SLOW_HOURS).key for name in counts]
    make_metric("purchase", window_hours=2)
    experiment = make_running(secondary_metrics=keys, min_days=1, max_days=2)
    control, green = fill(experiment, [100, 100], units=1_000)
    decide(experiment, "green")
    for name, count in counts.items():
        observe(control[:100] + green[:count], 200, name)
    night(experiment, 320)

    followed = {one["metric"]["key"]: one for one in results(api)["follow_up"]["metrics"]}
    assert followed["marginal"]["arms"][1]["lift_interval"][0] > 0
    page = viewer.get(url("experiment_results", experiment.pk)).text
    assert re.findall(r"ma-lift (good|bad)", page) == ["bad", "bad"]
    assert (
        experiment.contradiction == "green has since proved worse than control on Also and Worse."
    )


def test_the_last_refunds_of_a_long_test_are_awaited_too(db):
    make_metric("net", kind="sum", event="purchase", subtract_event="refund")
    experiment = make_running(metric="net", max_days=90)
    decide(experiment, "green", 70 * 24)
    assert experiment.is_followed


def test_a_file_that_comes_after_the_last_night_is_counted(running):
    experiment, control, green = running
    decide(experiment, "green")
    night(experiment, 320)
    assert not experiment.is_followed

    rows = (f"{unit},renewal,{at(200).isoformat()}" for unit in control[:400] + green[:250])
    update_results(load("\n".join(["unit,event,time", *rows])))
    night(experiment, 900)
    assert "green has since proved worse" in experiment.contradiction
    assert (experiment.is_followed, alerts()) == (False, 1)


@pytest.mark.parametrize("hours", [220, 320], ids=["under way", "over"])
def test_a_bundle_is_followed_up_where_it_arrives(running, move, api, hours):  # noqa: F811
    experiment, control, green = running
    decide(experiment, "green")
    frozen = results(api)["arms"]
    observe(control[:400] + green[:250], 200, "renewal")
    observe(control[-50:], 2)  # sent too late for the frozen results
    night(experiment, hours)

    moved = move(experiment).experiment
    update(moved, 330)
    night(moved, 350)
    assert results(api)["arms"] == frozen
    assert "green has since proved worse" in moved.contradiction
    assert b"follow_up,renewal,,green,2000,250" in exported(moved, "results")


def test_an_ordinary_experiment_shows_nothing_more(db, api):
    experiment = make_running()
    fill(experiment, [20, 30])
    decide(experiment, "green", 7 * 24)
    night(experiment, 9 * 24)
    assert (experiment.is_followed, results(api)["follow_up"]) == (False, None)


def test_windows_that_ended_while_enrolment_was_closed_need_no_follow_up(running):
    experiment, _, _ = running
    Experiment.objects.update(closed_at=at(48), status="closed")
    decide(experiment, "green", 48 + SLOW_HOURS)
    night(experiment, 400)
    assert (experiment.is_followed, experiment.follow_up) == (False, None)
