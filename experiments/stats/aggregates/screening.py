"""What comparisons do about extreme outcomes: people's rulings, suspects, and then the cap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from .arrays import divide
from .cells import Flags
from .moments import ARM, COUNT, XX, XY, Y_SIZE, YY, Moments, X, Y, size_of
from .outcomes import automatic_cap, capped, capped_together, history_cap
from .suspects import Suspects, doubted_tail, find_suspects

Decision = Literal["wrong", "bots", "real"]


class Rule(NamedTuple):
    """Magnitudes above `limit` are `wrong` values or those of `bots`; or up to it, `real`."""

    decision: Decision
    limit: float


@dataclass(frozen=True, kw_only=True)
class Part:
    """A metric's outcome, or one of a ratio's two."""

    amounts: bool = True  # rather than counts
    bounded: bool = False  # a conversion is, and has no extremes
    rulings: Sequence[Rule] = ()
    surely_real: float = 0.0  # magnitudes up to this are never suspected or capped

    @property
    def real_up_to(self) -> float:
        ruled = [one.limit for one in self.rulings if one.decision == "real"]
        return max([self.surely_real, *ruled])

    @property
    def likely_fault(self) -> Decision:
        return "wrong" if self.amounts else "bots"


@dataclass(frozen=True)
class Screen:
    """Each list has an entry for y and, in a ratio, one for x."""

    rulings: list[list[Rule]]  # people's
    presumed: list[list[Rule]]  # those, and what is presumed of suspects
    suspects: list[list[Suspects]]
    caps: list[float | None]
    history_cap: float | None

    @property
    def serious(self) -> bool:
        return any(band.serious for bands in self.suspects for band in bands)

    def apply(self, moments: Moments) -> Moments:
        """The sums that comparisons read, for all of the screened units or any share of them."""
        return leave_out(self._held(moments), self.presumed)

    def apply_to_balance(self, moments: Moments) -> Moments:
        """A fold's balance groups only gauge its levels, and can do without the faulty values."""
        return self._held(moments.where(~_left_out(moments, self.presumed)))

    def _held(self, moments: Moments) -> Moments:
        if len(self.caps) == 2:
            return capped_together(moments, self.caps)[0]
        return capped(capped(moments, self.caps[Y])[0], self.history_cap, X)[0]

    def as_ruled(self, moments: Moments) -> Moments:
        """The sums for plain figures, which only a person's ruling changes."""
        return leave_out(moments, self.rulings)

    def without_faulty(self, moments: Moments, *, as_ruled: bool = False) -> Moments:
        return moments.where(~_left_out(moments, self.rulings if as_ruled else self.presumed))

    def left_out_units(self, moments: Moments) -> int:
        return int(moments.sums[COUNT, _left_out(moments, self.presumed)].sum())

    def capped_units(self, moments: Moments) -> int:
        return capped_together(moments, self.caps)[1]


def screen(moments: Moments, parts: Sequence[Part], *, cap: bool = True) -> Screen:
    """Suspects are left out until a person rules on them, and never set the cap.

    Capping them would not do: a hundred units at the cap can still choose the winner.
    Without `cap`, only rulings change a value, so even one absurd value is serious.
    """
    rulings = [list(part.rulings) for part in parts]
    kept = moments.where(~_left_out(moments, rulings))
    suspects, presumed = [], [list(part.rulings) for part in parts]
    for column, part in enumerate(parts):
        bands = find_suspects(kept, column, amounts=part.amounts, real_up_to=part.real_up_to)
        if cap:
            presumed[column] += [Rule(part.likely_fault, band.limit) for band in bands[:1]]
        else:
            bands = [replace(band, serious=band.serious or band.absurd) for band in bands]
        suspects.append(bands)
    sound = moments.where(~_left_out(moments, presumed))
    caps: list[float | None] = []
    for column, part in enumerate(parts):
        limit = _sound_cap(sound, column) if cap and not part.bounded else None
        caps.append(limit and max(limit, part.real_up_to))
    history = history_cap(sound) if len(parts) == 1 else None
    return Screen(rulings, presumed, suspects, caps, history)


def leave_out(moments: Moments, rulings: Sequence[Sequence[Rule]]) -> Moments:
    """Drop bots, and count a unit with a wrong value as an average one of those with a value.

    A buyer whose price was garbled still bought: to drop such buyers would count against their arm.
    """
    wrong, bots = _faulty(moments, rulings)
    if not (wrong.any() or bots.any()):
        return moments
    columns = slice(Y_SIZE, Y_SIZE + len(rulings))
    donors = ~wrong & ~bots & (moments.keys[Y_SIZE] != 0)
    if not donors.any():
        return moments.where(~wrong & ~bots)
    keys, origins, sums = moments.keys.copy(), moments.origins.copy(), moments.sums.copy()
    for arm in np.unique(keys[ARM, wrong]):
        in_arm = keys[ARM] == arm
        source = moments.where(donors & in_arm if (donors & in_arm).any() else donors)
        units, filled = source.sums[COUNT].sum(), wrong & in_arm
        mean = source.about(0.0)[[Y, X]].sum(1, keepdims=True) / units
        spread = source.about(mean)[[YY, XX, XY]].sum(1, keepdims=True) / units
        # Copies of an average add no knowledge. This much spread keeps the error as it should be.
        spread *= 2 + divide(sums[COUNT, filled].sum(), units)
        origins[:, filled], keys[columns, filled] = mean, size_of(mean[: len(rulings)])
        sums[np.ix_([Y, X], filled)] = 0
        sums[np.ix_([YY, XX, XY], filled)] = spread * sums[COUNT, filled]
    return Moments(keys, origins, sums).where(~bots)


def _sound_cap(moments: Moments, column: int) -> float | None:
    """While one arm's tail is in doubt, the cap falls to where the other arms' values end."""
    cap = automatic_cap(moments, column)
    if cap is None or (doubted := doubted_tail(moments, column)) is None:
        return cap
    arm, start = doubted
    others = automatic_cap(moments.where(moments.keys[ARM] != arm), column, headroom=1)
    return min(cap, max(start, others or cap))


def _left_out(moments: Moments, rulings: Sequence[Sequence[Rule]]) -> Flags:
    return np.logical_or(*_faulty(moments, rulings))


def _faulty(moments: Moments, rulings: Sequence[Sequence[Rule]]) -> tuple[Flags, Flags]:
    """The groups with wrong values, and those of bots. Each follows the highest limit under it."""
    wrong, bots = np.zeros((2, len(rulings), moments.keys.shape[1]), bool)
    for column, of_part in enumerate(rulings):
        for decision, limit in sorted(of_part, key=lambda ruling: ruling.limit):
            if decision != "real":
                over = np.abs(moments.keys[Y_SIZE + column]) > size_of(limit)
                wrong[column, over], bots[column, over] = decision == "wrong", decision == "bots"
    dropped = np.asarray(bots.any(0))
    return wrong.any(0) & ~dropped, dropped
