"""Measure the sample-ratio check, variance reduction, broken values and days that disagree.

python -m benchmarks.trust [--runs 1000] [--upworthy upworthy.csv]
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from experiments.stats import Cells, Plan, review
from experiments.stats.aggregates.cells import FIELDS, Floats
from experiments.stats.aggregates.moments import Moments
from experiments.stats.aggregates.outcomes import HISTORY_STEP, mean_outcomes
from experiments.stats.aggregates.screening import Part, screen
from experiments.stats.estimation.sample_ratio import find_mismatch

from . import broken_values, day_spread

DAYS, DRAWS = 56, 512
# One day's (arm, y, x) for one run, given the day and the weights.
Draw = Callable[[np.random.Generator, int, Floats], tuple[np.ndarray, Floats, Floats]]


def upworthy_flags(path: Path, looks: int = 1) -> tuple[float, float]:
    """The share of tests flagged among those that the archive marks as faulty, and the others."""
    tests = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            tests[row["faulty_period"], row["test_id"]].append(int(row["impressions"]))
    flags = defaultdict(list)
    for (faulty, _), counts in tests.items():
        flags[faulty].append(find_mismatch([counts], [[1] * len(counts)], looks) is not None)
    return float(np.mean(flags["1"])), float(np.mean(flags["0"]))


def alarms(runs: int, arms: int, daily: int, lost: float = 0.0, seed: int = 1) -> float:
    """The share of 56-day `earn` runs with an alarm on any night. One arm loses `lost` of units."""
    rng = np.random.default_rng(seed)
    rates = 0.05 * np.exp(0.1 * rng.standard_normal((runs, arms)))
    counts, hits, weights = np.zeros((3, runs, DAYS, arms))
    current = np.full((runs, arms), 1 / arms)
    alarmed = np.zeros(runs, bool)
    for day in range(1, DAYS + 1):
        units = rng.multinomial(daily, current)
        units[:, 1] = rng.binomial(units[:, 1], 1 - lost)
        weights[:, day - 1], counts[:, day - 1] = current, units
        hits[:, day - 1] = rng.binomial(units, rates)
        for run in np.flatnonzero(~alarmed):
            alarmed[run] = find_mismatch(counts[run, :day], weights[run, :day], day) is not None
        cells = Cells(counts[:, :day], *[hits[:, :day]] * 3)
        current = review(Plan("earn", 0.0025), cells, day, rng, DRAWS).weights
    return float(alarmed.mean())


def play(plan: Plan, draw: Draw, runs: int, *, cap: bool = True) -> tuple[Floats, list[str]]:
    """Each two-arm run's units and choice. A run's draws depend on its number and the day alone."""
    tallies = [Moments.combine([])] * runs
    weights, units, choices = np.full((runs, 2), 0.5), np.zeros(runs), [""] * runs
    for day in range(1, int(plan.max_days) + 1):
        live = [run for run in range(runs) if not choices[run]]
        if not live:
            break
        cells = []
        for run in live:
            arm, y, x = draw(np.random.default_rng([run, day]), day, weights[run])
            units[run] += len(arm)
            today = Moments.of_units(y, x, arm=arm, period=day - 1, x_step=HISTORY_STEP)
            moments = tallies[run] = Moments.combine([tallies[run], today])
            moments = screen(moments, [Part()], cap=cap).apply(moments)
            cells.append(mean_outcomes(moments, (day, 2)).cells)
        stacked = Cells(*(np.array([getattr(one, name) for one in cells]) for name in FIELDS))
        result = review(plan, stacked, day, np.random.default_rng(day), DRAWS)
        weights[live] = result.weights
        for run, verdict, chosen in zip(live, result.verdict, result.arm, strict=True):
            choices[run] = "" if verdict == "collecting" else f"{verdict} {chosen}"
    return units, choices


def with_history(correlation: float | None, lift: float, daily: int = 250) -> Draw:
    def draw(rng: np.random.Generator, day: int, weights: Floats) -> tuple:
        arm = (rng.random(daily) < weights[1]).astype(int)
        habit, noise = rng.standard_normal((2, daily))
        rho = correlation or 0.0
        history = 10 + rho * habit + (1 - rho**2) ** 0.5 * noise
        return arm, 10 + habit + lift * arm, history * (correlation is not None)

    return draw


def orders(lift: float, typo: float, daily: int = 2_000) -> Draw:
    """Lognormal orders from 10% of units. On day 2 one, in the worse arm, is `typo` times over."""

    def draw(rng: np.random.Generator, day: int, weights: Floats) -> tuple:
        arm = (rng.random(daily) < weights[1]).astype(int)
        y = (rng.random(daily) < 0.1) * rng.lognormal(-0.5, 1, daily) * (1 + lift * arm)
        if day == 2:
            y[np.argmax((y > 0) & (arm == (lift <= 0)))] *= typo
        return arm, y, 0 * y

    return draw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--upworthy", type=Path)
    parser.add_argument("--only", choices=["ratio", "history", "outlier", "values", "days"])
    options = parser.parse_args()
    runs = options.runs
    if options.only in (None, "ratio"):
        for looks in (1, 7) if options.upworthy else ():
            marked, others = upworthy_flags(options.upworthy, looks)
            print(f"Upworthy at look {looks}: {marked:.1%} of marked tests, {others:.2%} of others")
        for arms, daily in ((2, 100), (4, 5_000), (10, 500)):
            print(f"False alarms, {arms} arms, {daily:,} a day: {alarms(runs, arms, daily):.1%}")
    if options.only in (None, "history"):
        plan = Plan("prove", 0.1, min_days=1)
        plain = None
        for correlation in (None, 0.0, 0.7):
            units, choices = play(plan, with_history(correlation, 0.1), runs)
            plain = plain or units.mean()
            print(
                f"History correlated at {correlation}: {units.mean():,.0f} units "
                f"({units.mean() / plain:.2f}), winner in {choices.count('winner 1') / runs:.1%}"
            )
        _, choices = play(plan, with_history(0.7, 0.0), runs)
        print(f"The same with equal arms: winner in {choices.count('winner 1') / runs:.1%}")
    if options.only in (None, "outlier"):
        plan = Plan("prove", 0.015, max_days=28)
        for lift in (0.3, -0.15):
            _, clean = play(plan, orders(lift, 1), runs)
            _, mistyped = play(plan, orders(lift, 1e6), runs)
            _, uncapped = play(plan, orders(lift, 1e6), max(runs // 10, 1), cap=False)
            print(
                f"Lift {lift:+.0%}: one mistyped order changes the verdict in "
                f"{np.not_equal(clean, mistyped).mean():.1%} of runs; with no cap, in "
                f"{np.not_equal(clean[: len(uncapped)], uncapped).mean():.0%} of {len(uncapped)}"
            )
    if options.only in (None, "values"):
        broken_values.report_honest(max(runs // 10, 1))
        broken_values.report_broken(max(runs // 10, 1))
    if options.only in (None, "days"):
        day_spread.report(runs)


if __name__ == "__main__":
    main()
