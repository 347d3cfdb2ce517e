"""Each arm against the control, as it is shown."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Cells, Floats
from experiments.stats.aggregates.parts import Parts
from experiments.stats.results import ArmComparison, Observed

from .changes import Changes
from .estimates import Estimate, estimate
from .lasting import Lasting, lasting_effects
from .posteriors import Posterior, posterior

# Prior standard deviations, as shares of the metric's scale or, if that is less, of its spread.
PRIOR_SCALES = (0.04, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 4.0)
# A relative lift needs the control's level to be this many standard errors above zero.
CLEARLY_POSITIVE = 3


def shown_lifts(lasting: Lasting, alpha: float = 0.05) -> tuple[Floats, Floats, Floats]:
    """Each arm's lasting lift over the control, and the ends of its interval.

    The leader is where it is partly by luck, so the lift is averaged over priors from narrow to
    wide, and over the blocks' sizes, each weighted by how well it explains the data. The interval
    is the wide prior's, with no block off.
    """
    fits = lasting.fits
    low, high = posterior(lasting.cautious, lasting.prior_sd).interval(alpha)
    precisions, axes = np.linalg.eigh(fits.information)
    score = np.vecmat(fits.score, axes)[..., None, :]
    scale = np.minimum(fits.scale, np.sqrt(fits.pooled_variance))
    prior = (scale[..., None] * PRIOR_SCALES)[..., None] ** 2
    ratio = 1 + prior * np.maximum(precisions, 0)[..., None, :]
    effect = score * prior / ratio
    fitness = lasting.log_weight[..., None] + (score * effect - np.log(ratio)).sum(-1) / 2
    weight = np.exp(fitness - fitness.max((0, -1), keepdims=True))
    mean = np.matvec(axes, np.vecmat(weight, effect)).sum(0) / weight.sum((0, -1))[..., None]
    return np.clip(mean - mean[..., :1], low, high), low, high


def compare(
    cells: Cells,
    arms: Sequence[Observed],
    *,
    practical_difference: float = 0.0,
    alpha: float = 0.05,
    plain: bool = False,
    widen: Floats | float = 1.0,
    changes: Changes | None = None,
    parts: Parts | None = None,
) -> tuple[ArmComparison, ...]:
    """One experiment's lifts, in the metric's own direction, with 1 - `alpha` intervals.

    `plain` gives the measured differences and their textbook intervals, `widen` times as wide,
    with no prior. With `changes` the lifts are the lasting ones, and otherwise those over all the
    periods. With `parts` they draw on related arms, while their intervals do not.
    """
    if cells.count.ndim != 2 or cells.arms != len(arms):
        raise ValueError(f"cells must be shaped (periods, {len(arms)}), not {cells.count.shape}.")
    steady = estimate(cells)
    lasting = lasting_effects(cells, steady, changes, practical_difference, parts)
    fit = lasting.likeliest
    if plain:
        lifts = fit.difference
        lows, highs = Posterior(lifts, fit.covariance).interval(alpha, widen)
    elif parts:
        lows, highs = posterior(lasting.cautious, lasting.prior_sd).interval(alpha)
        lifts = np.clip(lasting.belief.mean - lasting.belief.mean[0], lows, highs)
    else:
        lifts, lows, highs = shown_lifts(lasting, alpha)
    levels = _control_levels(cells, steady)
    level_variance = float(divide(fit.variance[0], fit.count[0]))
    precisions = lasting.cautious.against(fit.control)[1]
    rows = []
    for index, arm in enumerate(arms):
        figures = {field.name: getattr(arm, field.name) for field in fields(Observed)}
        if index and fit.comparable[index]:
            lift, low, high = (float(values[index]) for values in (lifts, lows, highs))
            difference = float(fit.difference[index])
            figures |= {"difference": difference, "lift": lift, "lift_interval": (low, high)}
            # A lift below the measured difference implies a control above its measured level.
            slope = min(1.0, level_variance * precisions[index])
            at, at_low, at_high = (
                float(levels[index] + slope * (difference - value)) for value in (lift, low, high)
            )
            if levels[index] > CLEARLY_POSITIVE * level_variance**0.5 and at_high > 0:
                figures["relative_lift"] = lift / at
                figures["relative_lift_interval"] = (low / at_low, high / at_high)
        rows.append(ArmComparison(**figures))
    return tuple(rows)


def _control_levels(cells: Cells, fit: Estimate) -> Floats:
    """The control's fitted level over each arm's periods, weighted as that arm's difference is."""
    precision = divide(1, fit.variance)
    weight = cells.count * precision
    period = weight.sum(-1)
    level = divide(cells.total @ precision - weight @ fit.difference, period)
    bearing = weight * (1 - divide(weight, period[:, None]))
    return divide(level @ bearing, bearing.sum(0)) + cells.offset
