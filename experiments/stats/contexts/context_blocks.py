"""The prior blocks of a personalised experiment, and what the cells say of them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.cells import FIELDS, Cells, Floats, Indices
from experiments.stats.estimation.blocks import Size, within_rows
from experiments.stats.estimation.changes import NOVELTY, WEEKDAY
from experiments.stats.estimation.estimates import estimate
from experiments.stats.estimation.lasting import size_of_changes
from experiments.stats.methods.common.looks import Look

from .levels import context_levels
from .terms import UNKNOWN, attribute_terms, pair_terms

LASTING = "lasting"
# From off to large: the spread of what a value adds to an arm, as a share of its level.
ATTRIBUTE_SIZES = (Size(0, 0.5), Size(0.06, 0.2), Size(0.16, 0.27), Size(0.6, 0.03))
PAIR_SIZES = (Size(0, 0.92), Size(0.12, 0.075), Size(0.4, 0.005))
# A novelty or a weekday pattern that differs between an attribute's values.
CHANGE_SIZES = {
    NOVELTY: (Size(0, 0.95), Size(0.2, 0.047), Size(0.6, 0.003)),
    WEEKDAY: (Size(0, 0.97), Size(0.12, 0.03)),
}
# These bound an update's time. The first is shared by all attributes.
MOST_COEFFICIENTS = 600
MOST_PAIR_COEFFICIENTS = 120
MOST_CHANGING_COEFFICIENTS = 12  # for each term in time
BATCH_NUMBERS = 500_000


class Name(NamedTuple):
    """A block varies with these attributes, and lasts or is one of the kinds of change."""

    attributes: tuple[int, ...] = ()
    time: str = LASTING


OWN = Name()


class ContextBlocks:
    """A block's terms are each of its terms in context times each of its terms in time.

    So the cells are reduced once, context by context, and any two blocks' information is a
    weighted sum of that. More is better, and an effect is in proportion to its context's level.
    """

    def __init__(
        self, cells: Cells, contexts: Indices, share: Floats, ordered: Collection[int], look: Look
    ) -> None:
        plan, periods = look.plan, len(cells.count)
        self.fit = fit = estimate(cells[cells.count.any(-1)])
        unit = size_of_changes(fit, plan.practical_difference)
        self.arms, self.contexts = cells.arms, contexts
        self.levels = context_levels(cells, contexts, fit)
        self.terms = _terms_in_context(contexts, share, ordered, cells.arms)
        changes = look.changes.blocks(periods, unit) if unit else {}
        self.changes = list(changes)
        self._unit = float(unit)
        self._overall_sizes = {name: block.sizes for name, block in changes.items()}

        in_time = {LASTING: np.ones(1)} | {name: block.terms for name, block in changes.items()}
        terms = [
            np.broadcast_to(one, (periods, self.arms, one.shape[-1])).T for one in in_time.values()
        ]
        ends = np.cumsum([len(one) * self.arms for one in terms]).tolist()
        self.places = dict(zip(in_time, map(slice, [0, *ends], ends), strict=False))

        self.seen = cells.count.any((0, 2))
        self.in_time = np.concatenate(terms)  # (terms, arms, periods)
        self.sign = 1 if plan.higher_is_better else -1
        self._scaled = {
            attributes: (values * self.levels.relative[:, None])[self.seen]
            for attributes, values in self.terms.items()
        }
        self.reduced = Reduced(self)
        for batch in self.batches:
            these = np.flatnonzero(self.seen)[batch]
            by_context = {name: getattr(cells, name)[:, these].swapaxes(0, 1) for name in FIELDS}
            information, score = within_rows(
                replace(cells, **by_context),
                replace(fit, variance=self.levels.variance[these]),
                np.broadcast_to(self.in_time, (len(these), *self.in_time.shape)),
            )
            self.reduced.add(batch, information, self.sign * score)

    @property
    def batches(self) -> list[slice]:
        """The seen contexts, a few at a time: all at once would take far more memory and time."""
        step = max(BATCH_NUMBERS // max(self.in_time.size, 1), 1)
        return [slice(start, start + step) for start in range(0, int(self.seen.sum()), step)]

    def sizes(self, name: Name) -> Sequence[Size]:
        if not name.attributes:
            return self._overall_sizes[name.time]
        lasting = ATTRIBUTE_SIZES if len(name.attributes) == 1 else PAIR_SIZES
        return [
            Size(sd * self._unit, chance) for sd, chance in CHANGE_SIZES.get(name.time, lasting)
        ]

    def candidates(self, on: Iterable[Name]) -> list[Name]:
        """An attribute's own changes are tried once it seems to matter: they may explain it."""
        if not self._unit:
            return []
        in_use = sorted({attribute for name in on for attribute in name.attributes})
        changing = [(), *((attribute,) for attribute in in_use)]
        return [Name(attributes) for attributes in self.terms if attributes] + [
            Name(attributes, time) for attributes in changing for time in self.changes
        ]

    def score(self, name: Name) -> Floats:
        return self.reduced.score(name)

    def information(self, first: Name, second: Name) -> Floats:
        return self.reduced.information(first, second)

    def known_terms(self, attributes: tuple[int, ...]) -> Floats:
        """Zero for units whose value is not known: they are fitted as a group, but are not one."""
        is_known = (self.contexts[:, list(attributes)] != UNKNOWN).all(1, keepdims=True)
        return self.terms[attributes] * is_known

    def in_context(self, name: Name) -> Floats:
        """A block's terms in the contexts that have units, times their levels."""
        terms = self._scaled[name.attributes]
        return (
            terms
            if name.time == LASTING
            else terms[:, : max(MOST_CHANGING_COEFFICIENTS // self.arms, 2)]
        )


class Reduced:
    """Blocks' information and score, from each context's for the terms in time.

    Blocks of change have few terms in context, so what they share with each other is summed at
    once. Only what involves a lasting effect is kept for each context.
    """

    def __init__(self, blocks: ContextBlocks) -> None:
        self._blocks = blocks
        self._shared: dict[tuple[Name, Name], Floats] = {}
        changing = {
            attributes: blocks.in_context(Name(attributes, NOVELTY))
            for attributes in blocks.terms
            if len(attributes) < 2
        }
        self._terms = np.hstack(list(changing.values()))
        ends = np.cumsum([terms.shape[1] for terms in changing.values()]).tolist()
        self._places = dict(zip(changing, map(slice, [0, *ends], ends), strict=False))
        (contexts, terms), width = self._terms.shape, len(blocks.in_time) * blocks.arms
        self._score = np.zeros((contexts, width))
        self._of_lasting = np.zeros((contexts, blocks.arms, width))
        self._of_changes = np.zeros((terms, terms, width, width))

    def add(self, batch: slice, information: Floats, score: Floats) -> None:
        """Take in some contexts' evidence, before any block's is read."""
        self._score[batch] += score
        self._of_lasting[batch] += information[:, self._blocks.places[LASTING]]
        self._of_changes += _summed(self._terms[batch], self._terms[batch], information)

    def copy(self) -> "Reduced":
        copied = Reduced(self._blocks)
        copied._score += self._score
        copied._of_lasting += self._of_lasting
        copied._of_changes += self._of_changes
        return copied

    def score(self, name: Name) -> Floats:
        each = self._score[:, self._blocks.places[name.time]]
        return (self._blocks.in_context(name).T @ each).ravel()

    def information(self, first: Name, second: Name) -> Floats:
        if first.time != LASTING and second.time == LASTING:
            return self.information(second, first).T
        if (first, second) not in self._shared:
            summed = self._by_terms(first, second).swapaxes(1, 2)
            shared = summed.reshape(summed.shape[0] * summed.shape[1], -1)
            if first == second == OWN:
                # What all arms share is never known. Pinning it changes no difference, and keeps
                # rounding error from being taken for information about it.
                shared = shared + np.trace(shared) / len(shared) ** 2
            self._shared[second, first], self._shared[first, second] = shared.T, shared
        return self._shared[first, second]

    def _by_terms(self, first: Name, second: Name) -> Floats:
        """Shaped by the two blocks' terms in context, and then by their terms in time."""
        blocks, in_time = self._blocks, self._blocks.places
        if first.time == LASTING:
            each = self._of_lasting[..., in_time[second.time]]
            return _summed(blocks.in_context(first), blocks.in_context(second), each)
        in_context = self._places[first.attributes], self._places[second.attributes]
        return self._of_changes[in_context][..., in_time[first.time], in_time[second.time]]


def _summed(left: Floats, right: Floats, information: Floats) -> Floats:
    """Over contexts, for each term on the left with each on the right."""
    return np.tensordot(left[:, :, None] * right[:, None, :], information, (0, 0))


def _terms_in_context(
    contexts: Indices, share: Floats, ordered: Collection[int], arms: int
) -> dict[tuple[int, ...], Floats]:
    """For all units alike, then for each attribute that has taken two values, then each pair."""
    found = [
        attribute_terms(codes, share, index in ordered, MOST_COEFFICIENTS // arms)
        for index, codes in enumerate(contexts.T)
    ]
    widths = np.array([terms.shape[1] for terms in found])
    most = int(widths.max(initial=0))
    while most > 1 and np.minimum(widths, most).sum() * arms > MOST_COEFFICIENTS:
        most -= 1
    alone = {index: terms[:, :most] for index, terms in enumerate(found) if terms.size}
    most_for_pair = max(MOST_PAIR_COEFFICIENTS // arms, 1)
    return {
        (): np.ones((len(contexts), 1)),
        **{(index,): terms for index, terms in alone.items()},
        **{
            (first, second): pair_terms(alone[first], alone[second], share, most_for_pair)
            for first, second in combinations(alone, 2)
        },
    }
