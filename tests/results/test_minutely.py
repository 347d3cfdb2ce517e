from datetime import timedelta

import numpy as np
import pytest
from django.urls import reverse

from experiments.design import editing, lifecycle
from experiments.durations import MINUTE_US
from experiments.models import Assignment, Observation, Run
from experiments.models.fields import to_microseconds
from experiments.results import cadence
from experiments.results.latest import current_results
from experiments.results.updates import update_experiment
from experiments.serving.assignments import AssignRequest, assign
from experiments.transfer.exports import export
from experiments.wording import time_span
from tests.design.test_confirmations import confirm, opened
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric
from tests.metrics.rows import link, observe
from tests.results.minutes import SHORT, make_headline, minute, play, serve, tick

pytestmark = pytest.mark.django_db

RATES = [0.1, 0.13, 0.11]


@pytest.fixture
def story():
    """An hour old, with a snapshot of that moment."""
    experiment = make_headline()
    serve(experiment, minute(59), RATES, units=600)
    tick(minute(60), experiment)
    return experiment


def checks(experiment):
    return [problem.check for problem in experiment.snapshot.results.health]


def test_minutes_are_counted_from_the_start():
    experiment = make_headline(now=LAUNCH + timedelta(seconds=25))
    due_at = LAUNCH + timedelta(minutes=3, seconds=25)
    assert cadence.due_updates(minute(4)) == [(experiment.pk, due_at)]
    assert cadence.next_update_due(experiment, minute(4)) == due_at + timedelta(minutes=1)


def test_weights_move_each_minute_and_a_snapshot_is_kept_every_five(story):
    play(story, range(60, 64), RATES)
    assert (story.period.number, story.snapshots.count(), story.unkept_updates) == (6, 1, 4)
    assert [arm.weight for arm in current_results(story).arms] == story.period.weights
    play(story, [64], RATES)
    assert (story.snapshot.taken_at, story.snapshot.units) == (minute(65), 900)
    assert story.activities.filter(kind="updated").count() == Run.objects.count() == 1


def test_an_update_with_nothing_new_only_notes_that_it_checked(
    story, django_assert_max_num_queries
):
    before = story.revision, story.snapshot_id, story.tallies.get().marks
    other = make_headline("other", cadence="nightly")
    serve(other, minute(60.5), RATES)  # clicks of the same metric, on another article
    tick(minute(61), story)
    with django_assert_max_num_queries(5):
        assert update_experiment(story.pk, minute(62), lightly=True) is None
    story.refresh_from_db()
    assert (story.revision, story.snapshot_id, story.tallies.get().marks) == before
    assert cadence.overdue_updates(minute(71)) == {}
    assert cadence.overdue_updates(minute(74)) == {story.pk: minute(64)}


@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_late_click_alone_is_news(story, through_a_link):
    unit = f"{to_microseconds(minute(59))}-0"
    if through_a_link:
        link(unit, unit := "signed-in")
        tick(minute(61))
    observe([unit], 61.5 / 60, event="click")
    tick(minute(62), story)
    assert story.tallies.get().marks["now_us"] == to_microseconds(minute(62))


def test_windows_close_and_time_runs_out_with_no_new_row(story):
    for number in (61, 65, 70, 75, 129, 130):
        tick(minute(number), story)
    taken = list(story.snapshots.values_list("taken_at", flat=True))
    assert taken == [minute(number) for number in (60, 65, 70, 130)]
    tick(minute(359))
    tick(minute(360), story)
    assert (story.status, story.concluded_at) == ("concluded", minute(360))
    assert story.snapshot.verdict_text.startswith("No clear result in 6 hours")


def test_an_edit_or_a_request_shows_in_the_next_snapshot(story):
    editing.edit_experiment(story.pk, {"control_share": 0.6}, ACTOR, minute(60.5))
    tick(minute(61), story)
    assert story.snapshot.taken_at == minute(61)
    lifecycle.request_update(story.pk, minute(61.5))
    tick(minute(61.6), story)
    assert story.snapshot.taken_at == minute(61.6)


def test_a_confirmation_outlives_new_weights_but_not_an_edit(story, manager):
    def pause_after(change):
        page = opened(manager, story, "pause")
        change()
        return "Nothing was done" not in confirm(manager, page).text

    def edit():
        editing.edit_experiment(story.pk, {"control_share": 0.2}, ACTOR, minute(60.2))
        play(story, [60], RATES)

    assert not pause_after(edit)
    assert pause_after(lambda: play(story, [61, 62], RATES))
    story.refresh_from_db()
    assert (story.status, story.period.number) == ("paused", 6)


def test_a_problem_is_shown_in_the_minute_that_it_is_found(story):
    serve(story, minute(60.5), RATES, units=2_000)
    Assignment.objects.filter(period=story.period.number).update(arm=0)
    tick(minute(61), story)
    assert (story.snapshot.taken_at, checks(story)) == (minute(61), ["sample_ratio"])
    assert not story.snapshot.routine


def test_a_new_arms_fair_start_lasts_a_quarter_of_an_hour_of_six(story):
    editing.add_arm(story.pk, {"key": "dull"}, ACTOR, minute(60.2))
    shares = []
    for number in (61, 73, 77):
        play(story, [number], [*RATES, 0.01], units=1_500)
        shares.append(story.period.weights[3])
    assert shares[:2] == pytest.approx([0.25, 0.25])
    assert shares[2] < 0.05


def test_a_short_test_with_no_traffic_says_so_in_half_an_hour():
    experiment = make_headline()
    update_experiment(experiment.pk, minute(29))
    assert not experiment.snapshots.get().problems
    (problem,) = update_experiment(experiment.pk, minute(31)).results.health
    assert problem.text.startswith("No unit has been enrolled in 30 minutes.")


def test_broken_tracking_is_seen_within_the_hour_and_a_fading_audience_is_no_problem():
    experiment = make_headline(method="fixed", required_units=10**6)
    for step, units in enumerate([2_000, 1_500, 1_200, 1_000, 800, 150], 1):
        play(experiment, [15 * step], [0.2] * 3, units=units)
    assert checks(experiment) == []
    play(experiment, [105], [0] * 3, units=800)
    (problem,) = experiment.snapshot.results.health
    assert problem.text.startswith("0 units gained an outcome in the last 15 minutes")


def test_a_window_that_outlasts_a_quick_test_does_not_keep_it_from_a_verdict():
    make_metric("slow", event="click", window_hours=24)
    experiment = make_headline(metric="slow", min_days=0.01)
    play(experiment, [30], [0.1, 0.4, 0.1], units=1_500)
    assert (experiment.snapshot.verdict, experiment.chosen_arm.key) == ("winner", "b")


def click_slowly(experiment, minutes, rates, delays):
    """An even split, whose arms' clicks come that many minutes after exposure, on average."""
    rng = np.random.default_rng(0)
    for number in minutes:
        serve(experiment, minute(number), rates, units=1_500)
    clicks = list(Observation.objects.order_by("pk"))
    arms = dict(Assignment.objects.values_list("unit", "arm"))
    for click in clicks:
        click.occurred_us += round(rng.exponential(delays[arms[click.unit]]) * MINUTE_US)
    Observation.objects.all().delete()
    Observation.objects.bulk_create(clicks)


@pytest.mark.parametrize(("rates", "shipped"), [([0.3, 0.3], None), ([0.3, 0.45], "b")])
def test_under_such_a_window_an_arm_does_not_win_by_converting_sooner(rates, shipped):
    make_metric("slow", event="click", window_hours=24)
    experiment = make_headline(metric="slow", arms=("a", "b"), min_days=0.01)
    click_slowly(experiment, [1, 44], rates, delays=[5, 0])
    tick(minute(45), experiment)
    assert (experiment.chosen_arm and experiment.chosen_arm.key) == shipped
    arms = experiment.snapshot.results.arms
    assert sum(arm.units for arm in arms) == 3_000
    outcomes = b"".join(export(experiment, "outcomes", minute(45)).chunks)
    assert (outcomes.count(b",closed,"), outcomes.count(b",open,")) == (1_500, 1_500)
    assert arms[1].relative_lift == pytest.approx(rates[1] / rates[0] - 1, abs=0.2)


def test_outcomes_that_are_still_coming_at_the_end_prove_nothing():
    make_metric("slow", event="click", window_hours=24)
    experiment = make_headline(metric="slow", arms=("a", "b"), min_days=0.01)
    click_slowly(experiment, [1, 100], [0.3, 0.3], delays=[600, 0])
    tick(minute(200), experiment)
    assert experiment.snapshot.verdict == "collecting"
    tick(minute(360), experiment)
    assert (experiment.snapshot.verdict, experiment.status) == ("inconclusive", "concluded")


def test_under_such_a_window_a_pause_spoils_no_unit_that_had_settled():
    make_metric("slow", event="click", window_hours=24)
    experiment = make_headline(metric="slow", min_days=0.01)
    serve(experiment, minute(20), [0.1, 0.4, 0.1], units=1_500)
    lifecycle.pause(experiment.pk, ACTOR, minute(30))
    lifecycle.resume(experiment.pk, ACTOR, minute(35))
    tick(minute(36), experiment)
    assert experiment.snapshot.verdict == "winner"


def test_the_page_of_a_short_test_speaks_of_no_days_or_weeks(story, manager):
    serve(story, minute(61), RATES, units=600)
    tick(minute(90), story)
    text = manager.get(reverse("admin:experiment_results", args=[story.pk])).text
    assert "that they cover." in text
    assert "It takes a week" not in text
    assert "compares arms at the same times" in text


def test_the_planner_speaks_in_hours(manager):
    short = SHORT | {"min_days": 0.03, "baseline": 0.03, "daily_units": 24 * 60_000}
    draft = make_draft(**short)
    plan = manager.get(reverse("admin:experiment_plan", args=[draft.pk])).content.decode()
    assert "60,000 units entering an hour" in plan
    assert "would need 3 hours" in plan
    page = manager.get(reverse("admin:experiment_simulation", args=[draft.pk]))
    assert "over 6 hours, with new weights every 5 minutes" in page.content.decode()
    earn, *_, fixed = (row["simulation"] for row in page.context["rows"])
    assert (page.context["chart"]["x"][-1], len(earn.cost_by_day)) == (6, 72)
    assert earn.cost < fixed.cost < 360_000 * 0.002


def test_a_preview_holds_for_two_days_however_many_periods_pass():
    experiment = make_headline(max_days=56)
    for number in range(1, 60):
        with lifecycle.locked(experiment.pk) as locked:
            lifecycle.open_period(locked, [0, 0, 1], minute(number))

    def shown(unit, minutes):
        request = AssignRequest("story", unit, period=1)
        return assign([request], to_microseconds(minute(minutes)))[0]

    assert {shown(f"u{number}", 48 * 60).arm for number in range(30)} == {"a", "b", "c"}
    assert shown("late", 48 * 60 + 2).reason == "stale_preview"


@pytest.mark.parametrize(
    ("minutes", "max_days", "words"),
    [
        (0.2, 0.25, "1 minute"),
        (60, 0.25, "1 hour"),
        (90, 0.25, "90 minutes"),
        (130, 0.25, "2.5 hours"),
        (14_400, 0.25, "10 days"),
        (130, 56, "1 day"),
    ],
)
def test_a_span_is_told_in_the_tests_own_scale(minutes, max_days, words):
    assert time_span(minutes / 1440, max_days) == words
