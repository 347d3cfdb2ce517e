"""What the rows' own levels add, when contexts rise and fall together from day to day.

Comparing arms only within a period and context is safe under any drift, but learns nothing when a
context moves from one arm to another. If phones then rise while desktops do not, that says
something. As with `linked_posterior`, this steers traffic only: no claim or figure rests on it.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from experiments.stats.aggregates.arrays import add_diagonal, divide, only
from experiments.stats.aggregates.cells import Cells, Floats, Indices
from experiments.stats.aggregates.times import INSTANT, Times
from experiments.stats.estimation.blocks import Size, integrate_blocks
from experiments.stats.estimation.levels import DAILY_STEPS, STEP_WEIGHTS

from .context_blocks import OWN, ContextBlocks, Name

# Periods are merged into at most this many stretches of whole days.
MOST_STRETCHES = 60
# Trust falls with this power of how far an attribute's values move apart, beyond chance.
DISTRUST = 4


class LinkedBlocks:
    """The same blocks, with each context's level held fixed but for a walk that all share.

    `cells` must be closed windows, as an open one's level is still rising.
    """

    def __init__(self, within: ContextBlocks, cells: Cells, times: Times, prior_sd: float) -> None:
        self._within = within
        seen, periods = within.seen, len(cells.count)
        stretch, days = _stretches(times.start[:periods] + times.length[:periods] / 2)
        merge = only(stretch, len(days)).T * 1.0
        precision = divide(1, within.levels.variance[seen])
        weights = (cells.count[:, seen] * precision).swapaxes(0, 1)
        outcomes = within.sign * np.vecdot(cells.total[:, seen], precision).T

        # Each row's mean, and the mean of what each coefficient adds there, less its context's.
        whole_weight = weights.sum(-1) @ merge.T
        mean = _centred((outcomes @ merge.T)[..., None], whole_weight)[..., 0]
        relative = within.levels.relative[seen]
        weight = whole_weight * _trust(mean, whole_weight, relative, within.contexts[seen])
        terms = within.in_time[..., :periods].transpose(2, 0, 1).copy()
        width = terms[0].size
        self._at_fixed_levels = within.reduced.copy()
        self._on_days = np.empty((*weight.shape, width))
        for batch in within.batches:
            sums = merge @ (terms * weights[batch, :, None]).reshape(-1, periods, width)
            design = _centred(sums, whole_weight[batch])
            weighted = design * weight[batch, :, None]
            score = np.vecmat(mean[batch], weighted)
            self._at_fixed_levels.add(batch, weighted.mT @ design, score)
            self._on_days[batch] = weighted * relative[batch, None, None]
        self._scores: dict[Name, Floats] = {}

        self._shared_with_days: dict[Name, Floats] = {}
        by_day = weight * relative[:, None]
        information = -(by_day.T @ divide(by_day, weight.sum(-1, keepdims=True)))
        information = add_diagonal(information, relative @ by_day)
        self._day_score = (by_day * mean).sum(0)
        self._day_covariance = self._fit_walk(information, days, prior_sd)

    def sizes(self, name: Name) -> Sequence[Size]:
        return self._within.sizes(name)

    def candidates(self, on: Iterable[Name]) -> list[Name]:
        return self._within.candidates(on)

    def score(self, name: Name) -> Floats:
        if name not in self._scores:
            by_days = self._with_days(name) @ (self._day_covariance @ self._day_score)
            self._scores[name] = self._at_fixed_levels.score(name) - by_days
        return self._scores[name]

    def information(self, first: Name, second: Name) -> Floats:
        by_days = self._with_days(first) @ self._day_covariance @ self._with_days(second).T
        return self._at_fixed_levels.information(first, second) - by_days

    def _with_days(self, name: Name) -> Floats:
        """The information that a block's coefficients share with the days' levels."""
        if name not in self._shared_with_days:
            on_days = self._on_days[..., self._within.places[name.time]]
            shared = self._within.in_context(name).T @ on_days.swapaxes(0, 1)
            self._shared_with_days[name] = shared.reshape(len(shared), -1).T
        return self._shared_with_days[name]

    def _fit_walk(self, information: Floats, days: Floats, prior_sd: float) -> Floats:
        """The covariance of the days' levels, for the size of step that explains them best."""
        walk = np.tril(np.ones(information.shape)) * np.sqrt(np.diff(days, prepend=days[0] - 1))
        information, shared = walk.T @ information @ walk, self._with_days(OWN) @ walk
        own = self._at_fixed_levels.information(OWN, OWN)
        score = self._at_fixed_levels.score(OWN)
        steps = list(map(Size, DAILY_STEPS * prior_sd, STEP_WEIGHTS))
        found = integrate_blocks(
            np.block([[own, shared], [shared.T, information]]),
            np.append(score, self._day_score @ walk),
            [(len(own), [Size(prior_sd, 1)]), (len(days), steps)],
        )
        walk_sd = float(steps[found.log_weight.argmax()].sd)
        inverse = np.linalg.inv(walk_sd**2 * information + np.eye(len(days)))
        return walk_sd**2 * walk @ inverse @ walk.T


def _stretches(middles: Floats) -> tuple[Indices, Floats]:
    """Each period's stretch, and the day on which each stretch begins."""
    day = np.floor(middles + INSTANT)
    length = np.ceil((np.ptp(day) + 1) / MOST_STRETCHES)
    starts, stretch = np.unique(day // length, return_inverse=True)
    return stretch, starts * length


def _centred(sums: Floats, weight: Floats) -> Floats:
    """Weighted sums by context and stretch, as means less each context's mean."""
    overall = divide(sums.sum(1, keepdims=True), weight.sum(1)[:, None, None])
    return divide(sums, weight[..., None]) - overall


def _trust(mean: Floats, weight: Floats, relative: Floats, contexts: Indices) -> float:
    """1 if the values of every attribute keep in step, and near 0 if any move apart."""
    by_day = weight * relative[:, None]
    apart = mean - relative[:, None] * divide((by_day * mean).sum(0), relative @ by_day)
    # A slow drift shows best over longer stretches.
    stretches = weight.shape[1]
    merges = [only(np.arange(stretches) // n, -(-stretches // n)) for n in (1, 4, 12)]
    worst = 1.0
    for codes in contexts.T:
        has_value = np.unique(codes)[:, None] == codes
        sums, weights = has_value @ (weight * apart), has_value @ weight
        for merge in merges:
            known = weights @ merge
            freedom = np.count_nonzero(known) - known.any(0).sum() - known.any(1).sum() + 1
            if freedom > 0:
                misfit = divide((sums @ merge) ** 2, known).sum()
                worst = max(worst, misfit / (freedom + 2 * np.sqrt(2 * freedom)))
    return float(worst**-DISTRUST)
