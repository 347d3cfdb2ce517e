"""A metric's level, spread and traffic today, estimated from a bounded sample of history."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from django.db.models import Max, QuerySet

from experiments.durations import DAY_US
from experiments.metrics.measurements import Measurement
from experiments.metrics.tallies import Marks, specify_tally
from experiments.metrics.tallies.queries import outcomes
from experiments.metrics.tallies.reading import read_sums
from experiments.models import Arm, Assignment, Experiment, Metric
from experiments.models.fields import to_microseconds
from experiments.stats.aggregates.moments import ARM, CONTEXT, DAY, PERIOD, WINDOW, Moments, Window

from .senders import SAMPLE_UNITS, Senders, as_if_enrolled, recent_senders

FEWEST_UNITS = 100
SLICES, SLICE_UNITS = 10, 5_000
COUNTED_UNITS = 100_000
EXPERIMENTS_TRIED = 3


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """`sd` is of one unit's outcome. `source` finishes the sentence "Estimated from ..."."""

    mean: float | None
    sd: float | None
    daily_units: int
    source: str


def estimate_baseline(metric: Metric, now: datetime) -> Baseline | None:
    """From the units of an earlier experiment if there is one, as those include the many who
    do nothing, and else from whoever sent an event lately. The metric need not be saved."""
    return baseline_from_experiments(metric, now) or _from_senders(metric, now)


def baseline_from_experiments(metric: Metric, now: datetime) -> Baseline | None:
    started = Experiment.objects.filter(started_at__isnull=False, simulated=metric.simulated)
    started = started.order_by("-started_at")
    alike = started.filter(metric=metric)[:EXPERIMENTS_TRIED] if metric.pk else []
    for experiment in dict.fromkeys([*alike, *started[:EXPERIMENTS_TRIED]]):
        if baseline := _from_experiment(experiment, metric, now):
            return baseline
    return None


def measure_units(
    experiment: Experiment, metric: Metric, assignment_ids: Sequence[int], now: datetime
) -> Measurement:
    """As one arm in one period, whose windows have closed, counted as the nightly update counts."""
    sums = Moments.combine([])
    if assignment_ids:
        everything = 2**62
        marks = Marks(everything, everything, everything, to_microseconds(now))
        definition = specify_tally(experiment, metric, [], [])
        sums = read_sums(definition, outcomes(definition, marks, ids=assignment_ids))
    keys = sums.keys.copy()
    keys[[PERIOD, DAY, ARM, CONTEXT]], keys[WINDOW] = 0, Window.CLOSED
    return Measurement(metric, [Arm(index=0)], 1, replace(sums, keys=keys).merged())


def _from_experiment(experiment: Experiment, metric: Metric, now: datetime) -> Baseline | None:
    if experiment.is_pool and experiment.metric_id != metric.pk:
        return None
    closed_us = to_microseconds(now) - specify_tally(experiment, metric, [], []).span_us
    units = Assignment.objects.filter(experiment=experiment, exposed_us__lte=closed_us)
    last_us = units.aggregate(last=Max("exposed_us"))["last"]
    if last_us is None:
        return None
    units = units.filter(exposed_us__gte=last_us - 7 * DAY_US).order_by("exposed_us")
    first_us = units.values_list("exposed_us", flat=True)[0]
    ids = _sample(experiment, first_us, last_us)
    measured = measure_units(experiment, metric, ids, now)
    if len(ids) < FEWEST_UNITS or not measured.responders:
        return None
    mean, sd = _level(measured)
    share = experiment.entering_share
    return Baseline(
        mean=mean,
        sd=sd,
        daily_units=max(1, round(_daily_rate(units, first_us, last_us) / (share or 1))),
        source=f"{len(ids):,} units of the experiment {experiment}",
    )


def _sample(experiment: Experiment, first_us: int, last_us: int) -> list[int]:
    """Assignments' ids from all over that time.

    They are drawn from many more, as an imported file may be sorted by arm or by outcome.
    """
    edges = [first_us + (last_us + 1 - first_us) * step // SLICES for step in range(SLICES + 1)]
    everyone = Assignment.objects.filter(experiment=experiment).order_by("exposed_us")
    ids: list[int] = []
    for low, high in pairwise(edges):
        exposed = everyone.filter(exposed_us__gte=low, exposed_us__lt=high)
        ids += exposed.values_list("pk", flat=True)[:SLICE_UNITS]
    return random.Random(0).sample(ids, min(len(ids), SAMPLE_UNITS))


def _daily_rate(units: QuerySet[Assignment], first_us: int, last_us: int) -> float:
    times = units.reverse().values_list("exposed_us", flat=True)
    if earliest := list(times[COUNTED_UNITS : COUNTED_UNITS + 1]):
        return COUNTED_UNITS * DAY_US / max(last_us - earliest[0], 60_000_000)
    return units.count() / max((last_us - first_us) / DAY_US, 1)


def _from_senders(metric: Metric, now: datetime) -> Baseline | None:
    senders = recent_senders(now, with_simulated=metric.simulated)
    # If only those who convert send events, nothing tells how many came and did not.
    if len(senders.first_seen_us) < FEWEST_UNITS or len(senders.events) < 2:
        return None
    mean, sd = level_among(senders, metric, now)
    return Baseline(
        mean=mean if sd else None,
        sd=sd or None,
        daily_units=senders.daily_units,
        source=f"the last {len(senders.first_seen_us):,} units that sent any event",
    )


def level_among(
    senders: Senders, metric: Metric, now: datetime
) -> tuple[float | None, float | None]:
    """The metric's mean and spread, had they been enrolled when they were first seen."""
    with as_if_enrolled(senders) as (experiment, ids):
        return _level(measure_units(experiment, metric, ids, now))


def _level(measured: Measurement) -> tuple[float | None, float | None]:
    """The mean and spread of what an update would compare, so with no broken value in them."""
    cells = measured.closed.cells
    if not cells.count.any():  # a ratio with no denominator, or a quantile of no values
        return None, None
    mean = float(cells.total.sum() / cells.count.sum())
    variance = float(cells.total_squares.sum() / cells.count.sum()) - mean**2
    # An update may not find the history that narrowed these units' spread, so plan without it.
    variance /= max(1 - measured.closed.variance_reduction, 1e-9)
    return mean + cells.offset, math.sqrt(max(variance, 0))
