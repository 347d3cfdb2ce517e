"""The cost of `earn` beside GrowthBook's bandit, textbook Thompson sampling and an even split."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from experiments.stats import Traffic
from experiments.stats.simulation.playouts import Playout
from experiments.stats.simulation.simulations import play_plan

from . import baselines
from .rate_tables import Rows, run
from .scenarios import Scenario, held_out, reference

Scenarios = Callable[[np.random.Generator, int, Path | None], list[Scenario]]


def with_afterwards(playout: Playout, traffic: Traffic) -> float:
    """The cost, plus the shipped arm's loss over twice as many further days."""
    return float(
        (playout.cost + 2 * playout.chosen_shortfall * (traffic.units @ traffic.drift)).mean()
    )


def pace(playout: Playout) -> str:
    return f"{np.median(playout.days):.0f}, {(playout.verdict == 'inconclusive').mean():.0%}"


def costs(scenarios: Scenarios, rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield (
        *("scenario", "even split", "period-weighted", "pooled", "`earn`"),
        *(
            "ratio",
            "with days after",
            "`earn`: median days, time-outs",
            "plain: ratio, days, time-outs",
        ),
    )
    ratios = []
    for scenario in scenarios(rng, runs, archive):
        traffic = scenario.traffic
        weighted, pooled = (
            baselines.play_baseline(weigh, traffic, runs, rng)
            for weigh in (baselines.period_weighted, baselines.pooled)
        )
        earn = play_plan(scenario.plan("earn"), traffic, runs, rng)
        plain = baselines.play_plain(scenario.plan("thompson"), traffic, runs, rng)
        even = earn.shortfall.mean() * (traffic.units @ traffic.drift)
        ratio, plain_ratio = (play.cost.mean() / weighted.cost.mean() for play in (earn, plain))
        after = with_afterwards(earn, traffic) / with_afterwards(weighted, traffic)
        ratios.append((ratio, after, plain_ratio))
        yield (
            scenario.name,
            *(f"{cost.mean():,.0f}" for cost in (even, weighted.cost, pooled.cost, earn.cost)),
            f"{ratio:.2f}",
            f"{after:.2f}",
            pace(earn),
            f"{plain_ratio:.2f}, {pace(plain)}",
        )
    during, afterwards, plainly = (f"**{mean:.3f}**" for mean in np.exp(np.log(ratios).mean(0)))
    yield ("**geometric mean**", "", "", "", "", during, afterwards, "", plainly)


if __name__ == "__main__":
    run(__doc__, {"reference": partial(costs, reference), "held-out": partial(costs, held_out)})
