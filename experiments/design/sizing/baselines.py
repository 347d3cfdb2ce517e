"""A metric's level, spread and traffic today, estimated from a bounded sample of history."""

import math
import random
from collections.abc import Iterator, Sequence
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


@dataclass(frozen=True)
class ExperimentSample:
    """Units whose windows have closed, from among those exposed from `first_us` to `last_us`."""

    experiment: Experiment
    first_us: int
    last_us: int
    measured: Measurement

    @property
    def source(self) -> str:
        return f"{self.measured.units:,} units of the experiment {self.experiment}"


def estimate_baseline(metric: Metric, now: datetime) -> Baseline | None:
    """From the units of an earlier experiment if there is one, as those include the many who
    do nothing, and else from whoever sent an event lately. The metric need not be saved."""
    sample = next(sample_experiments(metric, now), None)
    return _from_experiment(sample) if sample else _from_senders(metric, now)


def sample_experiments(
    metric: Metric, now: datetime, closed_since_us: int = 0
) -> Iterator[ExperimentSample]:
    """The latest first, and before them those that decided by this metric."""
    started = Experiment.objects.filter(started_at__isnull=False, simulated=metric.simulated)
    started = started.order_by("-started_at")
    alike = started.filter(metric=metric)[:EXPERIMENTS_TRIED] if metric.pk else []
    for experiment in dict.fromkeys([*alike, *started[:EXPERIMENTS_TRIED]]):
        if sample := _sample_experiment(experiment, metric, now, closed_since_us):
            yield sample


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


def _sample_experiment(
    experiment: Experiment, metric: Metric, now: datetime, closed_since_us: int
) -> ExperimentSample | None:
    if experiment.is_pool and experiment.metric_id != metric.pk:
        return None
    span_us = specify_tally(experiment, metric, [], []).span_us
    closed = _exposed(experiment, closed_since_us - span_us, to_microseconds(now) - span_us)
    last_us = closed.aggregate(last=Max("exposed_us"))["last"]
    if last_us is None:
        return None
    last_week = _exposed(experiment, last_us - 7 * DAY_US, last_us)
    first_us = last_week.values_list("exposed_us", flat=True)[0]
    ids = _sample(experiment, first_us, last_us)
    measured = measure_units(experiment, metric, ids, now)
    if len(ids) < FEWEST_UNITS or not measured.responders:
        return None
    return ExperimentSample(experiment, first_us, last_us, measured)


def _exposed(experiment: Experiment, first_us: int, last_us: int) -> QuerySet[Assignment]:
    units = Assignment.objects.filter(experiment=experiment, exposed_us__range=(first_us, last_us))
    return units.order_by("exposed_us")


def _from_experiment(sample: ExperimentSample) -> Baseline:
    mean, sd = _level(sample.measured)
    units = _exposed(sample.experiment, sample.first_us, sample.last_us)
    entering = _daily_rate(units, sample.first_us, sample.last_us)
    daily_units = max(1, round(entering / (sample.experiment.entering_share or 1)))
    return Baseline(mean=mean, sd=sd, daily_units=daily_units, source=sample.source)


def _sample(experiment: Experiment, first_us: int, last_us: int) -> list[int]:
    """Assignments' ids from all over that time.

    They are drawn from many more, as an imported file may be sorted by arm or by outcome.
    """
    edges = [first_us + (last_us + 1 - first_us) * step // SLICES for step in range(SLICES + 1)]
    ids: list[int] = []
    for low, high in pairwise(edges):
        exposed = _exposed(experiment, low, high - 1)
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
    mean, sd = _level(measure_senders(senders, metric, now))
    return Baseline(
        mean=mean if sd else None,
        sd=sd or None,
        daily_units=senders.daily_units,
        source=f"the last {len(senders.first_seen_us):,} units that sent any event",
    )


def measure_senders(senders: Senders, metric: Metric, now: datetime) -> Measurement:
    """As if they had been enrolled when they were first seen."""
    with as_if_enrolled(senders) as (experiment, ids):
        return measure_units(experiment, metric, ids, now)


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
