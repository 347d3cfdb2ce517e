"""Traffic in which an arm's effect changes with time: by novelty, or by the weekday.

Names give the treatment's lasting effect last. Unless a scenario says otherwise, the control
converts at 5%, 20,000 units come each day, and the practical difference is 5% of the control.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from experiments.stats import Traffic
from experiments.stats.aggregates.cells import Floats

from .scenarios import Scenario, orders, spread

MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY, SUNDAY = range(7)
# An average of zero over the week, and 1 at the weekend.
WEEKEND = np.array([-0.4] * 5 + [1] * 2)


@dataclass(frozen=True, kw_only=True)
class StraightFade(Traffic):
    """Novelty falls in a straight line, and is gone after two half-lives."""

    def novelty_left(self, age: Floats) -> Floats:
        return np.maximum(1 - age / (2 * self.half_life), 0)


@dataclass(frozen=True, kw_only=True)
class SuddenEnd(Traffic):
    """Novelty holds in full for `half_life` days, and then ends."""

    def novelty_left(self, age: Floats) -> Floats:
        return (age < self.half_life) * 1.0


@dataclass(frozen=True, kw_only=True)
class LongTail(Traffic):
    """Novelty falls as one over the time."""

    def novelty_left(self, age: Floats) -> Floats:
        return 1 / (1 + age / self.half_life)


def changing(
    name: str,
    lifts: Sequence[float],
    *,
    base: float = 0.05,
    units: float = 20_000,
    practical: float = 0.05,
    shape: type[Traffic] = Traffic,
    **traffic: Any,
) -> Scenario:
    """`lifts` are the treatments' lasting ones. They and `practical` are shares of `base`."""
    traffic.setdefault("means", base * (1 + np.array([0, *lifts])))
    return Scenario(name, shape(units_a_day=units, **traffic), base * practical)


def fading(start: float, half_life: float) -> dict[str, Any]:
    return {"novelty": [0, start], "half_life": half_life}


def by_weekday(effects: Floats, launch: int) -> dict[str, Any]:
    """The one treatment's effects: seven, or seven for each run."""
    both = np.stack([np.zeros(effects.shape), effects], axis=-2)
    return {"weekday_effects": both, "launch_weekday": launch}


def one_day(weekday: int, effect: float) -> Floats:
    return effect * (np.arange(7) == weekday)


def any_pattern(rng: np.random.Generator, shape: tuple[int, ...], sd: float) -> Floats:
    return np.clip(rng.normal(0, sd, (*shape, 7)), -0.45, 0.45)


def tuning(rng: np.random.Generator, runs: int) -> list[Scenario]:
    """The scenarios that the prior blocks were tuned on. They were fixed before the tuning."""
    revenue = {"base": 0.04, "units": 40_000, **orders(0.04, 1)}
    hourly = {"steps_a_day": 24, "days": 21}
    return [
        changing("+30% halving in 2 days, -5%", [-0.05], **fading(0.3, 2)),
        changing("+15% halving in 1 day, -5%", [-0.05], **fading(0.15, 1)),
        changing("+40% halving in half a day, -5%", [-0.05], **fading(0.4, 0.5)),
        changing("+30% halving in 3 days, -5%", [-0.05], **fading(0.3, 3)),
        changing("-25% halving in 1.5 days, +8%", [0.08], **fading(-0.25, 1.5)),
        changing("-30% halving in 3 days, +6%", [0.06], **fading(-0.3, 3)),
        changing("-40% halving in half a day, +5%", [0.05], **fading(-0.4, 0.5)),
        changing("+15% halving in 3 days, equal", [0], **fading(0.15, 3)),
        changing("+30% halving in 1 day, equal", [0], **fading(0.3, 1)),
        changing(
            "weekends +25%, from Saturday, -5%", [-0.05], **by_weekday(0.25 * WEEKEND, SATURDAY)
        ),
        changing(
            "weekends -25%, from Saturday, +6%", [0.06], **by_weekday(-0.25 * WEEKEND, SATURDAY)
        ),
        changing("weekends +20%, from Saturday, equal", [0], **by_weekday(0.2 * WEEKEND, SATURDAY)),
        changing("weekends -30%, from Monday, -5%", [-0.05], **by_weekday(-0.3 * WEEKEND, MONDAY)),
        changing(
            "weekends +30%, from Wednesday, +5%", [0.05], **by_weekday(0.3 * WEEKEND, WEDNESDAY)
        ),
        changing(
            "Tuesdays +40%, from Tuesday, -5%",
            [-0.05],
            **by_weekday(one_day(TUESDAY, 0.4), TUESDAY),
        ),
        changing(
            "any pattern, from Thursday, -5%",
            [-0.05],
            **by_weekday(any_pattern(rng, (runs,), 0.15), THURSDAY),
        ),
        changing(
            "any pattern, from Sunday, equal",
            [0],
            **by_weekday(any_pattern(rng, (runs,), 0.15), SUNDAY),
        ),
        changing(
            "+25% halving in 2 days and weekends +15%, from Friday, -6%",
            [-0.06],
            **fading(0.25, 2),
            **by_weekday(0.15 * WEEKEND, FRIDAY),
        ),
        changing(
            "5,000 a day: +30% halving in 2 days, -8%", [-0.08], units=5_000, **fading(0.3, 2)
        ),
        changing("revenue: +30% halving in 2 days, -6%", [-0.06], **revenue, **fading(0.3, 2)),
        changing("hourly: +30% halving in 1.5 days, -6%", [-0.06], **hourly, **fading(0.3, 1.5)),
        changing(
            "4 arms, one +35% halving in 2 days",
            [0.06, -0.02, -0.05],
            units=30_000,
            novelty=[0, 0, 0.35, 0],
        ),
        changing(
            "5 arms, each with its own novelty and pattern",
            [],
            means=spread(rng, runs, 5, 0.05),
            units=30_000,
            novelty=rng.uniform(-0.3, 0.3, (runs, 5)) * (np.arange(5) > 0),
            half_life=1.5,
            weekday_effects=any_pattern(rng, (runs, 5), 0.07),
        ),
        changing(
            "added on day 10: +30% halving in 2 days, -5%",
            [-0.06, -0.05],
            novelty=[0, 0, 0.3],
            start_days=[0, 0, 10],
        ),
    ]


def more_tuning(rng: np.random.Generator, runs: int) -> list[Scenario]:
    """Scenarios whose results were known when the weekday block and the exploration were set."""
    revenue = {
        "base": 1.8,
        "units": 30_000,
        "practical": 0.08,
        "order_effect": 0.5,
        **orders(0.06, 1.2, 30),
    }
    hourly = {"steps_a_day": 24, "days": 28}
    ramp = np.linspace(0.2, -0.2, 7)
    return [
        changing("+20% halving in 2.5 days, -6%", [-0.06], **fading(0.2, 2.5)),
        changing("+50% halving in 0.75 days, -7%", [-0.07], **fading(0.5, 0.75)),
        changing("-20% halving in 2.5 days, +7%", [0.07], **fading(-0.2, 2.5)),
        changing("-45% halving in 1 day, +10%", [0.1], **fading(-0.45, 1)),
        changing("+25% halving in 2 days, equal", [0], **fading(0.25, 2)),
        changing(
            "a 20% rate: +18% halving in 1.5 days, -4%",
            [-0.04],
            base=0.2,
            units=8_000,
            practical=0.03,
            **fading(0.18, 1.5),
        ),
        changing(
            "a 1% rate: -35% halving in 2 days, +12%",
            [0.12],
            base=0.01,
            units=40_000,
            practical=0.1,
            **fading(-0.35, 2),
        ),
        changing(
            "200,000 a day: +12% halving in 2 days, -2%",
            [-0.02],
            units=200_000,
            practical=0.02,
            **fading(0.12, 2),
        ),
        changing("weekends +35%, from Friday, -6%", [-0.06], **by_weekday(0.35 * WEEKEND, FRIDAY)),
        changing("weekends -20%, from Sunday, +7%", [0.07], **by_weekday(-0.2 * WEEKEND, SUNDAY)),
        changing("falling through the week, from Monday, -5%", [-0.05], **by_weekday(ramp, MONDAY)),
        changing("falling through the week, from Tuesday, equal", [0], **by_weekday(ramp, TUESDAY)),
        changing(
            "Thursdays -35%, from Thursday, +6%",
            [0.06],
            **by_weekday(one_day(THURSDAY, -0.35), THURSDAY),
        ),
        changing(
            "any pattern, from Wednesday, +5%",
            [0.05],
            **by_weekday(any_pattern(rng, (runs,), 0.2), WEDNESDAY),
        ),
        changing(
            "-20% halving in 1 day and weekends -15%, from Saturday, +7%",
            [0.07],
            **fading(-0.2, 1),
            **by_weekday(-0.15 * WEEKEND, SATURDAY),
        ),
        changing(
            "revenue: weekends +30%, from Saturday, -8%",
            [-0.08],
            **revenue,
            **by_weekday(0.3 * WEEKEND, SATURDAY),
        ),
        changing(
            "hourly: weekends +25%, from Saturday, -6%",
            [-0.06],
            **hourly,
            **by_weekday(0.25 * WEEKEND, SATURDAY),
        ),
        changing(
            "3-day window: +30% halving in 1.5 days, -6%", [-0.06], delay=3, **fading(0.3, 1.5)
        ),
        changing(
            "3 arms, both new: +25% halving in 2 days",
            [-0.05, -0.08],
            units=24_000,
            novelty=[0, 0.25, 0.25],
        ),
        changing(
            "6 arms, the best -30% halving in 1.5 days",
            [0.1, 0.02, -0.03, 0, -0.1],
            units=40_000,
            novelty=[0, -0.3, 0, 0, 0, 0],
            half_life=1.5,
        ),
        changing(
            "8 arms, each with its own novelty",
            [],
            means=spread(rng, runs, 8, 0.05),
            units=50_000,
            novelty=rng.uniform(-0.2, 0.35, (runs, 8)) * (np.arange(8) > 0),
            half_life=2.5,
        ),
    ]


def last_tuning(rng: np.random.Generator, runs: int) -> list[Scenario]:
    """Scenarios that were held out from all but one constant: the bar of a cautious proof."""
    revenue = {"base": 2.0, "units": 50_000, "practical": 0.06, **orders(0.05, 1.1, 40)}
    hourly = {"steps_a_day": 24, "days": 28}
    midweek = np.array([-0.1, 0.15, 0.25, 0.15, -0.1, -0.15, -0.2])
    return [
        changing("+35% halving in 2.75 days, -6%", [-0.06], **fading(0.35, 2.75)),
        changing("+22% halving in 1.25 days, -5%", [-0.05], **fading(0.22, 1.25)),
        changing("+60% halving in half a day, -6%", [-0.06], **fading(0.6, 0.5)),
        changing("-18% halving in 3 days, +6%", [0.06], **fading(-0.18, 3)),
        changing("-35% halving in 0.8 days, +7%", [0.07], **fading(-0.35, 0.8)),
        changing("+20% halving in 2.5 days, equal", [0], **fading(0.2, 2.5)),
        changing("-30% halving in 2 days, equal", [0], **fading(-0.3, 2)),
        changing(
            "a 10% rate: +25% halving in 2 days, -5%",
            [-0.05],
            base=0.1,
            units=6_000,
            **fading(0.25, 2),
        ),
        changing(
            "a 2% rate: -30% halving in 1.5 days, +10%",
            [0.1],
            base=0.02,
            units=25_000,
            practical=0.08,
            **fading(-0.3, 1.5),
        ),
        changing("weekends +30%, from Sunday, -5%", [-0.05], **by_weekday(0.3 * WEEKEND, SUNDAY)),
        changing("weekends +20%, from Tuesday, +6%", [0.06], **by_weekday(0.2 * WEEKEND, TUESDAY)),
        changing(
            "weekends -30%, from Thursday, equal", [0], **by_weekday(-0.3 * WEEKEND, THURSDAY)
        ),
        changing("best in midweek, from Tuesday, -5%", [-0.05], **by_weekday(midweek, TUESDAY)),
        changing(
            "Mondays and Tuesdays +30%, from Monday, -5%",
            [-0.05],
            **by_weekday(one_day(MONDAY, 0.3) + one_day(TUESDAY, 0.3), MONDAY),
        ),
        changing(
            "any pattern, from Friday, -6%",
            [-0.06],
            **by_weekday(any_pattern(rng, (runs,), 0.18), FRIDAY),
        ),
        changing(
            "+30% halving in 1 day and Fridays +25%, from Wednesday, -5%",
            [-0.05],
            **fading(0.3, 1),
            **by_weekday(one_day(FRIDAY, 0.25), WEDNESDAY),
        ),
        changing("revenue: -30% halving in 2 days, +8%", [0.08], **revenue, **fading(-0.3, 2)),
        changing("hourly: -30% halving in 1 day, +7%", [0.07], **hourly, **fading(-0.3, 1)),
        changing(
            "3 arms, the worst +40% halving in 1.5 days",
            [0.05, -0.06],
            units=30_000,
            novelty=[0, 0, 0.4],
            half_life=1.5,
        ),
        changing(
            "5 arms, the best -25% halving in 2 days",
            [0.09, 0.02, -0.04, -0.08],
            units=40_000,
            novelty=[0, -0.25, 0, 0, 0],
        ),
    ]


def held_out(rng: np.random.Generator, runs: int) -> list[Scenario]:
    """Scenarios that were played only after the blocks were tuned."""
    revenue = {"base": 1.5, "units": 40_000, "practical": 0.07, **orders(0.05, 1, 30)}
    hourly = {"steps_a_day": 24, "days": 21, "units": 40_000}
    return [
        changing("+28% halving in 2.2 days, -5%", [-0.05], **fading(0.28, 2.2)),
        changing("+45% halving in 0.6 days, -5%", [-0.05], **fading(0.45, 0.6)),
        changing("-22% halving in 2.8 days, +6%", [0.06], **fading(-0.22, 2.8)),
        changing("-40% halving in 1.2 days, +9%", [0.09], **fading(-0.4, 1.2)),
        changing("+18% halving in 2.8 days, equal", [0], **fading(0.18, 2.8)),
        changing("-35% halving in 1.8 days, equal", [0], **fading(-0.35, 1.8)),
        changing(
            "an 8% rate: +30% halving in 1.5 days, -6%",
            [-0.06],
            base=0.08,
            units=8_000,
            **fading(0.3, 1.5),
        ),
        changing(
            "weekends +28%, from Thursday, -5%", [-0.05], **by_weekday(0.28 * WEEKEND, THURSDAY)
        ),
        changing("weekends -22%, from Friday, +6%", [0.06], **by_weekday(-0.22 * WEEKEND, FRIDAY)),
        changing(
            "Wednesdays +35%, from Wednesday, equal",
            [0],
            **by_weekday(one_day(WEDNESDAY, 0.35), WEDNESDAY),
        ),
        changing(
            "any pattern, from Monday, +6%",
            [0.06],
            **by_weekday(any_pattern(rng, (runs,), 0.16), MONDAY),
        ),
        changing("revenue: +35% halving in 1.5 days, -7%", [-0.07], **revenue, **fading(0.35, 1.5)),
        changing("hourly: +35% halving in 1 day, -7%", [-0.07], **hourly, **fading(0.35, 1)),
        changing(
            "4 arms, all +25% halving in 2 days",
            [-0.05, -0.07, -0.1],
            units=32_000,
            novelty=[0, 0.25, 0.25, 0.25],
        ),
    ]


def resisted(rng: np.random.Generator, runs: int) -> list[Scenario]:
    """Played only after a winner was made to show a measured gain. The gain here is a forecast."""
    return [
        changing("-45% halving in 1.4 days, equal", [0], **fading(-0.45, 1.4)),
        changing("-28% halving in 2.1 days, equal", [0], **fading(-0.28, 2.1)),
        changing("-50% halving in 2.5 days, -1%", [-0.01], **fading(-0.5, 2.5)),
        changing(
            "60,000 a day: -30% halving in 1 day, equal", [0], units=60_000, **fading(-0.3, 1)
        ),
    ]


def unkind(rng: np.random.Generator, runs: int) -> list[Scenario]:
    """Worlds that break an assumption of the prior blocks, or whose traffic is thin."""
    weekends = by_weekday(0.25 * WEEKEND, SATURDAY)
    return [
        changing(
            "+25% falling straight to nothing in 6 days, -5%",
            [-0.05],
            shape=StraightFade,
            **fading(0.25, 3),
        ),
        changing("+20% for 4 days and then none, -5%", [-0.05], shape=SuddenEnd, **fading(0.2, 4)),
        changing("+30% falling as 1 / (1 + days), -5%", [-0.05], shape=LongTail, **fading(0.3, 1)),
        changing("+100% halving in 2 days, -5%", [-0.05], **fading(1, 2)),
        changing("+30% halving in 7 days, -5%", [-0.05], **fading(0.3, 7)),
        changing(
            "weekends +25%, the level waving by 40%, -5%", [-0.05], weekly_wave=0.4, **weekends
        ),
        changing(
            "weekends +25%, with a fifth of a weekday's traffic, -5%",
            [-0.05],
            weekday_units=[5] * 5 + [1] * 2,
            **weekends,
        ),
        changing(
            "+30% halving in 2 days, the level 80% up at launch, -5%",
            [-0.05],
            spike=1.8,
            **fading(0.3, 2),
        ),
        changing(
            "5,000 a day: +30% halving in 3 days, -5%", [-0.05], units=5_000, **fading(0.3, 3)
        ),
        changing(
            "5,000 a day: -25% halving in 3 days, +5%", [0.05], units=5_000, **fading(-0.25, 3)
        ),
        changing(
            "1,000 a day: +30% halving in 2 days, -10%",
            [-0.1],
            units=1_000,
            practical=0.1,
            **fading(0.3, 2),
        ),
        changing(
            "1,000 a day: +30% halving in 3 days, equal",
            [0],
            units=1_000,
            practical=0.1,
            **fading(0.3, 3),
        ),
    ]
