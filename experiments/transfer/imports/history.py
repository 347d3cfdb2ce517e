"""The start, periods and length of an experiment whose units come from files."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
import numpy as np
from django.db.models import Count, F, Max, Min

from experiments.design import lifecycle
from experiments.durations import DAY_US
from experiments.models import Assignment, Experiment, Period
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.stats import Plan, initial_weights
from experiments.stats.estimation.sample_ratio import chi_square_tail, find_mismatch
from experiments.transfer.bundles import PeriodState

from .accounts import date_accounts

Status = Experiment.Status
MOVED_LEVEL = 0.001
# A fixed split that is off on no more than this share of its days had an outage.
OUTAGE_SHARE = 0.25


@dataclass
class Group:
    """The units of one day, period and arm, with their first and last exposure."""

    day: int
    period: int
    arm: int
    count: int
    first: int
    last: int


class Before(msgspec.Struct):
    """An experiment with no units, as an import found it."""

    status: Experiment.Status
    started_at: datetime | None
    ask_first: bool
    periods: list[PeriodState]


def has_units(experiment: Experiment) -> bool:
    return Assignment.objects.filter(experiment=experiment).exists()


def planned_weights(experiment: Experiment) -> list[float]:
    arms = list(experiment.arms.all())
    return initial_weights(experiment.plan(arms), len(arms)).tolist()


def period_at(starts_us: Sequence[int], exposed_us: int) -> int:
    return max(1, bisect_right(starts_us, exposed_us))


def period_starts(experiment: Experiment) -> list[int]:
    return list(map(to_microseconds, experiment.periods.values_list("started_at", flat=True)))


def adopt(experiment: Experiment, periods: list[PeriodState], now: datetime) -> Before:
    """Give a locked experiment with no units a file's periods.

    A draft starts with enrolment closed and asks before shipping, so that importing a history
    never changes what applications are served.
    """
    old = msgspec.convert(list(experiment.periods.all()), list[PeriodState], from_attributes=True)
    before = Before(Status(experiment.status), experiment.started_at, experiment.ask_first, old)
    serving = experiment.period
    _set_periods(experiment, periods, min(periods[0].started_at, experiment.started_at or now))
    if serving is None:
        lifecycle.take_slice(experiment)  # enrolment may be opened later
        experiment.status, experiment.closed_at = Status.CLOSED, now
        experiment.ask_first, experiment.imported_until = True, now
    if serving or periods[-1].imported:
        weights = serving.weights if serving else planned_weights(experiment)
        lifecycle.open_period(experiment, weights, max(now, periods[-1].started_at))
    return before


def put_back(experiment: Experiment, before: Before) -> None:
    """For a locked experiment whose last unit has gone. What a person has done since stands."""
    if before.status != Status.DRAFT:
        # Serving processes hold the current period's number, so there must be as many as before.
        serving = experiment.period
        assert serving is not None
        start = max(serving.started_at, before.periods[-1].started_at)
        rest = [PeriodState(start, serving.weights)] * max(serving.number - len(before.periods), 1)
        _set_periods(experiment, before.periods + rest, before.started_at)
    elif experiment.status == Status.CLOSED and experiment.imported_until:
        _set_periods(experiment, [], None)
        experiment.status, experiment.ask_first = Status.DRAFT, before.ask_first
        experiment.closed_at = experiment.imported_until = experiment.snapshot = None
        experiment.paused_for = timedelta()
        experiment.arms.update(retired_at=None, retired_reason="")
        experiment.pauses.all().delete()
        experiment.snapshots.all().delete()


def _set_periods(
    experiment: Experiment, periods: list[PeriodState], started_at: datetime | None
) -> None:
    experiment.periods.all().delete()
    made = Period.objects.bulk_create(
        Period(experiment=experiment, number=number, **msgspec.structs.asdict(period))
        for number, period in enumerate(periods, 1)
    )
    experiment.period = made[-1] if made else None
    arms = experiment.arms.all()
    first = arms.filter(added_at=experiment.started_at) if started_at else arms
    first.update(added_at=started_at)
    experiment.started_at = started_at


def settle(experiment_id: int, now: datetime) -> bool:
    """Fit the days to the units that are now stored. Returns whether the split moved."""
    units = Assignment.objects.filter(experiment=experiment_id, exposed_us__gt=0)
    if not Experiment.objects.filter(pk=experiment_id, periods__imported=True).exists():
        with lifecycle.locked(experiment_id) as experiment:
            _set_length(experiment, units.aggregate(last=Max("exposed_us"))["last"], now)
        date_accounts(experiment_id)
        return False
    by_day = units.annotate(day=F("exposed_us") / DAY_US).values("day", "period", "arm")
    found = by_day.annotate(count=Count("*"), first=Min("exposed_us"), last=Max("exposed_us"))
    groups = [Group(**group) for group in found]
    with lifecycle.locked(experiment_id) as experiment:
        if groups and experiment.imported_until:
            _one_period_a_day(experiment, groups, now)
            _set_length(experiment, max(group.last for group in groups), now)
        drawn = [(group.period, group.arm, group.count) for group in groups]
        if experiment.randomise_by:
            drawn = [(one.period, one.arm, 1) for one in date_accounts(experiment_id)]
        return _weigh_days(experiment, drawn)


def _set_length(experiment: Experiment, last_us: int | None, now: datetime) -> None:
    """The day of the last exposure counts whole."""
    if experiment.imported_until and experiment.started_at and last_us:
        days = (from_microseconds(last_us) - experiment.started_at).days + 1
        experiment.imported_until = min(now, experiment.started_at + timedelta(days=days))


def _one_period_a_day(experiment: Experiment, groups: list[Group], now: datetime) -> None:
    """Only while no unit has been served, as serving processes hold a period's number."""
    assert experiment.period is not None
    firsts: dict[int, int] = {}
    for group in sorted(groups, key=lambda group: group.first):
        firsts.setdefault(group.day, group.first)
    numbers = {day: number for number, day in enumerate(firsts, 1)}
    for day in {group.day for group in groups if group.period != numbers[group.day]}:
        span = (day * DAY_US, (day + 1) * DAY_US - 1)
        rows = Assignment.objects.filter(experiment=experiment, exposed_us__range=span)
        rows.update(period=numbers[day])
        forget_tallies(experiment)
    for group in groups:
        group.period = numbers[group.day]
    serving, planned = experiment.period.weights, planned_weights(experiment)
    days = [PeriodState(from_microseconds(first), planned, True) for first in firsts.values()]
    _set_periods(experiment, days, days[0].started_at)
    lifecycle.open_period(experiment, serving, max(now, days[-1].started_at))


def forget_tallies(experiment: Experiment) -> None:
    """For a locked experiment whose stored assignments have changed."""
    experiment.erasures += 1
    experiment.tallies.all().delete()


def _weigh_days(experiment: Experiment, drawn: list[tuple[int, int, int]]) -> bool:
    """A file tells no weights. They are the planned ones, or each day's shares if those moved.

    `drawn` has periods and arms, with the number of units or accounts that each was given.
    """
    days = {period.number: period for period in experiment.periods.filter(imported=True)}
    arms, planned = list(experiment.arms.all()), planned_weights(experiment)
    counts = np.zeros((max(days, default=0) + 1, len(arms)))
    for number, arm, count in drawn:
        if number in days:
            counts[number, arm] += count
    moved = _has_moved(counts, experiment.plan(arms), planned)
    for number, period in days.items():
        total = counts[number].sum()
        period.weights = (counts[number] / total).tolist() if moved and total else planned
    Period.objects.bulk_update(days.values(), ["weights"], batch_size=200)
    return moved


def _has_moved(counts: np.ndarray, plan: Plan, planned: list[float]) -> bool:
    """Pearson's test that all days have one split. One that is steadily off has lost units."""
    days = counts[counts.any(axis=1)]
    table = days[:, days.any(axis=0)]
    if min(table.shape) < 2:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = float(((table - expected) ** 2 / expected).sum())
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    if statistic <= freedom or chi_square_tail(statistic, freedom) >= MOVED_LEVEL:
        return False
    days_off = sum(find_mismatch([day], [planned]) is not None for day in days)
    return plan.adaptive or days_off > OUTAGE_SHARE * len(days)
