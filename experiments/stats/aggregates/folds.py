"""Periods added together, without confounding the arms with time.

A fold is a run of periods that counts as one. Its plain sums would credit an arm that gained
weight with the level of the hours in which it gained it. So a fold also keeps balance groups,
which measure that credit so that it can be taken back.

With r the weights of the fold's first period and w those of a unit's own, a unit of arm a counts
r[a] / w[a] times in the reference: the traffic as it would have been, had the weights stood
still. Its mean in any period is that period's level plus a constant, whatever the arms' effects.
Arm k's surplus is the reference times w[k] - r[k]. Both are sums over units, so a unit can be
subtracted again.
"""

from dataclasses import replace

import numpy as np

from .arrays import divide
from .cells import Cells, Floats
from .moments import ARM, COUNT, PERIOD, Integers, Moments

# Balance groups are told by their ARM: what the reference has beyond the plain sums, then each
# arm's surplus, counting down.
REFERENCE, FIRST_SURPLUS = -1, -2
# The most that weights may differ from their fold's first, as a chi-square distance.
GREATEST_DISTANCE = 0.1
# Multiples of this add up exactly, so a group that has been subtracted leaves nothing behind.
GRAIN = 2.0**-26


def are_close(first: list[float], weights: list[float]) -> bool:
    """Whether they may share a fold. Balancing adds about a sixth of the distance to a variance."""
    if [weight > 0 for weight in first] != [weight > 0 for weight in weights]:
        return False
    distance = divide(np.subtract(weights, first) ** 2, np.minimum(weights, first)).sum()
    return bool(distance <= GREATEST_DISTANCE)


def fold(
    moments: Moments, periods: Integers, into: Integers, own: Floats, first: Floats
) -> Moments:
    """Move the groups of `periods`, which are sorted, to the periods `into`, and balance them.

    `own` and `first` are their weights and their folds' first ones, shaped (periods, arms).
    """
    is_folded = np.isin(moments.keys[PERIOD], periods)
    moved = moments.where(is_folded)
    row, arm = np.searchsorted(periods, moved.keys[PERIOD]), moved.keys[ARM]
    ratio = np.where(own > 0, divide(first, own), 1)[row, arm]
    extra = _times(_with_key(moved, ARM, REFERENCE), _in_grains(ratio - 1))
    # Rounding comes last, so that a unit adds the same whichever others it is tallied with.
    surpluses = [
        _times(_with_key(moved, ARM, FIRST_SURPLUS - other), _in_grains(ratio * change[row]))
        for other, change in enumerate((own - first).T)
        if change.any()
    ]
    parts = [_with_key(part, PERIOD, into[row]).merged() for part in (moved, extra, *surpluses)]
    return Moments.combine([moments.where(~is_folded), *parts])


def without_balance(moments: Moments) -> Moments:
    return moments.where(moments.keys[ARM] >= 0)


def only_balance(moments: Moments) -> Moments:
    return moments.where(moments.keys[ARM] < 0)


def weight_shifts(units: Moments, balance: Moments, shape: tuple[int, int]) -> Floats:
    """How far each fold's mean weights lie from its first, shaped (folds, arms)."""
    reference = _reference(units, balance)
    size = np.bincount(reference.keys[PERIOD], reference.sums[COUNT], shape[0])
    surplus = _surplus(balance)
    return divide(surplus.by_cell(surplus.sums[COUNT], shape), size[:, None])


def balanced(units: Moments, balance: Moments, shifts: Floats) -> Moments:
    """Swap each arm's surplus for as many average units of its fold. No cell's count changes.

    Counts within a cell may then be fractions or negative, so cap and screen the sums first.
    `shifts` are the `weight_shifts`.
    """
    reference = _reference(units, balance)
    reference = reference.where(abs(shifts).sum(axis=1)[reference.keys[PERIOD]] > 0)
    average = [
        _times(_with_key(reference, ARM, arm), shift[reference.keys[PERIOD]])
        for arm, shift in enumerate(shifts.T)
    ]
    return Moments.joined([units, -_surplus(balance), *average])


def without_residue(cells: Cells) -> Cells:
    """Balancing leaves rounding error in the counts, which would make an empty cell seem seen."""
    return replace(cells, count=np.round(cells.count, 6) + 0.0)


def _reference(units: Moments, balance: Moments) -> Moments:
    extra = balance.where(balance.keys[ARM] == REFERENCE)
    return Moments.combine([_with_key(units, ARM, REFERENCE), extra])


def _surplus(balance: Moments) -> Moments:
    surplus = balance.where(balance.keys[ARM] != REFERENCE)
    return _with_key(surplus, ARM, FIRST_SURPLUS - surplus.keys[ARM])


def _with_key(moments: Moments, column: int, value: Integers | int) -> Moments:
    keys = moments.keys.copy()
    keys[column] = value
    return replace(moments, keys=keys)


def _times(moments: Moments, factor: Floats) -> Moments:
    return replace(moments, sums=moments.sums * factor)


def _in_grains(values: Floats) -> Floats:
    return np.round(values / GRAIN) * GRAIN
