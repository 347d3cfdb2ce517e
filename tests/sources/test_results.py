"""Rows that have not arrived are not zeros."""

from datetime import timedelta

import pytest

from experiments import tasks
from experiments.design import lifecycle
from experiments.events.ingest import record_observations
from experiments.jobs import runs
from experiments.models import Assignment, Experiment
from experiments.models.fields import to_microseconds
from experiments.models.imports import Import
from experiments.models.reports import Message
from experiments.models.sources import Pull
from experiments.results.analysis import analyse
from experiments.results.updates import update_experiment
from experiments.transfer.sources import editing
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running
from tests.sources.shops import NOW, ORDERS, WITHOUT_IDS, ago, make_source, pull
from tests.transfer.importing import exported, fresh, load, undo, work

HOURS = 240  # from the launch until NOW


@pytest.fixture
def experiment(shop):
    """A unit in each arm in each hour. Those in green order half an hour later."""
    make_metric("revenue", kind="sum", event="purchase", window_hours=2)
    made = make_running(metric="revenue", ask_first=True, practical_difference=1)
    Assignment.objects.bulk_create(
        Assignment(
            experiment=made,
            unit=f"{arm}-{hour}",
            arm=arm,
            period=1,
            exposed_us=to_microseconds(LAUNCH + timedelta(hours=hour)),
        )
        for hour in range(HOURS)
        for arm in (0, 1)
    )
    return made


def load_orders(shop, hours):
    orders = [(hour, f"1-{hour}", HOURS - hour - 0.5, 10 + hour % 3) for hour in hours]
    shop.add(*orders, *((-hour - 1, f"0-{hour}", HOURS - hour - 0.4, hour % 2) for hour in hours))


def windows(experiment, now=NOW):
    """Of each arm's units: those that are closed, those that steer traffic, and all."""
    primary = analyse(fresh(experiment), now).primary
    counts = (primary.closed.cells.count.sum(), primary.early.cells.count.sum(), primary.units)
    return tuple(count / 2 for count in counts)


def test_windows_close_only_as_far_as_a_nightly_load_goes(shop, experiment):
    source = make_source()
    assert windows(experiment) == (0, 0, HOURS)
    load_orders(shop, range(12))
    pull(source)
    assert windows(experiment) == (10, 12, HOURS)
    results = update_experiment(experiment.pk, NOW).results
    assert results.verdict.kind == "collecting"
    [problem] = results.health
    assert (problem.check, problem.serious) == ("source_behind", False)
    assert "orders is complete only through 2 Mar 2026, 23:30 UTC" in problem.text
    assert exported(experiment, "outcomes").count(b",closed,") == 20

    load_orders(shop, range(12, HOURS))
    pull(source)
    assert windows(experiment) == (HOURS - 2, HOURS, HOURS)
    results = update_experiment(experiment.pk, NOW).results
    assert (results.verdict.arm, results.health) == ("green", ())
    assert sum(arm.total for arm in results.arms) == sum(total for _, total in shop.totals())


def test_time_does_not_run_out_while_a_source_is_down(shop, experiment):
    load_orders(shop, range(48))
    pull(make_source())
    snapshot = update_experiment(experiment.pk, LAUNCH + timedelta(days=60))
    assert snapshot.verdict == "collecting"


def test_a_live_table_is_complete_although_it_is_quiet(shop, experiment):
    load_orders(shop, range(12))
    pull(make_source(live=True))
    assert windows(experiment) == (HOURS - 1, HOURS, HOURS)


def test_windows_open_again_while_a_table_is_rebuilt_or_a_query_changes(shop, experiment):
    load_orders(shop, range(HOURS))
    pull(source := make_source(look_back_days=2))
    assert windows(experiment)[0] == HOURS - 2
    shop.reset()
    pull(source)
    assert windows(experiment)[0] == HOURS - 2 - 48
    load_orders(shop, range(HOURS))
    pull(source)
    assert windows(experiment)[0] == HOURS - 2
    editing.edit_source(source.pk, {"query": WITHOUT_IDS}, ACTOR, NOW)
    assert windows(experiment)[0] == 0


def test_a_source_holds_back_only_the_metrics_that_read_it(shop, experiment):
    load_orders(shop, range(12))
    pull(make_source(ORDERS.replace("purchase", "refund")))
    assert windows(experiment) == (HOURS - 1, HOURS, HOURS)


def test_missing_links_hold_windows_open_too(shop, experiment):
    shop.add((1, "ann", HOURS - 12, 0))
    pull(
        make_source(
            "SELECT id AS anonymous, customer AS unit, placed AS time FROM orders", kind="links"
        )
    )
    assert windows(experiment)[0] == 11


def test_an_update_pulls_first_and_a_failure_raises_an_alert(shop, experiment, administrator):
    make_running("second", metric="revenue")
    load_orders(shop, range(HOURS))
    source = make_source(every_hours=168)
    pull(source, -20)
    work(NOW)
    assert source.pulls.count() == 2
    assert fresh(experiment).snapshot.results.arms[1].total == 11 * HOURS

    shop.run("ALTER TABLE orders RENAME TO secret_name")
    work(NOW + timedelta(days=1))
    assert source.pulls.count() == 3
    alerts = Message.objects.filter(key__contains=f":{experiment.pk}:source_failed")
    assert "The last pull of the source orders failed" in alerts.get().content["summary"]
    assert "no such table" not in str(alerts.get().content)
    page = administrator.get(f"/admin/experiments/experiment/{experiment.pk}/results/")
    assert "A source cannot be read" in page.text


def test_an_update_waits_for_a_pull_that_is_under_way(shop, experiment):
    load_orders(shop, range(5))
    run, waited = runs.request(runs.UPDATE, experiment.pk, NOW), []

    def try_to_update(pull):
        if pull.state == Pull.State.RUNNING:
            runs.perform(tasks.JOBS, run.pk, NOW)
            waited.append(fresh(experiment).snapshot is None)

    pull(make_source(), watch=try_to_update)
    assert set(waited) == {True}
    runs.perform(tasks.JOBS, run.pk, NOW)
    assert fresh(experiment).snapshot.results.arms[1].total == 54


def test_sources_are_pulled_on_their_schedule(shop):
    source = make_source(every_hours=6)
    for hour in range(0, 13, 3):
        work(NOW + timedelta(hours=hour))
    assert [one.started_at.hour for one in source.pulls.all()] == [0, 18, 12]


def test_an_event_that_comes_both_ways_without_ids_is_told_of(shop, experiment):
    load_orders(shop, range(HOURS))
    pull(make_source(WITHOUT_IDS))
    item = {"unit": "1-5", "event": "purchase", "value": 12, "timestamp": ago(3)}
    record_observations([item], to_microseconds(NOW))
    assert [one.check for one in analyse(fresh(experiment), NOW).problems] == ["fed_twice"]


def test_a_bundle_of_a_stopped_experiment_closes_the_same_windows(shop, experiment):
    load_orders(shop, range(12))
    pull(source := make_source())
    lifecycle.roll_back(experiment.pk, ACTOR, NOW)
    update_experiment(experiment.pk, NOW)
    bundle = exported(experiment, "bundle")
    editing.delete_source(source, ACTOR, NOW)
    Experiment.objects.all().delete()
    undo(Import.objects.get())
    copy = load(bundle, "bundle").experiment
    assert windows(copy) == (10, 12, HOURS)


def test_a_source_that_has_never_worked_holds_the_event_that_it_names(shop, experiment):
    record_observations([{"unit": "1-5", "event": "purchase"}], to_microseconds(LAUNCH))
    assert pull(make_source(ORDERS.replace("orders", "nothing"))).error
    assert windows(experiment)[0] == 0


def test_a_finished_experiment_does_not_wait_for_a_later_source(shop, experiment):
    lifecycle.roll_back(experiment.pk, ACTOR, NOW)
    shop.add((1, "ann", -100 * 24, 1))
    pull(make_source(), 100 * 24)
    assert windows(experiment)[0] == HOURS - 1


def test_a_net_sum_waits_for_the_source_of_its_refunds(shop, experiment):
    options = {"subtract_event": "refund", "subtract_window_hours": 2, "window_hours": 2}
    net = make_metric("net", kind="sum", event="purchase", **options)
    Experiment.objects.update(metric=net)
    load_orders(shop, range(12))
    pull(make_source(ORDERS.replace("purchase", "refund")))
    assert windows(experiment) == (10, 12, HOURS)


def test_a_funnel_waits_for_the_source_of_an_earlier_step(shop, experiment):
    funnel = make_metric("paid", kind="funnel", steps=["cart", "pay"], event="pay", window_hours=2)
    Experiment.objects.update(metric=funnel)
    record_observations([{"unit": "1-5", "event": "pay"}], to_microseconds(NOW))
    load_orders(shop, range(12))
    pull(make_source(ORDERS.replace("purchase", "cart")))
    assert windows(experiment) == (10, 12, HOURS)


def test_a_stray_fresh_row_does_not_vouch_for_a_load_that_has_stalled(shop, experiment):
    load_orders(shop, range(24))
    shop.add((1000, "misdated", 1, 5), (1001, "misdated", 100, 5), (1002, "future", -5, 5))
    source = make_source()
    for _ in range(2):
        pull(source)
        assert windows(experiment) == (22, 24, HOURS)
    load_orders(shop, range(24, HOURS))
    pull(source)
    assert windows(experiment)[0] == HOURS - 2


def test_a_quiet_table_vouches_by_its_newest_row_and_the_page_says_what_to_tick(shop, experiment):
    shop.add(*((day, "ann", 30 + 24 * day + day % 3 * 7, 5) for day in range(30)))
    pull(make_source())
    assert windows(experiment)[0] == HOURS - 30 - 1
    problems = {one.check: one.text for one in analyse(fresh(experiment), NOW).problems}
    assert "tick “Rows are there as soon as they happen”" in problems["source_behind"]


def test_final_figures_are_taken_again_once_the_last_rows_have_come(shop, experiment):
    load_orders(shop, range(48))
    make_source(every_hours=168)
    lifecycle.roll_back(experiment.pk, ACTOR, NOW)
    work(NOW)
    work(NOW + timedelta(days=1))
    results = experiment.snapshots.get().results
    assert results.arms[1].total == 11 * 48
    assert "source_awaited" in [one.check for one in results.health]
    assert not Message.objects.filter(key__contains="source_").exists()

    load_orders(shop, range(48, HOURS + 5))
    work(NOW + timedelta(days=2))
    results = fresh(experiment).snapshot.results
    assert (results.arms[1].total, results.health) == (11 * HOURS, ())
    shop.run("UPDATE orders SET total = 0")
    work(NOW + timedelta(days=3))
    assert experiment.snapshots.count() == 2


def test_a_failed_pull_is_one_alert_that_waits_for_no_update(shop, experiment):
    load_orders(shop, range(HOURS))
    make_source()
    work(NOW)
    shop.run("DROP TABLE orders")
    alerts = Message.objects.filter(key__contains="source_failed")
    work(NOW + timedelta(hours=6))
    assert (alerts.count(), experiment.snapshots.count()) == (1, 1)
    work(NOW + timedelta(days=1))
    assert (alerts.count(), experiment.snapshots.count()) == (1, 2)


def old_test(shop):
    """Another tool's, over the eight days from 100 days ago. Green's units spend more."""
    make_metric("revenue", kind="sum", event="purchase", window_hours=2)
    draft = make_draft(metric="revenue", practical_difference=1)
    shop.add(*((n, f"u{n}", 2400 - n, 10 * (n % 2) + n % 3) for n in range(8 * 24)))
    query = """SELECT customer AS unit, placed AS time,
        CASE id % 2 WHEN 0 THEN 'control' ELSE 'green' END AS arm FROM orders"""
    return draft, make_source(query, "units", kind="assignments", experiment="checkout")


def test_an_old_test_is_read_although_its_event_is_also_sent_today(shop):
    draft, units = old_test(shop)
    record_observations([{"unit": "ann", "event": "purchase"}], to_microseconds(NOW))
    pull(units)
    pull(make_source())
    results = update_experiment(draft.pk, NOW).results
    assert sum(arm.total for arm in results.arms) == sum(total for _, total in shop.totals())
    assert results.verdict.arm == "green"


def test_no_window_closes_on_half_a_first_pull_of_assignments(shop):
    draft, units = old_test(shop)

    def die_once_written(pull):
        if pull.new_rows and pull.state == Pull.State.RUNNING:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pull(units, watch=die_once_written)
    pull(make_source(live=True))
    assert windows(draft)[0] == 0
    pull(units)
    assert windows(draft)[0] == 96
