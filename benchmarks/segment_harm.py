"""How often a winner is made to wait for harm in a segment, with a look every night.

python -m benchmarks.segment_harm [--runs 400]
"""

import argparse
from typing import NamedTuple

import numpy as np

from experiments.stats import Cells, Plan, compare, estimate, review
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.segments import corrected_alpha
from experiments.stats.decision.segment_harm import is_harmed
from experiments.stats.results import ArmComparison, Observed
from experiments.stats.simulation.traffic import A_MONDAY

DAYS, DRAWS, DIFFERENCE = 28, 512, 0.0025
# Phones, desktops and tablets, in each of eight countries: eleven segments.
DEVICES, COUNTRIES = np.array([0.7, 0.25, 0.05]), 0.6 ** np.arange(8)
SHARES = np.outer(DEVICES, COUNTRIES / COUNTRIES.sum())
RATES = np.array([0.045, 0.07, 0.03])


class World(NamedTuple):
    lifts: tuple[float, float, float]  # by device
    daily_units: int = 5_000
    novelty: float = 0.0


WORLDS = {
    "every segment gains 10%": World((0.1, 0.1, 0.1)),
    "phones gain 20%, the rest nothing": World((0.2, 0, 0)),
    "the same, at 500 units a day": World((0.2, 0, 0), 500),
    "all gain 8%, after starting 25% down": World((0.08, 0.08, 0.08), 20_000, -0.33),
    "phones gain 50%, desktops lose 40%": World((0.5, -0.4, 0)),
    "phones gain 30%, desktops lose 15%": World((0.3, -0.15, 0)),
}


def binary(count: Floats, hits: Floats) -> Cells:
    return Cells(count, hits, hits, hits)


def harm_shown(count: Floats, hits: Floats) -> bool:
    """In one run. The arrays are shaped (days, devices, countries, arms)."""
    segments = [
        (count.sum(other)[:, index], hits.sum(other)[:, index])
        for other in (2, 1)
        for index in range(count.shape[3 - other])
    ]
    alpha = corrected_alpha(0.05, len(segments), 2)
    cells = binary(*(np.stack(arrays) for arrays in zip(*segments, strict=True)))
    gain, precision = estimate(cells).against(np.zeros(len(segments), np.intp))
    # Only to save time: a corrected interval reaches zero from further off than this.
    behind = np.flatnonzero((gain * np.sqrt(precision))[:, 1] < -2)

    def lifts(count: Floats, hits: Floats, alpha: float = 0.05) -> tuple[ArmComparison, ...]:
        arms = [Observed(key="", name="", units=int(units)) for units in count.sum(0)]
        return compare(binary(count, hits), arms, practical_difference=DIFFERENCE, alpha=alpha)

    everyone = count.sum((1, 2)), hits.sum((1, 2))
    return any(is_harmed(lifts(*segments[one], alpha), 1, lifts(*everyone)[1]) for one in behind)


def waits(method: str, world: World, runs: int) -> tuple[int, float, float]:
    """The runs that would ship the treatment, and the shares of them that are made to wait: on
    the first night that they would, and on any night if nobody ever ships it."""
    rng, plan = np.random.default_rng(1), Plan(method, DIFFERENCE, max_days=DAYS)
    count, hits = np.zeros((2, runs, DAYS, *SHARES.shape, 2))
    weights = np.full((runs, 2), 0.5)
    due, at_once, ever = np.zeros((3, runs), bool)
    for day in range(1, DAYS + 1):
        lifts = np.array(world.lifts) + world.novelty * 0.5 ** ((day - 1) / 1.5)
        rates = np.stack([RATES, RATES * (1 + lifts)], -1)[:, None]
        units = rng.poisson(world.daily_units * SHARES[..., None] * weights[:, None, None])
        count[:, day - 1], hits[:, day - 1] = units, rng.binomial(units, rates)
        cells = binary(count[:, :day].sum((2, 3)), hits[:, :day].sum((2, 3)))
        result = review(plan, cells, day, rng, DRAWS, launched=A_MONDAY)
        weights = result.weights
        for run in np.flatnonzero((result.arm == 1) & ~ever):
            ever[run] = harm_shown(count[run, :day], hits[run, :day])
            at_once[run] |= ever[run] and not due[run]
            due[run] = True
    winners = int(due.sum())
    return winners, at_once.sum() / max(winners, 1), ever.sum() / max(winners, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    for name, world in WORLDS.items():
        for method in ("earn", "prove"):
            due, at_once, ever = waits(method, world, runs)
            print(f"{name}, {method}: of {due}, {at_once:.1%} wait; on any night, {ever:.1%}")


if __name__ == "__main__":
    main()
