"""False winners and intervals when accounts are drawn, with a look every night.

python -m benchmarks.accounts [--runs 300] [--worlds tuning]
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from experiments.stats import Cells, Plan, Times, compare, estimate, review
from experiments.stats.accounts.cohorts import accounts_to_wait
from experiments.stats.accounts.outcomes import account_outcomes
from experiments.stats.aggregates.cells import FIELDS, Floats, Indices
from experiments.stats.aggregates.moments import (
    ARM,
    CONTEXT,
    COUNT,
    KEYS,
    PERIOD,
    Y_SIZE,
    YY,
    Moments,
    Y,
)
from experiments.stats.aggregates.outcomes import mean_outcomes
from experiments.stats.results import Observed

from .account_worlds import DAYS, HELD_OUT, RATE, TUNING, World, draw_customers

DRAWS, MOST_COHORTS, RESAMPLES = 512, 16, 500
SETS = {"tuning": TUNING, "held-out": HELD_OUT}


class Run:
    """One experiment, with the arm and cohort of each account that has come."""

    def __init__(self, world: World, rng: np.random.Generator, by_account: bool) -> None:
        self.by_account = by_account
        self.first_day, *by_day = draw_customers(world, rng)
        self.users, self.buyers, self.total, self.squares, self.expected = (
            values.cumsum(0) for values in by_day
        )
        self.arm, self.cohort = np.zeros((2, world.accounts), int)
        self.weights, self.latest = np.full(world.arms, 1 / world.arms), 0

    def enrol(self, day: int, rng: np.random.Generator) -> None:
        new = self.first_day == day
        self.arm[new] = rng.choice(len(self.weights), new.sum(), p=self.weights)
        self.cohort[new] = self.latest

    def move(self, day: int, weights: Floats) -> None:
        come = self.first_day <= day
        present = (come & (self.cohort == self.latest)).sum()
        may_move = not accounts_to_wait(present, come.sum(), len(weights))
        if may_move and not np.allclose(weights, self.weights):
            self.weights, self.latest = weights / weights.sum(), self.latest + 1

    def cells(self, day: int) -> Cells:
        moments, shape = self._moments(day), (MOST_COHORTS, len(self.weights))
        if self.by_account:
            return account_outcomes(moments, shape, mean_outcomes, is_ratio=False).cells
        return mean_outcomes(moments, shape).cells

    def true_lifts(self, day: int) -> Floats:
        """For each user who has come, had all accounts had one arm."""
        means = self.expected[day].sum(0) / self.users[day].sum()
        return means - means[0]

    def own(self, values: Floats, day: int) -> Floats:
        return values[day, np.arange(len(self.arm)), self.arm]

    def _moments(self, day: int) -> Moments:
        """Two groups an account: those who bought nothing, and its buyers."""
        accounts, buyers = len(self.arm), self.own(self.buyers, day)
        keys, sums = np.zeros((len(KEYS), 2, accounts), np.int64), np.zeros((6, 2, accounts))
        keys[PERIOD], keys[ARM], keys[CONTEXT] = self.cohort, self.arm, np.arange(accounts)
        keys[Y_SIZE, 1] = 1
        sums[COUNT] = self.users[day] - buyers, buyers
        sums[Y, 1], sums[YY, 1] = self.own(self.total, day), self.own(self.squares, day)
        sums = sums.reshape(6, -1)
        groups = Moments(keys.reshape(len(KEYS), -1), np.zeros((2, 2 * accounts)), sums)
        return groups.where(sums[COUNT] > 0)


class Played(NamedTuple):
    winners: float
    covered: float  # of the intervals shown at the end, for the treatment that then leads
    days: float


def play(world: World, method: str, runs: int, seed: int, by_account: bool = True) -> Played:
    rng = np.random.default_rng(seed)
    going = [Run(world, rng, by_account) for _ in range(runs)]
    level = np.median([run.expected[-1, :, 0].sum() / run.users[-1].sum() for run in going])
    plan = Plan(
        method, practical_difference=0.15 * (level if world.orders else RATE), max_days=DAYS
    )
    winners, covered, days = 0, [], []
    for day in range(DAYS):
        for run in going:
            run.enrol(day, rng)
        each = [run.cells(day) for run in going]
        cells = Cells(*(np.stack([getattr(one, name) for one in each]) for name in FIELDS))
        ages = np.full(world.arms, day + 1.0)
        times = replace(Times.filling(MOST_COHORTS, day + 1, ages), is_pooled=True)
        found = review(plan, cells, day + 1, rng, DRAWS, arm_days=ages, times=times)
        for run, own, weights, verdict in zip(
            going, each, found.weights, found.verdict, strict=True
        ):
            run.move(day, weights)
            if verdict != "collecting":
                winners += verdict == "winner"
                covered += _covers(own, run.true_lifts(day), plan)
                days.append(day + 1)
        going = [run for run, one in zip(going, found.verdict, strict=True) if one == "collecting"]
        if not going:
            break
    return Played(winners / runs, float(np.mean(covered)), float(np.median(days)))


def _covers(cells: Cells, truth: Floats, plan: Plan) -> list[bool]:
    arms = [Observed(key="", name="")] * cells.arms
    rows = compare(cells, arms, practical_difference=plan.practical_difference)
    shown = [(row.lift, row.lift_interval, lift) for row, lift in zip(rows, truth, strict=True)]
    known = [one for one in shown if one[1]]
    if not known:
        return []
    _, (low, high), lift = max(known)
    return [low <= lift <= high]


def bootstrap_error(arm: Indices, users: Floats, total: Floats, rng: np.random.Generator) -> float:
    """Of the difference between two arms' means for each user, resampling whole accounts."""
    means = []
    for index in range(2):
        drawn = rng.choice(np.flatnonzero(arm == index), (RESAMPLES, (arm == index).sum()))
        means.append(total[drawn].sum(1) / users[drawn].sum(1))
    return float(np.std(means[1] - means[0]))


def against_bootstrap(world: World, runs: int, seed: int) -> tuple[float, float]:
    """At an even split: our standard error and the bootstrap's, over the true one."""
    rng = np.random.default_rng(seed)
    figures = []
    for _ in range(runs):
        run, last = Run(replace(world, arms=2), rng, by_account=True), DAYS - 1
        run.arm = rng.permutation(world.accounts) % 2
        fit = estimate(run.cells(last))
        resampled = bootstrap_error(run.arm, run.users[last], run.own(run.total, last), rng)
        error = fit.difference[1] - run.true_lifts(last)[1]
        figures.append((fit.covariance[1, 1], resampled**2, error**2))
    ours, bootstrap, true = np.sqrt(np.mean(figures, axis=0))
    return float(ours / true), float(bootstrap / true)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--worlds", choices=SETS, default="held-out")
    options = parser.parse_args()
    print("| accounts | arms are | `earn`: winner | covers | `prove`: winner | covers |", end="")
    print(" our error | bootstrap's |\n" + "| --- " * 8 + "|")
    for seed, (name, world) in enumerate(SETS[options.worlds].items()):
        row = [name, "equal" if world.has_equal_arms else "unequal"]
        for method in ("earn", "prove"):
            played = play(world, method, options.runs, seed)
            row += [f"{played.winners:.1%}", f"{played.covered:.1%}"]
        row += [f"{ratio:.2f}" for ratio in against_bootstrap(world, options.runs, seed)]
        print(f"| {' | '.join(row)} |", flush=True)
    naive = play(TUNING["40 accounts"], "prove", options.runs, 0, by_account=False)
    print(f"\nCounting users instead, 40 equal accounts give `prove` {naive.winners:.1%} winners,")
    print(f"and {naive.covered:.1%} of intervals cover.")


if __name__ == "__main__":
    main()
