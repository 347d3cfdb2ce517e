"""CPU time of one nightly review, and of the simulator's comparison of all methods."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from experiments.stats import METHODS, Cells, Plan, Review, Traffic, review, simulate

from .factor_worlds import grid


def seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def full_review(plan: Plan, cells: Cells, rng: np.random.Generator) -> tuple[Review, np.ndarray]:
    result = review(plan, cells, min(len(cells.count), 365), rng)
    return result, result.chance_best


def main() -> None:
    rng = np.random.default_rng(0)
    for periods, arms in ((7, 2), (365, 10), (8_760, 10), (365, 100)):
        count = np.full((periods, arms), 500)
        hits = rng.binomial(count, 0.05)
        cells = Cells(count, hits, hits, hits)
        slowest = max(
            seconds(partial(full_review, Plan(method, 0.0025, max_days=400), cells, rng), 9)
            for method in METHODS
        )
        print(f"review, {arms} arms, {periods:,} periods, slowest method: {slowest * 1e3:.1f} ms")
    count = np.full((56, 200), 500)
    hits = rng.binomial(count, 0.05)
    plan = Plan("earn", 0.0025, parts=grid(5, 4, numbers=range(10)))
    taken = seconds(partial(full_review, plan, Cells(count, hits, hits, hits), rng), 9)
    print(f"review, 200 combinations, 56 periods, earn: {taken * 1e3:.0f} ms")
    plans = [Plan(method, 0.0025) for method in METHODS]
    for arms, runs in ((2, None), (4, None), (20, None), (100, None), (4, 200)):
        traffic = Traffic(means=np.linspace(0.05, 0.055, arms), units_a_day=5_000)
        taken = seconds(partial(simulate, plans, traffic, runs), 3)
        print(f"simulate, 7 methods, {arms} arms, 56 days, {runs or 'chosen'} runs: {taken:.2f} s")


if __name__ == "__main__":
    main()
