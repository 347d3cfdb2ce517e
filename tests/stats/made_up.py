"""Cells for tests."""

import numpy as np

from experiments.stats import Cells, Plan, review, summarise
from experiments.stats.results import Observed


def conversions(count, hits):
    return Cells(count, hits, hits, hits)


def at_rates(count, rates):
    """Cells that show exactly these rates."""
    count = np.array(count, dtype=float)
    return conversions(count, count * rates)


def from_values(periods, offset=0.0):
    """Cells from each period's list of each arm's outcomes."""
    sums = [
        [
            (len(arm), np.sum(arm - offset), np.sum((arm - offset) ** 2), np.count_nonzero(arm))
            for arm in period
        ]
        for period in periods
    ]
    return Cells(*np.moveaxis(sums, -1, 0), offset)


def look(cells, method="earn", days=9, ps=0.005, plan=None, **options):
    return review(plan or Plan(method, ps), cells, days, np.random.default_rng(0), **options)


def observed(cells):
    return [
        Observed(key=f"arm{index}", name=f"Arm {index}", units=int(units))
        for index, units in enumerate(cells.count.sum(0))
    ]


def results(cells, method="earn", days=9, ps=0.005, plan=None, held="", **options):
    plan = plan or Plan(method, ps)
    result = look(cells, days=days, plan=plan, **options)
    return summarise(plan, result, cells, arms=observed(cells), days=days, held=held)
