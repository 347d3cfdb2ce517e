"""Metrics that an arm must not harm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from experiments.stats.aggregates.cells import Cells, Flags
from experiments.stats.estimation.estimates import estimate
from experiments.stats.estimation.evidence import bar, log_likelihood_ratio
from experiments.stats.parameters import MAGNITUDES, check_number


@dataclass(frozen=True)
class Guard:
    """A guardrail's closed windows, and the harm, in its own units, that is too much."""

    cells: Cells
    tolerance: float
    higher_is_better: bool = True

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, above=0)


def judge(guards: Sequence[Guard], shape: tuple[int, ...], alpha: float) -> tuple[Flags, Flags]:
    """The arms shown to do harm, and those for which it is ruled out: (..., guards, arms)."""
    *runs, arms = shape
    harmed, cleared = np.zeros((2, *runs, len(guards), arms), dtype=bool)
    needed = bar(alpha, len(guards) * (arms - 1))
    for index, guard in enumerate(guards):
        if guard.cells.arms != arms:
            raise ValueError(f"A guardrail has {guard.cells.arms} arms, but the metric {arms}.")
        tolerance = float(np.clip(guard.tolerance, *MAGNITUDES))
        fit = estimate(guard.cells)
        ready = fit.ready
        if not ready.all():
            # An event that has hardly happened has no variance to go by, yet must be able to
            # clear. Assume the variance that the harm itself would bring, and no less than
            # takes some 300 units an arm.
            assumed = max(tolerance * (1 - tolerance), 25 * tolerance**2)
            fit = estimate(guard.cells, np.where(ready, 0, assumed))
        gain, precision = fit.facing(guard.higher_is_better).against(fit.control)
        harm = log_likelihood_ratio(-gain, precision, tolerance)
        harmed[..., index, :] = (harm >= needed) & ready[..., None]
        cleared[..., index, :] = (
            log_likelihood_ratio(gain + tolerance, precision, tolerance) >= needed
        )
    cleared[..., 0] = True
    return harmed, cleared
