"""Each arm's lasting effect, with the ways in which it may have changed integrated out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal
from experiments.stats.aggregates.cells import Cells, Flags, Floats, Indices
from experiments.stats.aggregates.parts import Parts

from .arm_by_arm import integrate_arm_by_arm, is_quicker
from .blocks import Model, Size, chances_from, constant_block
from .changes import SHARED, Changes
from .estimates import Estimate, estimate
from .posteriors import (
    Mixture,
    Posterior,
    log_marginal_likelihood,
    posterior,
    unrelated_prior,
    wide_prior,
)
from .shared_priors import shared_prior

# A starved arm's own variance rises with its luck, which would then count for less. Summed over
# an option's many arms, that would make the option look worse than it is.
BORROWED_OUTCOMES = 50


@dataclass(frozen=True)
class Lasting:
    """An estimate for each combination of the blocks' sizes. The first has them all off."""

    fits: Estimate  # its information and score have a first axis of combinations
    log_weight: Floats  # (combinations, ...), before the prior on the lasting effects
    sizes: dict[str, Indices]  # by block: the index of its size in each combination
    prior_sd: Floats
    prior: Floats  # (..., arms, arms): the precision of the lasting effects' differences
    is_short: Flags
    model: Model

    @cached_property
    def belief(self) -> Mixture:
        """What steers traffic, and gives chances and expected losses."""
        return Mixture(chances_from(self._log_chances), self._posteriors)

    @cached_property
    def likeliest(self) -> Estimate:
        """The estimate that allows for the changes that the data have shown, and no others."""
        return self._choose(self._log_chances.argmax(0))

    @cached_property
    def cautious(self) -> Estimate:
        """The estimate with no block off. Proofs and intervals rest on it.

        A novelty can be large enough to fake a winner and still too small to see, so it is not
        enough that none has shown. A short test promises nothing beyond its end, and is spared.
        """
        all_on = np.all([index > 0 for index in self.sizes.values()], axis=0)
        allowed = np.reshape(all_on, (-1, *[1] * self.prior_sd.ndim)) | self.is_short
        return self._choose(np.where(allowed, self._log_chances, -np.inf).argmax(0))

    def has(self, change: str) -> Flags:
        """The combinations in which this kind of change is on, by arm or shared."""
        on = [index > 0 for name, index in self.sizes.items() if name in (change, SHARED[change])]
        return np.any([np.zeros(len(self.log_weight), dtype=bool), *on], axis=0)

    def added_by(self, change: str, terms: Floats) -> Posterior:
        """What one kind of change adds to one run's effects at these terms, in the metric's
        direction."""
        combination = int(np.where(self.has(change), self._log_chances, -np.inf).argmax())
        sizes = [int(index[combination]) for index in self.sizes.values()]
        rows = [
            terms if name in (change, SHARED[change]) else np.zeros((1, 1, block.terms.shape[-1]))
            for name, block in zip(["own", *self.sizes], self.model.blocks, strict=True)
        ]
        return self.model.effects([0, *sizes], rows)

    def facing(self, higher_is_better: bool) -> "Lasting":
        """The same with its sign turned, where less is better."""
        return self if higher_is_better else replace(self, fits=self.fits.facing(False))

    @cached_property
    def _posteriors(self) -> Posterior:
        return posterior(self.fits, self.prior_sd, self.prior)

    @cached_property
    def _log_chances(self) -> Floats:
        return self.log_weight + log_marginal_likelihood(self.fits, self._posteriors)

    def _choose(self, combination: Indices) -> Estimate:
        index = np.asarray(combination)[None, ..., None]
        return replace(
            self.fits,
            information=np.take_along_axis(self.fits.information, index[..., None], 0)[0],
            score=np.take_along_axis(self.fits.score, index, 0)[0],
        )


def lasting_effects(
    cells: Cells,
    fit: Estimate,
    changes: Changes | None,
    practical_difference: float = 0.0,
    parts: Parts | None = None,
) -> Lasting:
    """`fit` is the cells' own, in the metric's direction. Without `changes`, effects are steady.

    With `parts`, the belief lets arms learn from each other. The estimates, on which proofs rest,
    still take each arm's lasting effect from its own units.
    """
    prior_sd = wide_prior(fit, practical_difference)
    unit = size_of_changes(fit, practical_difference)
    if parts is None:
        prior, shared = unrelated_prior(fit.arms, prior_sd), None
    else:
        fit = estimate(cells, fit.pooled_variance, BORROWED_OUTCOMES)
        prior = shared_prior(parts, fit, np.where(unit > 0, unit, prior_sd))
        shared = parts.changing
    blocks = changes.blocks(cells.count.shape[-2], unit, shared) if changes else {}
    model = Model(cells, fit, [constant_block([Size(prior_sd, 1)]), *blocks.values()])
    if changes is None or not blocks:
        fits = replace(fit, information=fit.information[None], score=fit.score[None])
        log_weight = np.zeros((1, *prior_sd.shape))
        return Lasting(fits, log_weight, {}, prior_sd, prior, np.asarray(True), model)
    found = integrate_arm_by_arm(model) if is_quicker(model) else model.integrate_out(keep=1)
    # Only differences between arms are known. Rounding must not seem to add their common level.
    between = found.information * (1 - np.eye(fit.arms))
    fits = replace(fit, information=add_diagonal(between, -between.sum(-1)), score=found.score)
    sizes = dict(zip(blocks, found.sizes.T, strict=True))
    return Lasting(fits, found.log_weight, sizes, prior_sd, prior, changes.is_short, model)


def size_of_changes(fit: Estimate, practical_difference: float) -> Floats:
    """The metric's size or, if less, its spread; but enough to hold a change that counts."""
    sd = np.sqrt(fit.pooled_variance)
    return np.minimum(np.maximum(np.minimum(fit.scale, sd), 2 * practical_difference), 10 * sd)
