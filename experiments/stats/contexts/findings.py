"""What the cells show about contexts. Each figure is worked out when it is first read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Cells, Floats, Indices
from experiments.stats.aggregates.times import INSTANT, WEEK, Times
from experiments.stats.methods.common.looks import Look

from .context_blocks import OWN, ContextBlocks
from .effects import ContextModel, Influence
from .gains import Gain, Prospects
from .links import LinkedBlocks
from .rules import Rule, find_rule

# A condition joins the rule if it gains this share of the practical difference, over all units.
LEAST_GAIN = 0.01
MOST_DRAWS = 600
# What earlier units count for, beside those of the latest week: a value once seen is not forgotten.
EARLIER_UNITS = 0.001


@dataclass(frozen=True)
class Findings:
    look: Look
    cells: Cells
    contexts: Indices
    ordered: Collection[int]
    share: Floats  # each context's, of the traffic
    model: ContextModel
    seed: int  # so that draws do not depend on the order in which figures are read
    draws: int
    # At the last look there is no more to wait for, so a rule may name these likely attributes.
    bet_on: set[int] | None = None

    @cached_property
    def influences(self) -> tuple[Influence, ...]:
        return self.model.influences(self.contexts.shape[1], self.look.plan.alpha)

    @cached_property
    def rule(self) -> Rule:
        return find_rule(
            self.model.averaged.mean * self.stake[:, None],
            self.contexts,
            sorted(self._named),
            self.ordered,
            self.look.active,
            LEAST_GAIN * self.look.plan.practical_difference,
        )

    @property
    def has_rule(self) -> bool:
        return bool(self._named) and len(self.rule.groups) > 1

    @cached_property
    def gain(self) -> Gain | None:
        return self.prospects.gain(self.rule) if self.has_rule else None

    @property
    def gains(self) -> bool:
        """Whether the rule is shown to beat the best single arm or, in the end, likely to."""
        if self.gain is None:
            return False
        return self.is_proved or (self.bet_on is not None and self.gain.lift > 0)

    @property
    def is_proved(self) -> bool:
        if self.gain is None or self.gain.interval[0] <= 0:
            return False
        return all(self._shown.issuperset(group.values) for group in self.rule.groups)

    @property
    def _named(self) -> set[int]:
        """The attributes that the rule may name. One that only differs so far cannot ship."""
        if self.bet_on is not None:
            return self._shown | self.bet_on
        so_far = {index for one in self.influences if one.differs for index in one.attributes}
        return self._shown or so_far

    @property
    def _shown(self) -> set[int]:
        return {index for one in self.influences if one.matters for index in one.attributes}

    def linked(self, closed: "Findings") -> "Findings":
        """The same with what the levels of closed windows add, searched from their sizes."""
        blocks, prior_sd = self.model.blocks, self.model.prior_sd
        if not closed.cells.count.any() or not self.look.fit.ready:
            return self
        linked = LinkedBlocks(blocks, closed.cells, self.look.changes.times, prior_sd)
        start = {OWN: prior_sd} | {
            name: float(blocks.sizes(name)[closed.model.likeliest.size_of(name)].sd)
            for name in blocks.candidates(closed.model.likeliest.spreads)
            if name in closed.model.likeliest.spreads
        }
        return replace(self, model=ContextModel(blocks, prior_sd, linked, start))

    @cached_property
    def prospects(self) -> Prospects:
        effects, plan = self.model.averaged, self.look.plan
        sign = 1 if plan.higher_is_better else -1
        drawn = effects.draw(np.random.default_rng(self.seed), self.draws)
        drawn *= self.stake[:, None, None]
        # An arm's level is its context's, less what the arms that were served added to that.
        effect = sign * effects.mean * self.model.blocks.levels.relative[:, None]
        count = self.cells.count.sum(0)
        rest = self.cells.total.sum((0, 2)) - np.vecdot(count, effect)
        base = divide(rest, count.sum(-1)) + self.cells.offset
        level = (base[:, None] + effect) * self.share[:, None]
        level = np.where(
            count.any(-1, keepdims=True), level, self.look.fit.level * self.share[:, None]
        )
        return Prospects(
            drawn,
            level,
            normalise(count),
            self.share,
            self.contexts,
            self.look.active,
            sign,
            plan.alpha,
        )

    @property
    def stake(self) -> Floats:
        """Each context's share of the outcome, as effects are in proportion to levels."""
        return self.share * self.model.blocks.levels.relative


def fit_contexts(
    look: Look,
    cells: Cells,
    enrolled: Cells,
    contexts: Indices,
    ordered: Collection[int],
    rng: np.random.Generator,
    draws: int,
) -> Findings:
    """`look` is at the same cells, pooled."""
    share = _traffic_shares(enrolled.count.sum(-1), look.changes.times)
    blocks = ContextBlocks(cells, contexts, share, ordered, look)
    model = ContextModel(blocks, float(look.prior_sd))
    # The pooled cells count only the units that were compared.
    look = replace(look, fit=blocks.fit.facing(look.plan.higher_is_better))
    seed = int(rng.integers(2**63))
    return Findings(look, cells, contexts, ordered, share, model, seed, min(draws, MOST_DRAWS))


def _traffic_shares(units: Floats, times: Times) -> Floats:
    """Of the latest week with units, as the mix may drift and differs between weekdays."""
    latest = np.max(times.end * units.any(-1), initial=0)
    return normalise(np.where(times.end > latest - WEEK + INSTANT, 1, EARLIER_UNITS) @ units)
