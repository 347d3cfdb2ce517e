"""Each arm's effect now, in every context, from the filters run over the cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.cells import Cells, Floats
from experiments.stats.aggregates.times import Times
from experiments.stats.estimation.posteriors import Mixture, Posterior

from .filters import Filters
from .stretches import Scale, Stretch, sum_stretches

NEW_ARM_SD = 0.3  # about the worth of the arms so far
# An arm whose outcomes come sooner looks better while windows are open. So each has further
# effects, which count as far as a row's outcomes would still be to come at each of a few delays.
HASTE_SD = 0.5
LONGEST_DELAY = 0.35  # on average, as a share of the window
DELAYS = np.array([1, 0.3])  # as shares of the longest
LEAST_RIPE = 0.02


@dataclass(frozen=True)
class Terms:
    """An arm's effect in a context is the sum of these, each times a coefficient of its own."""

    values: Floats  # (contexts, terms). The first term is 1 for all.
    prior_sd: Floats  # (terms)
    pace: Floats  # (terms): how fast each changes, as a share of the first one's variance
    levels: Floats  # (contexts), as multiples of the overall level


EVERYONE = Terms(np.ones((1, 1)), np.array([NEW_ARM_SD]), np.ones(1), np.ones(1))


@dataclass(frozen=True)
class Tracker:
    cells: Cells  # (..., contexts, rows, arms), with open windows too
    open_share: Floats  # (..., rows), of each row's units
    levels: Floats  # (..., rows)
    times: Times
    scale: Scale
    doubt: Floats  # (..., rows, arms), added to an arm's own variance
    terms: Terms = EVERYONE
    delay_days: float | None = None

    @cached_property
    def coefficients(self) -> Mixture:
        """By term, then by arm, in multiples of the scale's unit. More is better."""
        arms, runs = self.cells.arms, self.levels.shape[:-1]
        prior_sd, pace = self.terms.prior_sd, self.terms.pace
        kept = len(prior_sd) * arms
        if self._has_haste:
            prior_sd = np.append(prior_sd, [HASTE_SD] * len(DELAYS))
            pace = np.append(pace, [0] * len(DELAYS))
        size = len(pace) * arms
        filters = Filters.starting(np.broadcast_to(prior_sd.repeat(arms), (*runs, size)))
        doubt = np.zeros((*runs, size))
        levels = self.levels[..., None, :] * self.terms.levels[:, None]
        has_begun, then = np.zeros((*runs, arms), dtype=bool), np.zeros(runs)
        for stretch in sum_stretches(self.cells, levels, self.scale):
            now = self._middles[..., stretch.rows].mean(-1)
            days = np.maximum(now - then, 1e-9)[..., None] * has_begun
            doubt[..., :arms] = self.doubt[..., stretch.rows, :].sum(-2)
            filters = filters.step(
                *self._by_term(stretch),
                (pace[:, None] * days[..., None, :]).reshape(*runs, size),
                doubt,
            )
            has_begun, then = has_begun | self.cells.count[..., stretch.rows, :].any((-3, -2)), now
        parts = Posterior(filters.mean[..., :kept], filters.covariance[..., :kept, :kept])
        return Mixture(filters.chances, parts)

    @cached_property
    def _middles(self) -> Floats:
        return self.times.start + self.times.length / 2

    @cached_property
    def _has_haste(self) -> bool:
        return bool(self.open_share.any())

    @cached_property
    def _unripeness(self) -> Floats:
        """(..., rows, delays): how far below its final log mean a row would be at each delay."""
        now = self.times.end.max(-1, keepdims=True)
        window = np.max((now - self.times.start) * (self.open_share > 0), -1, keepdims=True)
        longest = LONGEST_DELAY * window
        if self.delay_days is not None:
            longest = np.minimum(longest, self.delay_days)
        ages = (now - self._middles) / np.maximum(longest, 1e-9)
        ripe = -np.expm1(-ages[..., None] / DELAYS)
        return -np.log(np.maximum(ripe, LEAST_RIPE)) * self.open_share[..., None]

    def _by_term(self, stretch: Stretch) -> tuple[Floats, Floats]:
        *runs, contexts, arms = stretch.score.shape
        terms = np.broadcast_to(self.terms.values, (*runs, *self.terms.values.shape))
        if self._has_haste:
            haste = self._unripeness[..., stretch.rows, :].mean(-2, keepdims=True)
            terms = np.concatenate([terms, haste * np.ones((contexts, 1))], -1)
        count = terms.shape[-1]
        pairs = (terms[..., None] * terms[..., None, :]).reshape(*runs, contexts, -1)
        information = pairs.mT @ stretch.information.reshape(*runs, contexts, -1)
        information = information.reshape(*runs, count, count, arms, arms).swapaxes(-3, -2)
        size = count * arms
        return information.reshape(*runs, size, size), (terms.mT @ stretch.score).reshape(
            *runs, size
        )
