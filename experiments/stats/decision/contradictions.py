"""Whether what has arrived since a decision shows another arm to beat the chosen one."""

import numpy as np

from experiments.stats.aggregates.cells import Cells, Flags
from experiments.stats.estimation.changes import Changes
from experiments.stats.estimation.estimates import estimate
from experiments.stats.estimation.evidence import bar, log_likelihood_ratio
from experiments.stats.estimation.lasting import lasting_effects

# The difference that counts in a metric that has none stated, as a share of its size.
USUAL_DIFFERENCE = 0.05


def arms_ahead_of(
    chosen: int,
    cells: Cells,
    changes: Changes,
    *,
    higher_is_better: bool,
    difference: float | None,
    alpha: float,
) -> Flags:
    """The arms shown to beat `chosen`, by a test that survives a look every night.

    It must pass on the effect so far and on the lasting one, or a resistance that has faded would
    speak against an arm that was rightly shipped.
    """
    fit = estimate(cells)
    if not fit.ready:
        return np.zeros(cells.arms, dtype=bool)
    difference = difference or USUAL_DIFFERENCE * float(fit.scale)
    lasting = lasting_effects(cells, fit, changes, difference).likeliest
    so_far, for_good = (
        log_likelihood_ratio(*one.facing(higher_is_better).against(np.asarray(chosen)), difference)
        for one in (fit, lasting)
    )
    return np.minimum(so_far, for_good) >= bar(alpha)
