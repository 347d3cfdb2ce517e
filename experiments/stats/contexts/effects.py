"""Each arm's lasting effect in each context, and which attributes it depends on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.estimation.block_search import Blocks, Fitted, likeliest_sizes
from experiments.stats.estimation.evidence import bar
from experiments.stats.estimation.posteriors import Posterior
from experiments.stats.methods.common.looks import CAUTIOUS_PROOF

from .context_blocks import LASTING, OWN, ContextBlocks, Name

# A block with less chance than this of being on is left off.
LEAST_CHANCE = 0.03
# Multiples of alpha, for all attributes and for all pairs. A Bayes factor's bound allows for
# endless evidence, and a bandit soon stops buying it: the benchmark measures what these give.
ALPHA_SHARES = {1: 2, 2: 1}
SO_FAR_SHARE = 0.5  # the same for a difference so far, which has no second test to pass
# The chances, within rows and with levels linked, at which an attribute is worth a bet.
LIKELY, LIKELY_LINKED = 0.6, 0.85


@dataclass(frozen=True)
class Influence:
    """Whether the arms' lifts differ with an attribute, or with a pair beyond each alone."""

    attributes: tuple[int, ...]
    chance: float
    matters: bool  # shown, by a test that allows for a look every night
    differs: bool  # shown so far, though a novelty or the weekday might yet explain it


@dataclass(frozen=True)
class Effects:
    """A normal belief about the lasting effects, which are the terms times the coefficients."""

    terms: Floats  # (contexts, terms)
    coefficients: Floats  # (terms, arms)
    covariance: Floats  # (terms, arms, terms, arms)

    @cached_property
    def mean(self) -> Floats:
        return self.terms @ self.coefficients

    @cached_property
    def by_context(self) -> Posterior:
        count, arms = self.coefficients.shape
        half = (self.terms @ self.covariance.reshape(count, -1)).reshape(-1, arms, count, arms)
        return Posterior(self.mean, np.einsum("ckil,ci->ckl", half, self.terms))

    def reach(self, share: Floats) -> Floats:
        """The share of the traffic that learning about each context would also teach about."""
        arms = self.coefficients.shape[1]
        between_arms = np.einsum("ikjk->ij", self.covariance) - self.covariance.sum((1, 3)) / arms
        shared = self.terms @ between_arms
        own = np.vecdot(shared, self.terms)
        everyone = self.terms.T @ (self.terms * divide(share, own)[:, None])
        return divide(np.vecdot(shared @ everyone, shared), own)

    def draw(self, rng: np.random.Generator, draws: int) -> Floats:
        """(contexts, arms, draws), in mirrored pairs, so that their mean is exact."""
        size = self.coefficients.size
        root = np.linalg.cholesky(self.covariance.reshape(size, size))
        half = (root @ rng.standard_normal((size, (draws + 1) // 2))).reshape(
            *self.coefficients.shape, -1
        )
        drawn = self.coefficients[..., None] + np.concatenate([half, -half], -1)
        return np.tensordot(self.terms, drawn, 1)


@dataclass(frozen=True)
class ContextModel:
    blocks: ContextBlocks
    prior_sd: float  # of the arms' own effects
    linked: Blocks[Name] | None = None  # what to fit in their place
    start: Mapping[Name, float] | None = None  # spreads from which to search

    @cached_property
    def likeliest(self) -> Fitted[Name]:
        return likeliest_sizes(
            Fitted(self.linked or self.blocks, self.start or {OWN: self.prior_sd})
        )

    @cached_property
    def chance_any(self) -> float:
        """That some attribute or pair matters."""
        return 1 - float(np.prod([self.likeliest.chances(name)[0] for name in self._lasting]))

    @cached_property
    def averaged(self) -> Effects:
        """What the rule and its gain rest on."""
        return self._effects(self._averaged, self.blocks.terms.__getitem__)

    @cached_property
    def served(self) -> Effects:
        """The same, but a unit whose value is not known gets what is known without it."""
        return self._effects(self._averaged, self.blocks.known_terms)

    def influences(self, attributes: int, alpha: float) -> tuple[Influence, ...]:
        """Every attribute, then the pairs that matter."""
        found = [self._influence(name, alpha) for name in self._lasting]
        each = []
        for index in range(attributes):
            own = [one for one in found if index in one.attributes]
            chance = max((one.chance for one in own), default=0.0)
            matters, differs = any(one.matters for one in own), any(one.differs for one in own)
            each.append(Influence((index,), chance, matters, differs))
        return (*each, *(one for one in found if len(one.attributes) == 2 and one.matters))

    def likely_attributes(self, linked: "ContextModel") -> set[int]:
        """Those that probably matter for good, both here and with the levels linked."""
        return {
            attribute
            for name in self._lasting
            if self.likeliest.chances(name)[0] <= 1 - LIKELY
            and linked.likeliest.chances(name)[0] <= 1 - LIKELY_LINKED
            and linked._cautious.log_evidence(name) > 0
            for attribute in name.attributes
        }

    def _influence(self, name: Name, alpha: float) -> Influence:
        """It must pass on the changes that have shown, and nearly so if any may be hidden."""
        rivals = sum(len(other.attributes) == len(name.attributes) for other in self._lasting)
        needed = bar(alpha * ALPHA_SHARES[len(name.attributes)], rivals)
        evidence = self.likeliest.log_evidence(name)
        matters = (
            evidence >= needed and self._cautious.log_evidence(name) >= CAUTIOUS_PROOF * needed
        )
        differs = matters or evidence >= bar(alpha * SO_FAR_SHARE, rivals)
        chance = 1 - float(self.likeliest.chances(name)[0])
        return Influence(name.attributes, chance, matters, differs)

    @cached_property
    def _averaged(self) -> Fitted[Name]:
        spreads = {name: self._spread(name) for name in (*self._changing, *self._lasting)}
        return self.likeliest.resized(spreads)

    @cached_property
    def _cautious(self) -> Fitted[Name]:
        """With no kind of change off: one can fake a difference and still be too small to see.

        An attribute's changes may be as large as its lasting effect seems, or else a large
        difference would pass for lasting on its first day.
        """
        on, spreads = self.likeliest.spreads, {}
        for name in self._changing:
            least = float(self.blocks.sizes(name)[1].sd)
            if name.attributes:
                least = max(least, on.get(Name(name.attributes), 0))
            spreads[name] = max(on.get(name, 0), least)
        return self.likeliest.resized(spreads)

    @cached_property
    def _lasting(self) -> list[Name]:
        return [name for name in self.blocks.candidates([]) if name.time == LASTING]

    @cached_property
    def _changing(self) -> list[Name]:
        tried = self.blocks.candidates(self.likeliest.spreads)
        return [name for name in tried if name.time != LASTING]

    def _spread(self, name: Name) -> float:
        """One normal prior in place of a block's sizes. A change keeps their mean variance."""
        chances = self.likeliest.chances(name)
        if 1 - chances[0] < LEAST_CHANCE:
            return 0.0
        if name.time == LASTING:
            return self.likeliest.matched_spread(name)
        return float(np.sqrt(chances @ [size.sd**2 for size in self.blocks.sizes(name)]))

    def _effects(
        self, fitted: Fitted[Name], terms_of: Callable[[tuple[int, ...]], Floats]
    ) -> Effects:
        names = [name for name in fitted.spreads if name.time == LASTING]
        terms = np.concatenate([terms_of(name.attributes) for name in names], axis=1)
        kept = np.r_[tuple(fitted.places[name] for name in names)]
        shape = (terms.shape[1], self.blocks.arms)
        covariance = fitted.covariance[np.ix_(kept, kept)].reshape(*shape, *shape)
        return Effects(terms, fitted.mean[kept].reshape(shape), covariance)
