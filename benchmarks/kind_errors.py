"""False winners and coverage for quantiles, funnels, active days and net sums.

python -m benchmarks.kind_errors [--runs 100] [--only p95]

Each run has three arms and nightly updates, through the product's own sums, screening and review.
The arms are equal, or the last one is better. Intervals are taken when the run stops.
"""

import argparse
import os
from dataclasses import dataclass

import django
import numpy as np

from experiments.stats import Cells, Plan, compare, review
from experiments.stats.aggregates.cells import FIELDS, Floats
from experiments.stats.aggregates.details import ListedUnits, unit_keys
from experiments.stats.aggregates.moments import Moments, Window
from experiments.stats.results import Observed

from .kind_worlds import WORLDS, World

ARMS, DAYS, DRAWS = 3, 14, 512
UNITS_FOR_TRUTH = 150_000  # a day


@dataclass(frozen=True)
class Played:
    winners: float  # the share of runs that name a winner
    found: float  # and that end on the last arm
    covered: float  # the share of intervals


def measurement(world: World, tally: Moments, periods: int):
    from experiments.metrics.measurements import Measurement
    from experiments.models import Arm, Metric

    arms = [Arm(index=index, key=str(index)) for index in range(ARMS)]
    return Measurement(Metric(**world.metric), arms, periods, tally)


def one_day(
    world: World, rng: np.random.Generator, day: int, arm: Floats, effect: Floats
) -> Moments:
    from experiments.metrics.kinds import kind_of

    outcomes, lists = world.draw(rng, day, effect)
    metric, parts = measurement(world, Moments.combine([]), 0).metric, []
    if details := kind_of(metric).details:
        outcomes, same = details.outcomes(metric, outcomes, lists), np.ones(len(arm))
        keys = unit_keys(
            period=day * same, arm=arm, window=Window.CLOSED * same, day=0 * same, context=0 * same
        )
        parts.append(details.groups(metric, ListedUnits(keys, [], outcomes, lists)))
    return Moments.joined([*parts, Moments.of_units(outcomes, arm=arm, period=day)])


def true_lift(world: World, days: int) -> float:
    """From the raw values of very many units, with none of the product's estimates."""
    levels = []
    for effect in (0, 1):
        rng, effects = np.random.default_rng(0), np.full(UNITS_FOR_TRUTH, effect)
        drawn = [world.draw(rng, day, effects) for day in range(days)]
        if share := world.metric.get("quantile"):
            levels.append(np.quantile(np.concatenate([one.numbers for _, one in drawn]), share))
        elif world.metric["kind"] == "funnel":
            paid = [(one.numbers[1::3] == 2).sum() for _, one in drawn]
            levels.append(np.mean(paid) / UNITS_FOR_TRUTH)
        else:
            levels.append(np.mean([outcomes for outcomes, _ in drawn]))
    return float(levels[1] - levels[0])


def play(world: World, method: str, lift: float, size: float, runs: int, seed: int = 1) -> Played:
    """`lift` is the last arm's true one, and a practical difference is half of `size`."""
    higher = world.metric.get("higher_is_better", True)
    plan = Plan(method, abs(size) / 2, higher_is_better=higher, max_days=DAYS)
    tallies, weights = [Moments.combine([])] * runs, np.full((runs, ARMS), 1 / ARMS)
    live, verdicts, chosen, covered = list(range(runs)), [], [], []
    for day in range(DAYS):
        cells = []
        for run in live:
            rng = np.random.default_rng([seed, run, day])
            arm = rng.choice(ARMS, world.daily_units, p=weights[run] / weights[run].sum())
            today = one_day(world, rng, day, arm, 1.0 * (arm == ARMS - 1) * bool(lift))
            # Plain figures play no part here, so their details are not kept.
            tallies[run] = Moments.joined([tallies[run], today.where(today.keys[0] >= -1)])
            cells.append(measurement(world, tallies[run], day + 1).closed.cells)
        stacked = Cells(*(np.array([getattr(one, name) for one in cells]) for name in FIELDS))
        result = review(plan, stacked, day + 1, np.random.default_rng(day), DRAWS)
        weights[live] = result.weights
        for own, verdict, arm in zip(cells, result.verdict, result.arm, strict=True):
            if verdict != "collecting":
                verdicts.append(verdict)
                chosen.append(arm)
                covered += _covers(own, plan, [0.0] * (ARMS - 2) + [lift])
        live = [run for run, one in zip(live, result.verdict, strict=True) if one == "collecting"]
        if not live:
            break
    winners, found = np.array(verdicts) == "winner", np.array(chosen) == ARMS - 1
    return Played(float(winners.mean()), float(found.mean()), float(np.mean(covered)))


def _covers(cells: Cells, plan: Plan, lifts: list[float]) -> list[bool]:
    arms = [Observed(key=str(index), name="") for index in range(ARMS)]
    rows = compare(cells, arms, practical_difference=plan.practical_difference)[1:]
    return [
        row.lift_interval[0] <= lift <= row.lift_interval[1]
        for row, lift in zip(rows, lifts, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", default="", help="worlds whose names hold this")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "manyarm.settings")
    django.setup()
    print("| world | method | false winners | coverage, equal arms | with a lift | finds it |")
    print("| --- | --- | --- | --- | --- | --- |")
    for world in (one for one in WORLDS if options.only in one.name):
        lift = true_lift(world, 7)
        for method in ("earn", "prove"):
            equal, better = (
                play(world, method, one, lift, options.runs, options.seed) for one in (0.0, lift)
            )
            figures = (equal.winners, equal.covered, better.covered, better.found)
            name = world.name + " (held out)" * world.held_out
            print(f"| {name} | {method} |", *(f"{one:.1%} |" for one in figures), flush=True)


if __name__ == "__main__":
    main()
