"""What each option of each factor does, and which factors interact, in figures and in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.parts import Parts, is_curve, option_label
from experiments.stats.decision.reviews import Review
from experiments.stats.estimation.lifts import CLEARLY_POSITIVE
from experiments.stats.estimation.posteriors import Posterior
from experiments.stats.results import (
    Combination,
    FactorResult,
    Interaction,
    OptionResult,
    Results,
)

from .factor_sentences import describe_factor, describe_interaction

# The standard deviations by which an option's effect must differ between two of another factor's.
CLEAR_INTERACTION = 3


def with_factors(results: Results, review: Review, names: Sequence[str]) -> Results:
    """The results of one run, with what they say of the factors that have these names."""
    parts = review.plan.shared_parts
    if parts is None or not review.look.fit.ready:
        return results
    effects = _Effects(review, parts, names, results)
    pairs = combinations(range(len(names)), 2)
    return replace(
        results,
        factors=tuple(map(effects.of_factor, range(len(names)))),
        interactions=tuple(filter(None, (effects.interaction(*pair) for pair in pairs))),
        best_combination=effects.best(),
    )


@dataclass(frozen=True)
class _Effects:
    """Figures are in the metric's own direction."""

    review: Review
    parts: Parts
    names: Sequence[str]
    results: Results

    def of_factor(self, factor: int) -> FactorResult:
        """Each option against the control's, on average over the other factors' options."""
        members, arms = self.parts.members(factor), self.results.arms
        belief = self._averaged(normalise(members))
        lifts, level = belief.mean - belief.mean[0], self._if_positive(belief.mean[0])
        lows, highs = belief.interval()
        rows = []
        for code, option in enumerate(self.parts.options[factor]):
            own = [arms[index] for index in np.flatnonzero(members[code])]
            row = OptionResult(
                option=option,
                units=sum(arm.units for arm in own),
                total=sum(arm.total for arm in own),
                chance_best=min(sum(arm.chance_best for arm in own), 1),
                weight=sum(arm.weight for arm in own),
                retired=all(arm.retired for arm in own),
            )
            if code:
                lift, low, high = (float(values[code]) for values in (lifts, lows, highs))
                row = replace(row, lift=lift, lift_interval=(low, high))
                if level:
                    relative = (low / level, high / level)
                    row = replace(row, relative_lift=lift / level, relative_lift_interval=relative)
            rows.append(row)
        curve = is_curve(self.parts.options[factor])
        found = FactorResult(name=self.names[factor], is_curve=curve, options=tuple(rows))
        return describe_factor(found, self.review.plan.practical_difference)

    def interaction(self, first: int, second: int) -> Interaction | None:
        """The clearest case of one option's edge over another depending on the second factor."""
        ours, theirs = self.parts.members(first), self.parts.members(second)
        averaging = normalise(ours[:, None] & theirs).reshape(-1, self.parts.arms)
        belief = self._averaged(averaging)
        base, option = (values[:, None] for values in np.triu_indices(len(ours), 1))
        one, other = np.triu_indices(len(theirs), 1)
        corners = np.stack(
            [row * len(theirs) + column for column in (one, other) for row in (option, base)], -1
        ).reshape(-1, 4)
        signs = np.array([1, -1, -1, 1])
        size = abs(belief.mean[corners] @ signs)
        variance = belief.covariance[corners[:, :, None], corners[:, None]] @ signs @ signs
        z = divide(size, np.sqrt(np.maximum(variance, 0)))
        z *= (size >= self.review.plan.practical_difference) & averaging.sum(-1)[corners].all(-1)
        if z.max() < CLEAR_INTERACTION:
            return None
        # A case against the control's option is the easiest to read.
        against_control = (z >= CLEAR_INTERACTION) & (corners[:, 1] < len(theirs))
        chosen = corners[(z * against_control if against_control.any() else z).argmax()]
        rows, columns = np.divmod(chosen, len(theirs))
        lifts = belief.mean[chosen[::2]] - belief.mean[chosen[1::2]]
        levels = [self._if_positive(level) for level in belief.mean[chosen[1::2]]]
        relative = divide(lifts, levels)
        found = Interaction(
            factor=self.names[first],
            option=self.parts.options[first][rows[0]],
            against=self.parts.options[first][rows[1]],
            depends_on=self.names[second],
            settings=tuple(self.parts.options[second][column] for column in columns[::2]),
            lifts=tuple(lifts.tolist()),
            relative_lifts=tuple(relative.tolist()) if all(levels) else None,
        )
        return replace(found, text=describe_interaction(found))

    def best(self) -> Combination:
        """The treatment that the verdict names or, without one, the arm most likely best."""
        arms = self.results.arms
        named = [arm for arm in arms[1:] if arm.key == self.results.verdict.arm]
        arm = max(named or arms, key=lambda arm: arm.chance_best)
        codes = self.parts.codes[arms.index(arm)]
        options = tuple(self.parts.options[factor][code] for factor, code in enumerate(codes))
        settings = zip(self.names, map(option_label, options), strict=True)
        return Combination(
            arm=arm.key,
            options=dict(zip(self.names, options, strict=True)),
            chance_best=arm.chance_best,
            text="; ".join(f"{name}: {label}" for name, label in settings),
        )

    @cached_property
    def _means(self) -> Floats:
        """Each arm's lasting level."""
        look = self.review.look
        effects = look.lasting.belief.mean * (1 if look.plan.higher_is_better else -1)
        return look.fit.level + effects - np.average(effects, weights=look.fit.count)

    def _averaged(self, averaging: Floats) -> Posterior:
        """The belief about these averages of arms, with the spread between its parts taken in."""
        belief = self.review.look.lasting.belief
        apart = belief.parts.mean - belief.mean
        covariance = np.tensordot(belief.chances, belief.parts.covariance, 1)
        covariance += apart.T * belief.chances @ apart
        return Posterior(averaging @ self._means, averaging @ covariance @ averaging.T)

    def _if_positive(self, level: float) -> float:
        """The level if it is clearly above zero, so that a lift can be a share of it; else zero."""
        fit = self.review.look.fit
        error = np.sqrt(fit.pooled_variance / fit.count.mean())
        return float(level) if level > CLEARLY_POSITIVE * error else 0.0
