"""A made-up truth for arms that are combinations of options."""

import numpy as np

from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.parts import Parts, is_curve

PEAK = 2 / 3  # of the way from the control's value to the far end of its range


def option_gains(parts: Parts) -> Floats:
    """Each arm's gain, if every factor's best option adds 1 to the control's and none interact.

    Listed options rise evenly to the last. A number rises to a peak, and falls beyond it.
    """
    gains = np.zeros(parts.arms)
    for options, codes in zip(parts.options, parts.codes.T, strict=True):
        by_option = np.linspace(0, 1, len(options))
        if is_curve(options):
            rank = np.argsort(np.argsort(options))
            steps = rank - rank[0]
            peak = round(PEAK * steps[abs(steps).argmax()])
            by_option = np.maximum(1 - (steps / peak - 1) ** 2, -1)
        gains += by_option[codes]
    return gains
