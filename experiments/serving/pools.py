"""Splitting a fixed set of members afresh each period, in exact proportion to the weights."""

from bisect import bisect_right
from collections.abc import Sequence

from manyarm_rules import draw, edges


def allocate(
    salt: str, period: int, members: Sequence[str], weights: Sequence[float]
) -> dict[str, int]:
    """Member to arm index. Each arm gets its share, rounded up or down at random.

    Rounding at random is right on average, so an arm whose share is under one member still
    gets its turn.
    """
    shuffled = sorted(members, key=lambda member: draw(salt, f"pool {period}", member))
    offset, ends = draw(salt, "pool rounding", str(period)), edges(weights)
    return {
        member: bisect_right(ends, (place + offset) / len(shuffled))
        for place, member in enumerate(shuffled)
    }
