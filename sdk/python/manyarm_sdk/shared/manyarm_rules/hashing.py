"""Repeatable random draws for a unit.

Version 1 is a tagged SHA-256. With `tag = SHA256("1:" + purpose + ":" + salt)`, the draw is the
first 48 bits of `SHA256(tag + tag + unit)` over 2**48, all text being UTF-8. The doubled tag fills
one block, which is hashed once for each experiment, so a usual unit costs a single block.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate
from struct import Struct

HASH_VERSION = 1

_first_word = Struct(">Q").unpack_from


@lru_cache(maxsize=8192)
def drawer(salt: str, purpose: str) -> Callable[[str], float]:
    """`draw` with its salt and purpose already hashed."""
    tag = sha256(f"{HASH_VERSION}:{purpose}:{salt}".encode()).digest()
    start = sha256(tag + tag).copy

    def draw_unit(unit: str) -> float:
        state = start()
        state.update(unit.encode())
        return (_first_word(state.digest())[0] >> 16) / 2.0**48

    return draw_unit


def draw(salt: str, purpose: str, unit: str) -> float:
    """A number in [0, 1), independent of the draw for any other salt, purpose or unit."""
    return drawer(salt, purpose)(unit)


def edges(weights: Iterable[float]) -> tuple[float, ...]:
    """Where each arm's stretch of [0, 1) ends. An arm of weight 0 has an empty stretch."""
    running = list(accumulate(map(float, weights)))
    if not running or not running[-1] > 0:
        raise ValueError("At least one arm needs a weight above 0.")
    return tuple(edge / running[-1] for edge in running)


def arm_picker(salt: str, weights: Iterable[float]) -> Callable[[str], int]:
    """A function from a unit that is not yet enrolled to the index of its arm."""
    ends, draw_unit = edges(weights), drawer(salt, "arm")
    return lambda unit: bisect_right(ends, draw_unit(unit))
