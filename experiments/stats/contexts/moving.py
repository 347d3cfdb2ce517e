"""Personalising a test that never ends, where what an attribute adds to an arm moves too."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from experiments.stats.aggregates.arrays import best, divide
from experiments.stats.aggregates.cells import FIELDS, Cells, Floats, Indices
from experiments.stats.aggregates.times import Times
from experiments.stats.always_on.falls import Lateness
from experiments.stats.always_on.memory import Memory
from experiments.stats.always_on.tracking import NEW_ARM_SD, Terms
from experiments.stats.decision.endless import look_at_now, served_weights
from experiments.stats.decision.guardrails import Guard
from experiments.stats.decision.plans import Plan
from experiments.stats.decision.reviews import Review, review_without_end
from experiments.stats.estimation.posteriors import Mixture, Posterior
from experiments.stats.methods.always_on import MovingLook

from .effects import ContextModel, Effects
from .findings import Findings, fit_contexts
from .guardrails import by_row
from .pooling import pool_contexts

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


class Recent(NamedTuple):
    """`personalise`'s arguments. `early` is the cells themselves, if no window is open."""

    early: Cells
    contexts: Indices
    ordered: Collection[int]
    times: Times
    guards: Sequence[Guard]
    active: ArrayLike | None
    lateness: Lateness


def review_recent(
    plan: Plan, cells: Cells, days: float, rng: np.random.Generator, draws: int, given: Recent
) -> tuple[Review, Findings, Floats]:
    """The review of one arm for everyone, the findings as they stand now, and the weights.

    The first two are of the arms in the review's memory, and the last of all arms.
    """
    memory = Memory.of(given.early.count.sum(1), given.active, len(cells.count))
    early, closed = memory.cells(given.early, -3), memory.cells(cells, -3)
    pooled = pool_contexts(early, given.contexts)
    # Pooling changes the counts, so the closed share of each row is carried over.
    closed_share = divide(closed.count.sum((1, 2)), early.count.sum((1, 2))[: len(closed.count)])
    ripe = pooled[: len(closed_share)]
    ripe = replace(ripe, **{name: getattr(ripe, name) * closed_share[:, None] for name in FIELDS})
    active, times = memory.active[memory.columns], memory.times(given.times)
    look = look_at_now(plan, ripe, pooled, days, times, active, rng, draws, given.lateness)
    look = replace(look, memory=memory)
    overall = review_without_end(plan, look, list(map(by_row, given.guards)))
    assert isinstance(overall.look, MovingLook)
    look = overall.look
    findings = fit_contexts(look, early, early, given.contexts, given.ordered, rng, draws)
    static = findings.model
    model = MovingModel(
        static.blocks, static.prior_sd, look=look, cells=early, share=findings.share
    )
    belief = model.by_context
    raw = look.earned(belief, model.averaged.reach(findings.stake))
    cleared = overall.cleared[:, memory.columns]
    weights = served_weights(raw, look, best(belief.mean, look.active), cleared)
    return overall, replace(findings, model=model), weights
