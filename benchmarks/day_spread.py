"""Coverage and power of `analyze` on days that agree, and on days that do not. Part of `trust`."""

import math

import numpy as np

from experiments.stats import Cells, estimate
from experiments.stats.estimation.day_spread import DaySpread, day_spread

RATE, UNITS = 0.05, 60_000
# A lift of this many standard errors is found 80% of the time.
POWERED = 2.8


def p_values(
    days: int, swing: float, lift: float, uneven: bool, rng: np.random.Generator
) -> tuple[float, float]:
    """With the allowance for days and without. `swing` is in sampling errors of one day."""
    sizes = rng.lognormal(0, 0.8 * uneven, days)
    count = np.repeat(np.ceil(UNITS * sizes / sizes.sum()).astype(int), 2).reshape(days, 2)
    error = math.sqrt(2 * RATE * (1 - RATE) / UNITS)
    effect = error * (lift + swing * math.sqrt(days) * rng.standard_normal(days))
    hits = rng.binomial(count, (RATE + np.outer(effect, [-0.5, 0.5])).clip(0, 1))
    cells = Cells(count, hits, hits, hits)
    fit = estimate(cells)
    gain, precision = fit.against(fit.control)
    z = gain[1] * math.sqrt(precision[1])
    return day_spread(cells, 1).p_value(z), DaySpread().p_value(z)


def report(runs: int) -> None:
    rng = np.random.default_rng(10)
    print("analyze: p under 0.05 with the allowance for days (and without)")
    print(f"  {'':12}", *(f"{name:>15}" for name in ("agree", "power", "swing 1", "3", "8")))
    for days, uneven in ((2, 0), (3, 0), (5, 0), (7, 0), (14, 0), (29, 0), (7, 1), (29, 1)):
        shares = (
            np.less([p_values(days, *world, bool(uneven), rng) for _ in range(runs)], 0.05).mean(0)
            for world in ((0, 0), (0, POWERED), (1, 0), (3, 0), (8, 0))
        )
        name = f"{days} {'uneven' if uneven else 'days'}"
        print(f"  {name:12}", *(f"{ours:7.1%} ({plain:5.1%})" for ours, plain in shares))
