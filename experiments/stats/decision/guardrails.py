"""Metrics that an arm must not harm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from experiments.stats.aggregates.cells import Cells, Flags
from experiments.stats.aggregates.times import Times
from experiments.stats.estimation.changes import Changes
from experiments.stats.estimation.estimates import estimate
from experiments.stats.estimation.evidence import bar, log_likelihood_ratio
from experiments.stats.estimation.lasting import lasting_effects
from experiments.stats.parameters import MAGNITUDES, check_number


@dataclass(frozen=True)
class Guard:
    """A guardrail's closed windows, and the harm, in its own units, that is too much."""

    cells: Cells
    tolerance: float
    higher_is_better: bool = True
    times: Times | None = None  # of its periods, where they are not the main metric's

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, above=0)


def judge(
    guards: Sequence[Guard], changes: Changes, shape: tuple[int, ...], alpha: float
) -> tuple[Flags, Flags]:
    """The arms shown to do harm, and those for which it is ruled out: (..., guards, arms).

    Harm so far is enough to show it. To rule it out, the lasting effect must be harmless too, or
    a novelty could hide it.
    """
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
        own_changes = replace(changes, times=guard.times or changes.times)
        lasting = lasting_effects(guard.cells, fit, own_changes, tolerance).cautious
        so_far, for_good = (
            log_likelihood_ratio(gain + tolerance, precision, tolerance)
            for gain, precision in (
                one.facing(guard.higher_is_better).against(fit.control) for one in (fit, lasting)
            )
        )
        cleared[..., index, :] = np.minimum(so_far, for_good) >= needed
    cleared[..., 0] = True
    return harmed, cleared
