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


def costs(scenarios: Scenarios, rng: np.random.Generator, runs: int, archive: Path | None) -> Rows:
    yield (
        *("scenario", "even split", "period-weighted", "pooled", "`earn`"),
        *("ratio", "with days after", "median days", "time-outs"),
    )
    ratios, time_outs = [], []
    for scenario in scenarios(rng, runs, archive):
        traffic = scenario.traffic
        weighted, pooled = (
            baselines.play_baseline(weigh, traffic, runs, rng)
            for weigh in (baselines.period_weighted, baselines.pooled)
        )
        earn = play_plan(scenario.plan("earn"), traffic, runs, rng)
        even = earn.shortfall.mean() * (traffic.units @ traffic.drift)
        ratio = earn.cost.mean() / weighted.cost.mean()
        after = with_afterwards(earn, traffic) / with_afterwards(weighted, traffic)
        ratios.append((ratio, after, np.median(earn.days)))
        time_outs.append((earn.verdict == "inconclusive").mean())
        yield (
            scenario.name,
            *(f"{cost.mean():,.0f}" for cost in (even, weighted.cost, pooled.cost, earn.cost)),
            *(
                f"{ratio:.2f}",
                f"{after:.2f}",
                f"{np.median(earn.days):.0f}",
                f"{time_outs[-1]:.0%}",
            ),
        )
    during, afterwards, days = np.exp(np.log(ratios).mean(0))
    means = (f"{during:.3f}", f"{afterwards:.3f}", f"{days:.0f}", f"{np.mean(time_outs):.0%}")
    yield ("**mean**", "", "", "", "", *(f"**{mean}**" for mean in means))


if __name__ == "__main__":
    run(__doc__, {"reference": partial(costs, reference), "held-out": partial(costs, held_out)})
