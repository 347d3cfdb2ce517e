"""The ways in which an arm's effect may change with time: novelty, and the weekday."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Flags, Floats
from experiments.stats.aggregates.times import INSTANT, WEEK, Times

from .blocks import Block, Size

NOVELTY, WEEKDAY = "novelty", "weekday"
# Off, small and large: the spread of a difference between two arms, as a share of the metric's
# size. Tuned on the benchmark's tuning scenarios.
SIZES = {
    NOVELTY: (Size(0, 0.918), Size(0.55, 0.08), Size(1.5, 0.002)),
    WEEKDAY: (Size(0, 0.978), Size(0.07, 0.012), Size(0.18, 0.01)),
}
# With factors, each change may be an arm's own or one that an option's arms share. That is twice
# the blocks, so each is only off or on.
SHARED = {NOVELTY: "shared novelty", WEEKDAY: "shared weekday"}
SIZES_WITH_PARTS = {
    NOVELTY: (Size(0, 0.95), Size(0.55, 0.05)),
    WEEKDAY: (Size(0, 0.985), Size(0.14, 0.015)),
}
# Sums of these three curves come close to any half-life from half a day to three days.
HALF_LIVES = np.array([0.5, 1.3, 3.0])
HALF_LIFE_SHARES = np.array([0.1, 0.2, 0.7])
# The share of a week's variance that is put on Saturday and Sunday against the other days. Without
# it, a weekend launch is mistaken for a novelty.
WEEKEND_SHARE = 0.4


@dataclass(frozen=True)
class Changes:
    """Terms that are zero for the effect that is wanted, so that an arm's own effect is that one.

    It is the lasting effect: over a whole week's traffic, once novelty has gone. A test that
    `covers` less than a week cannot see that, and wants the effect as it stands at its end.
    """

    times: Times
    week: Floats  # (..., 7): each weekday's share of the traffic
    covers: Floats  # (...), in days

    @property
    def is_short(self) -> Flags:
        return np.asarray(self.covers < WEEK - INSTANT)

    def blocks(self, periods: int, unit: Floats, shared: Floats | None = None) -> dict[str, Block]:
        """Those that can show in the first `periods`, for a metric whose size is `unit`.

        `shared` has the parts through which arms may change together. Those blocks come first.
        """
        times = self.times
        if times.is_pooled or not periods:
            return {}
        terms = {
            NOVELTY: self.novelty_terms(times.age[..., :periods, :], times.length[..., :periods]),
            WEEKDAY: self.weekday_terms(times.on_weekdays[..., :periods, :]),
        }
        is_shared = shared is not None and shared.size > 0
        sizes = SIZES_WITH_PARTS if is_shared else SIZES
        # Each of the two arms in a difference brings half of its variance.
        own = {
            name: Block(values, [Size(sd * unit / 2**0.5, chance) for sd, chance in sizes[name]])
            for name, values in terms.items()
            if abs(values).max() > INSTANT
        }
        if not is_shared:
            return own
        return {SHARED[name]: replace(block, parts=shared) for name, block in own.items()} | own

    def novelty_terms(self, age: Floats, length: Floats) -> Floats:
        """The novelty that is left, on average over periods that begin at these ages."""
        rate = math.log(2) / HALF_LIVES
        fall = np.maximum(length, INSTANT)[..., None, None] * rate
        left = np.exp(-age[..., None] * rate) * -np.expm1(-fall) / fall
        if not self.is_short.any():
            return left * np.sqrt(HALF_LIFE_SHARES)
        latest = self.times.age[..., -1:, :]
        final_age = np.maximum(self.covers[..., None, None] - (latest[..., :1] - latest), 0)
        at_end = np.exp(-final_age[..., None] * rate) * self.is_short[..., None, None, None]
        # A test of a day or less is over before novelty can fade.
        shows = (self.covers > 1)[..., None, None, None]
        return (left - at_end) * np.sqrt(HALF_LIFE_SHARES) * shows

    def weekday_terms(self, on_weekdays: Floats) -> Floats:
        """How periods with these shares of each weekday depart from the whole week."""
        departure = (on_weekdays - self.week[..., None, :]) * ~self.is_short[..., None, None]
        patterns = _week_patterns(WEEKEND_SHARE if self.times.monday else 0)
        return (departure @ patterns)[..., None, :]


@cache
def _week_patterns(weekend_share: float) -> Floats:
    """Six patterns that add up to any week whose average is zero. A day's mean variance is one."""
    weekend = np.array([-2] * 5 + [5] * 2) / math.sqrt(10)
    any_day = (WEEK * np.eye(WEEK) - 1) / (WEEK - 1)
    covariance = weekend_share * np.outer(weekend, weekend) + (1 - weekend_share) * any_day
    variances, patterns = np.linalg.eigh(covariance)
    return patterns[:, 1:] * np.sqrt(variances[1:])


def traffic_by_weekday(times: Times, count: Floats) -> Floats:
    """Each weekday's share of the units in the latest week. One not yet seen gets the average."""
    since = times.end.max(-1, keepdims=True, initial=0) - WEEK + INSTANT
    recent = times.on_weekdays * (times.end > since)[..., None]
    days = np.vecmat(times.length, recent)
    units = np.vecmat(count.sum(-1), recent)
    usual = divide(units.sum(-1, keepdims=True), days.sum(-1, keepdims=True))
    # The average counts for an hour, or a few minutes' traffic would speak for its whole day.
    hour = 1 / 24 * np.maximum(1 - days, 0)
    rate = (units + hour * usual) / (days + hour)
    return normalise(np.where(usual > 0, rate, 1))
