"""Blocks that are too many, or too wide, to try every combination of their sizes.

The search changes one block at a time, for as long as that makes the data likelier. Each block is
then weighed with the others held at their likeliest sizes.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from experiments.stats.aggregates.cells import Floats

from .blocks import Size, chances_from, weigh_sizes

Name = TypeVar("Name", bound=Hashable)


class Blocks(Protocol[Name]):
    """The information and score of named blocks, which need only be worked out when asked for."""

    def sizes(self, name: Name) -> Sequence[Size]: ...
    def score(self, name: Name) -> Floats: ...
    def information(self, first: Name, second: Name) -> Floats: ...
    def candidates(self, on: Iterable[Name]) -> list[Name]:
        """The blocks worth trying beside these."""


@dataclass(frozen=True)
class Fitted(Generic[Name]):
    """The normal posterior of the blocks that are on, each with this prior spread."""

    blocks: Blocks[Name]
    spreads: Mapping[Name, float]
    _weighed: dict[Name, Floats] = field(default_factory=dict, init=False)
    _precision: dict[Name, float] = field(default_factory=dict, init=False)

    @cached_property
    def places(self) -> dict[Name, slice]:
        """Where each block's coefficients lie."""
        places, start = {}, 0
        for name in self.spreads:
            places[name] = slice(start, start + len(self.blocks.score(name)))
            start = places[name].stop
        return places

    @cached_property
    def covariance(self) -> Floats:
        sd = np.concatenate(
            [np.full(len(self.blocks.score(name)), sd) for name, sd in self.spreads.items()]
        )
        information = np.concatenate([self._shared_with(name) for name in self.spreads])
        scales = np.outer(sd, sd)
        return np.linalg.inv(information * scales + np.eye(len(sd))) * scales

    @cached_property
    def mean(self) -> Floats:
        return self.covariance @ np.concatenate([self.blocks.score(name) for name in self.spreads])

    def log_weights(self, name: Name) -> Floats:
        """Of each of a block's sizes, with the other blocks as they are."""
        if name not in self._weighed:
            information, score = self._left_for(name)
            self._weighed[name] = weigh_sizes(information, score, self.blocks.sizes(name))
            self._precision[name] = max(float(information.diagonal().mean()), 0.0)
        return self._weighed[name]

    def size_of(self, name: Name) -> int:
        """Which of its sizes a block has."""
        return [size.sd for size in self.blocks.sizes(name)].index(self.spreads.get(name, 0))

    def chances(self, name: Name) -> Floats:
        return chances_from(self.log_weights(name))

    def matched_spread(self, name: Name) -> float:
        """The one spread that shrinks a block's estimates as much as its sizes do on average.

        Their mean variance would shrink far too little, when a large size has a small chance.
        """
        variances = np.array([size.sd for size in self.blocks.sizes(name)]) ** 2
        weights = self.chances(name) / (1 + variances * self._precision[name])
        return float(np.sqrt(weights @ variances / weights.sum()))

    def log_evidence(self, name: Name) -> float:
        """The log Bayes factor of a block being on against its being off."""
        off, *on = self.log_weights(name)
        chance_off = self.blocks.sizes(name)[0].chance
        return float(np.logaddexp.reduce(on) - off + np.log(chance_off / (1 - chance_off)))

    def resized(self, changes: Mapping[Name, float]) -> "Fitted[Name]":
        spreads = {name: sd for name, sd in {**self.spreads, **changes}.items() if sd > 0}
        return self if spreads == self.spreads else Fitted(self.blocks, spreads)

    def _shared_with(self, name: Name) -> Floats:
        return np.concatenate([self.blocks.information(name, on) for on in self.spreads], axis=1)

    def _left_for(self, name: Name) -> tuple[Floats, Floats]:
        """A block's information and score, less what the other blocks could explain."""
        if name in self.spreads:
            place = self.places[name]
            precision = np.linalg.inv(self.covariance[place, place])
            prior = np.eye(len(precision)) / self.spreads[name] ** 2
            return precision - prior, precision @ self.mean[place]
        shared = self._shared_with(name)
        return (
            self.blocks.information(name, name) - shared @ self.covariance @ shared.T,
            self.blocks.score(name) - shared @ self.mean,
        )


def likeliest_sizes(start: Fitted[Name]) -> Fitted[Name]:
    """Take the best single change until none helps. Each raises the likelihood, so it ends."""
    fitted = start
    while True:
        best_gain, best_change = 1e-6, {}
        for name in fitted.blocks.candidates(fitted.spreads):
            spreads = [float(size.sd) for size in fitted.blocks.sizes(name)]
            weights = fitted.log_weights(name)
            gain = weights.max() - weights[fitted.size_of(name)]
            if gain > best_gain:
                best_gain, best_change = gain, {name: spreads[weights.argmax()]}
        if not best_change:
            return fitted
        fitted = fitted.resized(best_change)
