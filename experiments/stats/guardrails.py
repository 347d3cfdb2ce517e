"""Metrics that an arm must not harm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .cells import Cells, Flags
from .estimates import estimate
from .evidence import bar, log_likelihood_ratio


@dataclass(frozen=True)
class Guard:
    """A guardrail's closed windows, and the harm, in its own units, that is too much."""

    cells: Cells
    tolerance: float
    higher_is_better: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < math.inf:
            raise ValueError(f"tolerance must be a number above 0, not {self.tolerance!r}.")


def judge(guards: Sequence[Guard], shape: tuple[int, ...], alpha: float) -> tuple[Flags, Flags]:
    """The arms shown to do harm, and those for which it is ruled out: (..., guards, arms)."""
    *runs, arms = shape
    harmed, cleared = np.zeros((2, *runs, len(guards), arms), dtype=bool)
    needed = bar(alpha, len(guards) * (arms - 1))
    for index, guard in enumerate(guards):
        if guard.cells.arms != arms:
            raise ValueError(f"A guardrail has {guard.cells.arms} arms, but the metric {arms}.")
        tolerance = guard.tolerance
        fit = estimate(guard.cells)
        ready = fit.ready
        if not ready.all():
            # An event that has hardly happened has no variance to go by, yet must be able to
            # clear. Assume the variance that the harm itself would bring, and no less than
            # takes some 300 units an arm.
            assumed = max(tolerance * (1 - tolerance), 25 * tolerance**2)
            fit = estimate(guard.cells, np.where(ready, 0, assumed))
        gain, precision = fit.facing(guard.higher_is_better).against(fit.control)
        safety = log_likelihood_ratio(gain + tolerance / 2, precision, tolerance)
        harmed[..., index, :] = (safety <= -needed) & ready[..., None]
        cleared[..., index, :] = safety >= needed
    cleared[..., 0] = True
    return harmed, cleared
