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
from experiments.stats.methods.earn import CAUTIOUS_BAR

from .context_blocks import LASTING, OWN, ContextBlocks, Name

# A block with less chance than this of being on is left off.
LEAST_CHANCE = 0.03
# Multiples of alpha, for all attributes and for all pairs. A Bayes factor's bound allows for
# endless evidence, and a bandit soon stops buying it: the benchmark measures what these give.
ALPHA_SHARES = {1: 2, 2: 1}
# The chances, within rows and with levels linked, at which an attribute is worth a bet.
LIKELY, LIKELY_LINKED = 0.6, 0.85


@dataclass(frozen=True)
class Influence:
    """Whether the arms' lifts differ with an attribute, or with a pair beyond each alone."""

    attributes: tuple[int, ...]
    chance: float
    matters: bool  # shown, by a test that allows for a look every night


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
            each.append(Influence((index,), chance, any(one.matters for one in own)))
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
        matters = (
            self.likeliest.log_evidence(name) >= needed
            and self._cautious.log_evidence(name) >= CAUTIOUS_BAR * needed
        )
        return Influence(name.attributes, 1 - float(self.likeliest.chances(name)[0]), matters)

    @cached_property
    def _averaged(self) -> Fitted[Name]:
        return self.likeliest.resized(self._average_spreads([*self._changing, *self._lasting]))

    @cached_property
    def _cautious(self) -> Fitted[Name]:
        """With no kind of change off: one can fake a difference and still be too small to see."""
        off = [name for name in self._changing if name not in self.likeliest.spreads]
        return self.likeliest.resized({name: float(self.blocks.sizes(name)[1].sd) for name in off})

    @cached_property
    def _lasting(self) -> list[Name]:
        return [name for name in self.blocks.candidates([]) if name.time == LASTING]

    @cached_property
    def _changing(self) -> list[Name]:
        tried = self.blocks.candidates(self.likeliest.spreads)
        return [name for name in tried if name.time != LASTING]

    def _average_spreads(self, names: list[Name]) -> dict[Name, float]:
        """One normal prior for each block, with the variance that its sizes have on average."""
        spreads = {}
        for name in names:
            chances = self.likeliest.chances(name)[1:]
            variances = [float(size.sd) ** 2 for size in self.blocks.sizes(name)[1:]]
            is_on = chances.sum() >= LEAST_CHANCE
            spreads[name] = float(np.sqrt(chances @ variances)) if is_on else 0.0
        return spreads

    def _effects(
        self, fitted: Fitted[Name], terms_of: Callable[[tuple[int, ...]], Floats]
    ) -> Effects:
        names = [name for name in fitted.spreads if name.time == LASTING]
        terms = np.concatenate([terms_of(name.attributes) for name in names], axis=1)
        kept = np.r_[tuple(fitted.places[name] for name in names)]
        shape = (terms.shape[1], self.blocks.arms)
        covariance = fitted.covariance[np.ix_(kept, kept)].reshape(*shape, *shape)
        return Effects(terms, fitted.mean[kept].reshape(shape), covariance)
