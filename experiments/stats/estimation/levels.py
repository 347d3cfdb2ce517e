"""What the periods' overall levels add, when the level is steady enough to link them.

Comparing arms only within periods is safe under any drift, but it wastes the leader's traffic once
the others are starved. If the level holds still, a period's mean says something about the arms
that it served. This steers traffic only: no verdict or shown figure rests on it.
"""

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Cells, Floats

from .estimates import Estimate
from .posteriors import Posterior

# The level is a random walk. These are its possible daily steps, as shares of the prior's width,
# from none to so large that periods are unlinked, with their prior weights.
DAILY_STEPS = np.array([0, 0.03, 0.12, 0.5, 4])
STEP_WEIGHTS = np.array([2, 1, 1, 1, 1])
# Weights move fastest at the start, so periods are merged into blocks of growing length.
BLOCKS = 12


def linked_posterior(
    fit: Estimate, cells: Cells, sign: float, days: Floats, prior_sd: Floats, prior: Floats
) -> Posterior:
    """The posterior averaged over step sizes, each weighted by how well it explains the levels.

    `cells` must be closed windows, as an open one's level is still rising. `prior` is the
    precision of the arms' differences.
    """
    arms = fit.arms
    surprises, spreads = _surprises(fit, cells, sign, days, prior_sd)
    gram = surprises.mT @ surprises
    # The arms' common level is not identified, so work with differences from the control.
    within = (fit.information + prior)[..., 1:, 1:]
    precision = within + gram[..., 1:arms, 1:arms]
    score = fit.score[..., 1:] + gram[..., 1:arms, arms]
    covariance = np.linalg.inv(precision)
    mean = np.matvec(covariance, score)

    misfit = (
        gram[..., arms, arms] - np.vecdot(mean, score) + np.linalg.slogdet(precision)[1] + spreads
    )
    weight = np.exp((misfit.min(0) - misfit) / 2) * _by_step(STEP_WEIGHTS, days)
    weight /= weight.sum(0)
    blended = Posterior(np.zeros(fit.score.shape), np.zeros(fit.information.shape))
    blended.mean[..., 1:] = (weight[..., None] * mean).sum(0)
    apart = mean - blended.mean[..., 1:]
    covariance += apart[..., None] * apart[..., None, :]
    blended.covariance[..., 1:, 1:] = (weight[..., None, None] * covariance).sum(0)
    return blended


def _by_step(values: np.ndarray, runs: Floats) -> np.ndarray:
    return values.reshape(-1, *[1] * runs.ndim)


def _surprises(
    fit: Estimate, cells: Cells, sign: float, days: Floats, prior_sd: Floats
) -> tuple[Floats, Floats]:
    """A Kalman filter's standardised errors in predicting each block's arm shares and mean.

    They are shaped (steps, ..., blocks, arms + 1), and come with their summed log variances.
    """
    periods = cells.count.shape[-2]
    ends = np.unique(np.rint(np.geomspace(1, max(periods, 1), BLOCKS)))
    merge = (np.searchsorted(ends, np.arange(periods) + 1) == np.arange(len(ends))[:, None]) * 1.0
    count = merge @ cells.count
    units = count.sum(-1)
    total = sign * np.matvec(merge, np.einsum("...tk->...t", cells.total))
    seen = divide(np.concatenate([count, total[..., None]], -1), units[..., None])
    noise = divide(np.matvec(count, fit.variance), units**2)
    # Units are the clock, since periods differ in length.
    clock = divide(units.cumsum(-1) - units / 2, units.sum(-1, keepdims=True)) * days[..., None]
    elapsed = np.diff(clock, prepend=0)

    daily = (_by_step(DAILY_STEPS, days) * prior_sd) ** 2
    state = np.zeros((*daily.shape, seen.shape[-1]))
    surprises = np.zeros((*daily.shape, *seen.shape[-2:]))
    doubt, spreads = np.zeros((2, *daily.shape))
    started = np.zeros(days.shape, dtype=bool)
    for block in range(len(ends)):
        usable = noise[..., block] > 0
        doubt += daily * elapsed[..., block]
        spread = np.where(usable & started, doubt + noise[..., block], 1)
        error = seen[..., block, :] - state
        surprises[..., block, :] = error * ((usable & started) / np.sqrt(spread))[..., None]
        spreads += np.log(spread)
        gain = np.where(started, doubt / spread, 1) * usable
        state += gain[..., None] * error
        doubt = np.where(usable, gain * noise[..., block], doubt)
        started |= usable
    return surprises, spreads
