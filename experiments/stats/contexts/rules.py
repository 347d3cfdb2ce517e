"""A short rule that gives each kind of unit its arm, and how good that rule is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.arrays import best
from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.results import Interval

from .terms import UNKNOWN

MOST_GROUPS = 8
Values = Mapping[int, tuple[int, ...]]


@dataclass(frozen=True)
class Group:
    """The units that have one of these codes of each of these attributes, and no earlier group."""

    values: Values
    arm: int
    share: float = 0.0  # of the latest week's traffic
    chance: float | None = None  # that its arm is the best for the group as a whole
    # Its arm against the control, as a share of the control's level, in the metric's direction.
    lift: float | None = None
    interval: Interval | None = None


@dataclass(frozen=True)
class Rule:
    """The first group that a unit matches gives its arm. The last group matches everyone."""

    groups: tuple[Group, ...]

    @property
    def fallback(self) -> int:
        return self.groups[-1].arm

    def group_of(self, contexts: Indices) -> Indices:
        return np.argmax([matches(group.values, contexts) for group in self.groups], axis=0)

    def arms(self, contexts: Indices) -> Indices:
        return np.array([group.arm for group in self.groups])[self.group_of(contexts)]


def matches(values: Values, contexts: Indices) -> Flags:
    found = np.ones(len(contexts), dtype=bool)
    for attribute, codes in values.items():
        found &= np.isin(contexts[:, attribute], codes)
    return found


class Choices(NamedTuple):
    """The values of one attribute that a group may name."""

    attribute: int
    codes: Indices
    has_code: Floats  # (contexts, codes)
    is_ordered: bool


def find_rule(
    worth: Floats,
    contexts: Indices,
    attributes: Sequence[int],
    ordered: Collection[int],
    active: Flags,
    least_gain: float,
) -> Rule:
    """Begin with the best single arm, and put first the exception that gains most, in turn.

    `worth` is each arm's effect in each context, times that context's share of the traffic. Each
    condition must gain `least_gain`, which keeps the rule short.
    """
    groups = [Group({}, int(best(worth.sum(0), active)))]
    choices = []
    for attribute in attributes:
        codes = np.unique(contexts[worth.any(-1), attribute])
        codes = codes[codes != UNKNOWN]
        has_code = (contexts[:, attribute, None] == codes).astype(float)
        choices.append(Choices(attribute, codes, has_code, attribute in ordered))
    served = worth[:, groups[0].arm]
    while choices and len(groups) < MOST_GROUPS:
        gains = (worth - served[:, None]).T[active]
        gain, row, values = _best_exception(gains, choices, least_gain)
        if gain <= 0 or not values:
            break
        groups.insert(0, Group(values, int(np.flatnonzero(active)[row])))
        served = np.where(matches(values, contexts), worth[:, groups[0].arm], served)
    used = Rule(tuple(groups)).group_of(contexts)
    return Rule((*(group for at, group in enumerate(groups[:-1]) if at in used), groups[-1]))


def _best_exception(
    gains: Floats, choices: Sequence[Choices], least_gain: float
) -> tuple[float, int, Values]:
    """The conditions whose contexts gain most from one row of `gains`, and that row.

    One attribute's values are chosen at a time, given the others'. A search starts from each
    attribute, and one from the context that gains most, as a pair can hide from each alone.
    """
    rows, count = len(gains), len(choices)
    start = np.repeat(np.arange(count + 1), rows)
    peak = np.tile(gains.argmax(-1), count + 1)
    gains = np.tile(gains, (count + 1, 1))
    inside = np.ones((count, *gains.shape))
    for index, one in enumerate(choices):
        inside[index, start == count] = one.has_code[peak[start == count]] @ one.has_code.T
    chosen: list[Flags] = [np.zeros(0, dtype=bool)] * count
    for sweep in range(3 if count > 1 else 1):
        for index, one in enumerate(choices):
            within = gains * np.delete(inside, index, 0).prod(0)
            by_code = within @ one.has_code
            codes = _best_run(by_code) if one.is_ordered else by_code > 0
            pays = np.vecdot(by_code, codes) - within.sum(-1) > least_gain
            pays &= (sweep > 0) | (start == index) | (start == count)
            chosen[index] = codes & pays[:, None]
            inside[index] = np.where(pays[:, None], codes @ one.has_code.T, 1)
    conditions = sum(codes.any(-1) for codes in chosen)
    net = np.vecdot(gains, inside.prod(0)) - least_gain * conditions
    search = int(net.argmax())
    values = {
        one.attribute: _named(one, codes[search])
        for one, codes in zip(choices, chosen, strict=True)
        if codes[search].any()
    }
    return float(net[search]), search % rows, values


def _best_run(by_code: Floats) -> Flags:
    """The unbroken run of codes with the largest sum, which may be empty."""
    sums = np.pad(by_code.cumsum(-1), ((0, 0), (1, 0)))
    end = (sums - np.minimum.accumulate(sums, -1)).argmax(-1)[:, None]
    place = np.arange(sums.shape[-1])
    begin = np.where(place <= end, sums, np.inf).argmin(-1)[:, None]
    return (begin <= place[:-1]) & (place[:-1] < end)


def _named(choices: Choices, chosen: Flags) -> tuple[int, ...]:
    codes = choices.codes[chosen].tolist()
    return tuple(range(codes[0], codes[-1] + 1) if choices.is_ordered else codes)
