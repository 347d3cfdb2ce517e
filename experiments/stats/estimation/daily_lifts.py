"""Each arm against the control, a day at a time, for people to see how a lift has moved."""

import math
from datetime import timedelta

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Cells, Indices
from experiments.stats.aggregates.times import INSTANT, WEEK, Times
from experiments.stats.results import DayLifts

from .estimates import INFORMATIVE_OUTCOMES, Estimate, estimate
from .posteriors import Posterior

# Every snapshot stores these, so they are kept few and short.
MOST_POINTS = 120
DIGITS = 4


def lifts_by_day(cells: Cells, times: Times) -> tuple[DayLifts, ...]:
    """A period counts on the day of its middle. Days with no units are left out."""
    whole = estimate(cells)
    if times.is_pooled or not whole.ready:
        return ()
    periods = len(cells.count)
    launch_day = math.floor((times.start - times.age[:, 0]).min() + INSTANT)
    day = np.floor(times.start + times.length / 2)[:periods].astype(int) - launch_day
    seen = cells.count.any(-1)
    width = _days_a_point(whole, day[seen])
    points = []
    for point in np.unique(day[seen] // width).tolist():
        first = point * width
        own = cells[day // width == point]
        control_mean, lifts = _measure(own, whole)
        points.append(
            DayLifts(
                day=first + 1,
                date=times.monday and times.monday + timedelta(days=launch_day + first),
                days=min(width, int(day[seen].max()) + 1 - first),
                control_mean=control_mean,
                lifts=lifts,
            )
        )
    return tuple(points)


def _days_a_point(whole: Estimate, day: Indices) -> int:
    """One day, or whole weeks where days would be too many or have too few outcomes."""
    span = int(day.max()) + 1
    outcomes_a_day = whole.informative / len(np.unique(day)) / whole.arms
    if span <= MOST_POINTS and (outcomes_a_day >= INFORMATIVE_OUTCOMES or span <= WEEK):
        return 1
    return WEEK * math.ceil(span / WEEK / MOST_POINTS)


def _measure(
    cells: Cells, whole: Estimate
) -> tuple[float | None, tuple[tuple[float, float, float] | None, ...]]:
    """The control's mean, and each arm's lift with its interval."""
    fit = estimate(cells, whole.pooled_variance)
    lows, highs = Posterior(fit.difference, fit.covariance).interval(widen=1)
    enough = fit.count * divide(whole.informative, whole.count.sum()) >= INFORMATIVE_OUTCOMES
    shown = enough & enough[0] & fit.comparable & (np.arange(fit.arms) > 0)
    lifts = tuple(
        (_short(lift), _short(low), _short(high)) if show else None
        for show, lift, low, high in zip(shown, fit.difference, lows, highs, strict=True)
    )
    control_mean = float(fit.level - np.average(fit.difference, weights=fit.count))
    return _short(control_mean) if enough[0] and control_mean > 0 else None, lifts


def _short(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
