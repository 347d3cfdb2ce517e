"""Made-up traffic with a known truth, drawn a whole cell at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from experiments.durations import is_short
from experiments.errors import BadSetting
from experiments.stats.aggregates.cells import Floats
from experiments.stats.parameters import check_number

KINDS = ("conversion", "revenue", "normal")
MAX_ARMS = 200
MAX_DAYS = 3_650
SPIKE_DAYS = 4
WEEKEND = (0, 0, 0, 0, 0, 1, 1)
A_MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
ORDER_POOL = 1 << 20
LONGEST_STRETCH = ORDER_POOL // 64

Counts = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """`means` holds each arm's true mean, the control first; or one such row for each run.

    A `revenue` unit buys nothing or one lognormal order. `sd` is that of a unit's outcome and
    `order_sigma` that of the log of an order; `order_effect` is the part of the arms' differences
    that comes from larger orders rather than from more of them. A `normal` outcome may be negative.
    Drift scales all arms alike: by `spike` for the first days, by a `weekly_wave` of that relative
    size, and steadily up to `growth` on the last day. With a `delay`, half of the outcomes show
    at once, and the rest when the window closes that many days later.

    `means` are the lasting ones: over a whole week, once novelty has gone. On its first day an arm
    is above its mean by the share `novelty`, which halves every `half_life` days. `weekday_effects`
    has seven such shares for each arm, Monday first; their average over a week is taken out.
    Both may be negative and, like `means`, may have a row for each run.
    """

    means: Sequence[float] | Floats
    units_a_day: float
    days: float = 56  # whole ones, but for a short test
    kind: str = "conversion"
    sd: float | None = None
    order_sigma: float = 1.0
    order_effect: float = 0.0
    spike: float = 1.0
    weekly_wave: float = 0.0
    growth: float = 1.0
    delay: int = 0
    start_days: Sequence[int] | None = None  # the day on which each arm is added
    novelty: Sequence[float] | Floats | None = None
    half_life: float = 2.0
    weekday_effects: Sequence[Sequence[float]] | Floats | None = None
    weekday_units: Sequence[float] = (1,) * 7  # each weekday's traffic, in any scale
    launch_weekday: int = 0  # Monday is 0
    steps_a_day: int = 1  # 24 plays hourly updates

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise BadSetting("kind", f"must be one of {', '.join(KINDS)}, not {self.kind!r}.")
        check_number("units_a_day", self.units_a_day, maximum=1e10, above=0)
        check_number("steps_a_day", self.steps_a_day, 1, 24 * 60, whole=True)
        check_number("days", self.days, 1 / self.steps_a_day, MAX_DAYS, whole=not self.is_short)
        check_number("delay", self.delay, 0, MAX_DAYS, whole=True)
        check_number("order_sigma", self.order_sigma, 0, 3)
        check_number("order_effect", self.order_effect, 0, 1)
        check_number("weekly_wave", self.weekly_wave, 0, 0.99)
        check_number("spike", self.spike, 0.01, 100)
        check_number("growth", self.growth, 0.01, 100)
        check_number("half_life", self.half_life, 0.01, MAX_DAYS)
        check_number("launch_weekday", self.launch_weekday, 0, 6, whole=True)
        if self.kind != "conversion":
            if self.sd is None:
                raise BadSetting(
                    "sd", f"is needed for {self.kind}: the spread of one unit's outcome."
                )
            check_number("sd", self.sd, 1e-12, 1e15)
        if not 2 <= self.arms <= MAX_ARMS or not (abs(self.truth) < 1e15).all():
            raise BadSetting("means", f"must be ordinary numbers, for 2 to {MAX_ARMS} arms.")
        if self.kind == "revenue" and self.truth.min() <= 0:
            raise BadSetting("means", "must be above 0 for revenue.")
        if self.start_days is not None and (
            len(self.start_days) != self.arms or self.start_days[0]
        ):
            raise BadSetting("start_days", "must have one day for each arm, and 0 for the control.")
        self._check_changes()
        if self.kind == "conversion":
            peak = max(self.means_at(step).max() for step in range(self.steps))
            if self.truth.min() < 0 or peak > 1:
                raise BadSetting(
                    "means",
                    "must stay from 0 to 1 for a conversion rate, "
                    "with any drift, novelty and weekday effects.",
                )

    def _check_changes(self) -> None:
        if len(self.weekday_units) != 7:
            raise BadSetting("weekday_units", "must have seven numbers, Monday first.")
        for units in self.weekday_units:
            check_number("weekday_units", units, 1e-6, 1e12)
        if self.novelty is not None and np.shape(self.novelty)[-1:] != (self.arms,):
            raise BadSetting("novelty", "must have one number for each arm, the control first.")
        week = self.weekday_effects
        if week is not None and np.shape(week)[-2:] != (self.arms, 7):
            raise BadSetting(
                "weekday_effects", "must have seven numbers for each arm, Monday first."
            )
        for name, shares in (("novelty", self._novelty), ("weekday_effects", self._by_weekday)):
            if not ((shares > -1) & (shares <= 100)).all():
                raise BadSetting(name, "must be above -100% and at most 10,000%.")

    @cached_property
    def truth(self) -> Floats:
        return np.atleast_2d(np.asarray(self.means, dtype=float))

    @property
    def arms(self) -> int:
        return self.truth.shape[-1]

    @property
    def steps(self) -> int:
        return math.ceil(round(self.days * self.steps_a_day, 6))

    @property
    def is_short(self) -> bool:
        """Whether it is played, and its cost is told, in parts of a day."""
        return self.steps_a_day > 24 or (self.steps_a_day > 1 and is_short(self.days))

    @property
    def launched(self) -> datetime:
        return A_MONDAY + timedelta(days=self.launch_weekday)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """The day on which each arm is added."""
        return np.array(self.start_days or [0] * self.arms)

    @cached_property
    def drift(self) -> Floats:
        """Each step's level, as a multiple of the means."""
        day = np.arange(self.steps) // self.steps_a_day
        spike = np.where(day < SPIKE_DAYS, self.spike, 1)
        return spike * self._wave(day) * np.linspace(1, self.growth, self.steps)

    @cached_property
    def units(self) -> Counts:
        """Each step's units, in whole numbers that add up to the stated rate."""
        busy = np.array(self.weekday_units) / np.mean(self.weekday_units)
        shares = busy[self._weekday(np.arange(self.steps))] / self.steps_a_day
        return np.diff(np.rint(self.units_a_day * shares.cumsum()), prepend=0).astype(np.int64)

    def means_at(self, step: int) -> Floats:
        """Each arm's true mean in one step: (1 or runs, arms)."""
        age = np.maximum(step / self.steps_a_day - self.starts, 0)
        novelty = self._novelty * self.novelty_left(age)
        weekday = self._by_weekday[..., self._weekday(step)]
        return self.truth * self.drift[step] * np.maximum(1 + novelty + weekday, 0)

    def novelty_left(self, age: Floats) -> Floats:
        return 0.5 ** (age / self.half_life)

    @cached_property
    def _novelty(self) -> Floats:
        return np.asarray(0 if self.novelty is None else self.novelty, dtype=float)

    @cached_property
    def _by_weekday(self) -> Floats:
        """The weekday effects, less their average over a week's outcomes."""
        if self.weekday_effects is None:
            return np.zeros(7)
        effects = np.asarray(self.weekday_effects, dtype=float)
        outcomes = self.weekday_units * self._wave(np.arange(7) - self.launch_weekday)
        return effects - np.average(effects, -1, outcomes, keepdims=True)

    def _weekday(self, step: NDArray[np.intp] | int) -> NDArray[np.intp]:
        return np.asarray((step // self.steps_a_day + self.launch_weekday) % 7, dtype=np.intp)

    def _wave(self, day: NDArray[np.intp]) -> Floats:
        return 1 + self.weekly_wave * np.sin(2 * np.pi * day / 7)


class Sampler:
    """Draws cells' sums in a time that does not depend on how many units they hold."""

    def __init__(self, traffic: Traffic, runs: int, rng: np.random.Generator) -> None:
        self.traffic, self.rng = traffic, rng
        self.truth = np.broadcast_to(traffic.truth, (runs, traffic.arms))
        self.order = np.ones(self.truth.shape)
        if traffic.kind == "revenue":
            level = float(self.truth.mean())
            second_moment = 1 + ((traffic.sd or 0) / level) ** 2
            sigma = min(traffic.order_sigma, math.sqrt(math.log(second_moment)))
            order = level * second_moment / math.exp(sigma**2)
            self.order = order * (self.truth / level) ** traffic.order_effect
            pool = rng.lognormal(0, sigma, ORDER_POOL)
            pool /= pool.mean()
            self.running = np.cumsum([pool, pool**2], axis=1)

    def draw(self, step: int, runs: NDArray[np.intp], count: Counts) -> tuple[Floats, Floats]:
        """A step's four arrays, stacked: as they end up, and as they first show."""
        mean = np.broadcast_to(self.traffic.means_at(step), self.truth.shape)[runs]
        size, hits = mean, count
        if self.traffic.kind != "normal":
            size = np.maximum(self.order[runs], mean)
            hits = self.rng.binomial(count, mean / size)
        if not self.traffic.delay:
            cells = np.stack([count, *self._sums(hits, size), hits], dtype=float)
            return cells, cells
        prompt = self.rng.binomial(hits, 0.5)
        early = np.stack([count, *self._sums(prompt, size), prompt], dtype=float)
        late = np.stack([0 * count, *self._sums(hits - prompt, size), hits - prompt], dtype=float)
        return early + late, early

    def _sums(self, hits: Counts, size: Floats) -> tuple[Floats, Floats]:
        """The total and the total of squares of `hits` outcomes whose mean is `size`."""
        if self.traffic.kind == "conversion":
            return hits * size, hits * size
        if self.traffic.kind == "normal":
            sd = self.traffic.sd or 0
            total = self.rng.normal(hits * size, sd * np.sqrt(hits))
            spread = 2 * sd**2 * self.rng.standard_gamma(np.maximum(hits - 1, 0) / 2)
            return total, spread + total**2 / np.maximum(hits, 1)
        # Orders are a stretch of one long pool. A larger cell scales up a stretch's deviation.
        length = np.minimum(hits, LONGEST_STRETCH)
        start = self.rng.integers(ORDER_POOL - LONGEST_STRETCH, size=hits.shape)
        stretch = self.running[:, start + length] - self.running[:, start]
        moments = self.running[:, -1, None, None] / ORDER_POOL
        widen = np.sqrt(hits / np.maximum(length, 1))
        total, squares = hits * moments + (stretch - length * moments) * widen
        return total * size, squares * size**2
