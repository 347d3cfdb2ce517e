"""Personalising a test that never ends, where what an attribute adds to an arm moves too."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.cells import FIELDS, Cells, Flags, Floats
from experiments.stats.always_on.tracking import NEW_ARM_SD, Terms
from experiments.stats.decision.endless import served_weights
from experiments.stats.estimation.posteriors import Mixture, Posterior
from experiments.stats.methods.always_on import MovingLook

from .effects import ContextModel, Effects
from .findings import Findings

ATTRIBUTE_SD = 0.2  # of what a value adds to an arm, if the attribute matters
# An attribute that has not mattered so far may yet begin to.
LEAST_CHANCE = 0.03
MOST_COEFFICIENTS = 160  # which bounds an update's time


@dataclass(frozen=True, kw_only=True)
class MovingModel(ContextModel):
    """Which attributes matter is judged on all the rows. Their effects are as they stand now."""

    look: MovingLook
    cells: Cells  # (rows, contexts, arms)
    share: Floats

    @cached_property
    def terms(self) -> Terms:
        """The likeliest attributes' and pairs' terms, and of those the ones with most traffic."""
        found = self.influences(self.blocks.contexts.shape[1], self.look.plan.alpha)
        blocks = [
            (self.blocks.known_terms(one.attributes), max(one.chance, LEAST_CHANCE))
            for one in found
            if one.attributes in self.blocks.terms
        ]
        values = np.hstack([np.ones((len(self.share), 1)), *(terms for terms, _ in blocks)])
        chances = np.concatenate([[1], *([chance] * terms.shape[1] for terms, chance in blocks)])
        worth = chances * (self.share @ values**2)
        most = max(MOST_COEFFICIENTS // self.cells.arms, 2)
        kept = np.append(0, 1 + np.argsort(-worth[1:], kind="stable"))[:most]
        prior_sd = np.where(kept == 0, NEW_ARM_SD, ATTRIBUTE_SD * np.sqrt(chances[kept]))
        return Terms(values[:, kept], prior_sd, chances[kept], self.blocks.levels.relative)

    @cached_property
    def coefficients(self) -> Mixture:
        by_context = {name: getattr(self.cells, name).swapaxes(0, 1) for name in FIELDS}
        return self.look.track(replace(self.cells, **by_context), self.terms)

    @cached_property
    def averaged(self) -> Effects:
        belief, unit = self.coefficients, float(self.look.scale.unit) or 1.0
        apart = belief.parts.mean - belief.mean
        covariance = belief.parts.covariance + apart[:, :, None] * apart[:, None, :]
        covariance = np.tensordot(belief.chances, covariance, 1)
        return self._as_effects(unit * belief.mean, unit**2 * covariance)

    @cached_property
    def by_context(self) -> Mixture:
        parts = self.coefficients.parts
        each = [one.by_context for one in map(self._as_effects, parts.mean, parts.covariance)]
        means, covariances = zip(*((one.mean, one.covariance) for one in each), strict=True)
        chances = self.coefficients.chances[:, None] * np.ones(len(self.share))
        return Mixture(chances, Posterior(np.array(means), np.array(covariances)))

    def _as_effects(self, mean: Floats, covariance: Floats) -> Effects:
        shape = -1, self.cells.arms
        coefficients = mean.reshape(shape)
        return Effects(self.terms.values, coefficients, covariance.reshape(coefficients.shape * 2))


def as_it_stands(findings: Findings, look: MovingLook, cleared: Flags) -> tuple[Findings, Floats]:
    """The findings with today's effects, and each context's weights."""
    static = findings.model
    model = MovingModel(
        static.blocks, static.prior_sd, look=look, cells=findings.cells, share=findings.share
    )
    belief = model.by_context
    raw = look.earned(belief, model.averaged.reach(findings.stake))
    leader = np.where(look.active, belief.mean, -np.inf).argmax(-1)
    return replace(findings, model=model), served_weights(raw, look, leader, cleared)
