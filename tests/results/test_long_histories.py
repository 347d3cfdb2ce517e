"""Folded periods, thinned snapshots and pools' tallies, against what plain counting gives."""

import random

import pytest
from django.db.models import F

from experiments.design import lifecycle
from experiments.events.erasure import erase
from experiments.events.ingest import record_observations
from experiments.metrics import tallies
from experiments.metrics.tallies import refresh
from experiments.models import Assignment, Experiment, Period, Snapshot
from experiments.reports.deliveries import keep_message
from experiments.reports.digests import digest_for
from experiments.results.analysis import analyse
from experiments.results.health import count_updates
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, fill, link, named, observe, update, us
from tests.reports.helpers import make_schedule

pytestmark = pytest.mark.django_db

START = 30 * 24 + 12  # the hour of a midnight
HOURS = range(START, START + 48)


def reweigh(experiment, weights, hours):
    with lifecycle.locked(experiment.pk) as locked:
        return lifecycle.open_period(locked, weights, at(hours))


@pytest.fixture
def folded():
    """Green, 5 points better, gains weight through each day as everyone's rate triples."""
    make_metric(window_hours=1)
    experiment = make_running(cadence="hourly", ask_first=True, max_days=90)
    for hour in range(23):
        reweigh(experiment, [0.5, 0.5], hour)
    for hour in HOURS:
        step = (hour - START) % 24 // 8
        green, level = (0.4, 0.45, 0.54)[step], (0.1, 0.2, 0.3)[step]
        period = reweigh(experiment, [1 - green, green], hour).number
        for arm, share in enumerate([1 - green, green]):
            if hour % 4 == 0:
                units = named(f"h{hour}a{arm}", round(400 * share))
                enrol(experiment, units, arm, hour, period, attributes={"device": "phone"})
                observe(units[: round(len(units) * (level + 0.05 * arm))], hour + 0.5)
    Experiment.objects.update(segment_by=["device"])
    return Experiment.objects.get()


def test_a_days_periods_count_as_one_and_give_the_lift_that_they_gave_apart(folded):
    together = analyse(folded, at(START + 50))
    Period.objects.update(fold=None)
    folded.tallies.all().delete()
    apart = analyse(folded, at(START + 50))
    assert [len(one.primary.closed.cells.count) for one in (together, apart)] == [2, 12]
    assert [len(one.history.periods) for one in (together, apart)] == [26, 72]

    results, expected = (one.results([0.5, 0.5], []) for one in (together, apart))
    control, green = results.arms
    assert green.mean - control.mean > 0.065
    lift = pytest.approx(apart.review.look.fit.difference[1], abs=1e-4)
    assert together.review.look.fit.difference[1] == lift
    assert results.segments[0].arms[1].difference == lift
    assert green.lift_interval == pytest.approx(expected.arms[1].lift_interval, abs=0.003)
    assert results.saved / green.lift == pytest.approx(expected.saved / expected.arms[1].lift)
    assert [(a.units, a.total) for a in results.arms] == [(a.units, a.total) for a in expected.arms]
    assert results.health == ()


def test_units_lost_within_a_fold_are_still_noticed(folded):
    lost = Assignment.objects.filter(arm=1).alias(every=F("id") % 4).filter(every=0)
    lost.delete()
    assert [one.check for one in update(folded, START + 50).results.health] == ["sample_ratio"]


def same_sums(definition, hours):
    marks = tallies.read_marks(at(hours))
    kept, recount = tallies.tally(definition, marks), refresh.tally_afresh(definition, marks)
    assert kept.keys.tolist() == recount.keys.tolist()
    assert kept.about(0.0) == pytest.approx(recount.about(0.0), abs=1e-9)


@pytest.fixture
def carried(monkeypatch):
    """For each tally that had a stored one, whether that was carried forward."""
    advance, outcomes = refresh.advance, []

    def watched(*arguments):
        outcomes.append((moments := advance(*arguments)) is not None)
        return moments

    monkeypatch.setattr(refresh, "advance", watched)
    return outcomes


def test_late_rows_corrections_links_and_erasure_in_a_fold_equal_a_recount(folded, carried):
    spend, pick = make_metric("spend", kind="sum", event="order"), random.Random(0).choice
    rows = list(Assignment.objects.values_list("unit", "exposed_us")[::40])
    definition = tallies.specify_tally(folded, spend, [], [])
    for step in range(8):
        now = START + 80 + step
        for number in range(6):
            unit, exposed_us = rows[(step % 3) * 6 + number * 17]
            item = {"id": unit, "unit": unit, "event": "order", "value": pick([3, 70, 4e12])}
            item |= {"replace": True, "timestamp": exposed_us / 1e6 + 60}
            assert not record_observations([item], us(now)).rejected
        link(pick(rows)[0], pick(rows)[0])
        same_sums(definition, now)
    assert carried == [True] * 7
    units = update(folded, now).units
    erase(f"h{START + 20}a1-1", ACTOR, at(now))
    assert update(folded, now + 1).units == units - 1


@pytest.mark.parametrize("seed", range(3))
def test_a_pools_kept_tally_equals_a_recount(seed, carried):
    rng, members = random.Random(seed), named("m", 12)
    metric = make_metric(kind="sum", window_hours=5)
    pool = make_running(members=members, cadence="hourly")
    definition = tallies.specify_tally(pool, metric, [], [])
    observe(["outsider"])
    for hour in range(1, 41):
        period = reweigh(pool, [share := rng.uniform(0.45, 0.55), 1 - share], hour).number
        for member in rng.sample(members, 10):
            enrol(pool, [member], rng.randrange(2), hour + rng.random() / 2, period, round=period)
            observe([member], hour + rng.uniform(0, 1.2), values=rng.randrange(1, 99))
        late = hour - rng.uniform(0, 9)
        observe(
            [rng.choice(members)], late, values=7, precision_us=rng.choice([None, 3600 * 10**6])
        )
        if hour > 25:
            same_sums(definition, hour + 0.9)
    assert carried == [True] * 14


def test_old_routine_snapshots_are_thinned_and_every_decision_stays():
    experiment = make_running(cadence="hourly", ask_first=True, min_days=10.55, max_days=90)
    fill(experiment, [20, 120])
    hours = range(10 * 24, 14 * 24 + 1, 3)
    for hour in hours:
        update(experiment, hour)
    kept = {round(one.days * 24): one for one in Snapshot.objects.all()}
    # The first, each day's first, the one that reached the verdict, and the last two days'.
    assert list(kept) == [240, 252, 255, 276, *range(291, 337, 3)]
    assert (kept[252].verdict, kept[255].verdict) == ("collecting", "winner")
    assert count_updates(experiment) == len(hours)
    assert experiment.activities.filter(kind="updated").count() == 6


def test_a_digest_tells_only_what_is_new_though_the_last_ones_snapshot_was_thinned():
    experiment = make_running(cadence="hourly", ask_first=True)
    fill(experiment, [20, 120])
    schedule = make_schedule(now=at(253), frequency="weekly")
    update(experiment, 253)
    told = update(experiment, 254)
    keep_message(digest_for(schedule, at(254)), now=at(254), schedule=schedule)
    enrol(experiment, ["one more"], 0, 255)
    update(experiment, 400)
    assert not Snapshot.objects.filter(pk=told.pk).exists()
    (entry,) = digest_for(schedule, at(401)).experiments
    assert (entry.new_units, entry.changes) == (1, ())
