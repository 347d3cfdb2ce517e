"""What arms have in common, when each is one option of each of several factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from numbers import Real
from typing import Self

import numpy as np

from experiments.errors import BadSetting

from .cells import Flags, Floats, Indices

Option = str | int | float | bool
FEWEST_ON_A_CURVE = 3
# How far along a number's range two values stay alike: for its broad shape, and for its detail.
BROAD, DETAILED = 0.5, 0.15
# A pattern with under this share of the strongest one's variance is left out.
FAINT = 1e-4
# Changes with time are shared through at most so many patterns of a factor, and of a number.
CHANGING_OPTIONS, CHANGING_CURVES = 12, 3


def identity(option: object) -> tuple[bool, object]:
    """What tells options apart. Python alone would take true for 1."""
    return isinstance(option, bool | np.bool_), option


def option_label(option: Option) -> str:
    if isinstance(option, str):
        return " ".join(option.replace("\n", " ↵ ").split()) or "(empty)"
    if isinstance(option, bool):
        return "on" if option else "off"
    return f"{option:.15g}"


def is_curve(options: Sequence[object]) -> bool:
    numbers = (isinstance(option, Real) and not isinstance(option, bool) for option in options)
    return len(options) >= FEWEST_ON_A_CURVE and all(numbers)


def worth_in_options(options: Sequence[object]) -> int:
    """How many unrelated options are as much to learn. A curve has a level, a slope and a bend."""
    return FEWEST_ON_A_CURVE if is_curve(options) else len(options)


@dataclass(frozen=True)
class Parts:
    """Patterns are shaped (arms, patterns). Independent coefficients of one size, summed over an
    arm's row, give it an effect of about that size, which it shares with the arms like it."""

    options: tuple[tuple[Option, ...], ...]  # each factor's, the control's first
    codes: Indices  # (arms, factors): the index of each arm's option

    @classmethod
    def of(cls, arms: Sequence[Sequence[Option]]) -> Self:
        _check(arms)
        options, codes = [], []
        for column in zip(*arms, strict=True):
            distinct = {identity(option): option for option in column}
            order = {key: code for code, key in enumerate(distinct)}
            options.append(tuple(distinct.values()))
            codes.append([order[identity(option)] for option in column])
        return cls(tuple(options), np.array(codes, dtype=np.intp).T)

    @property
    def arms(self) -> int:
        return len(self.codes)

    def members(self, factor: int) -> Flags:
        """(options, arms): the arms that have each option."""
        return self.codes[:, factor] == np.arange(len(self.options[factor]))[:, None]

    @cached_property
    def mains(self) -> Floats:
        """An effect for each option that is no point on a curve."""
        return self._side_by_side([self._patterns(factor) for factor in self._named])

    @cached_property
    def curves(self) -> Floats:
        return self._side_by_side([self._patterns(factor) for factor in self._numbers])

    @cached_property
    def details(self) -> Floats:
        """The bends in a curve that its broad shape misses."""
        return self._side_by_side([self._patterns(factor, DETAILED) for factor in self._numbers])

    @cached_property
    def pairs(self) -> Floats:
        """What two options do together, beyond what each does alone."""
        alone = map(self._patterns, range(len(self.options)))
        together = self._side_by_side(
            [
                (first[:, :, None] * second[:, None]).reshape(self.arms, -1)
                for first, second in combinations(alone, 2)
            ]
        )
        return _patterns_of(together @ together.T)

    @cached_property
    def changing(self) -> Floats:
        """How a novelty, or a weekday's effect, is shared by the arms that have one option."""
        few = [factor for factor in self._named if len(self.options[factor]) <= CHANGING_OPTIONS]
        patterns = [self._patterns(factor) for factor in few if len(self.options) > 1]
        patterns += [self._patterns(factor)[:, -CHANGING_CURVES:] for factor in self._numbers]
        return self._side_by_side(patterns) / np.sqrt(max(len(patterns), 1))

    @property
    def _numbers(self) -> list[int]:
        return [factor for factor, options in enumerate(self.options) if is_curve(options)]

    @property
    def _named(self) -> list[int]:
        return [factor for factor, options in enumerate(self.options) if not is_curve(options)]

    def _patterns(self, factor: int, reach: float = BROAD) -> Floats:
        options = self.options[factor]
        likeness = np.eye(len(options))
        if is_curve(options):
            places = _places(np.array(options, dtype=float))
            likeness = np.exp(-(((places[:, None] - places) / reach) ** 2) / 2)
        return _patterns_of(likeness)[self.codes[:, factor]]

    def _side_by_side(self, patterns: Sequence[Floats]) -> Floats:
        return np.hstack([np.zeros((self.arms, 0)), *patterns])


def _places(values: Floats) -> Floats:
    """From 0 to 1, half by value and half by rank, so that 1, 10, 100 and 1,000 stay apart."""
    by_rank = values.argsort().argsort() / (len(values) - 1)
    return ((values - values.min()) / np.ptp(values) + by_rank) / 2


def _patterns_of(covariance: Floats) -> Floats:
    """A root of the covariance of differences, with its strongest pattern last."""
    centre = np.eye(len(covariance)) - 1 / len(covariance)
    variances, patterns = np.linalg.eigh(centre @ covariance @ centre)
    kept = variances > FAINT * max(variances[-1], 1e-6)
    return patterns[:, kept] * np.sqrt(variances[kept])


def _check(arms: Sequence[Sequence[Option]]) -> None:
    lists = (list, tuple, np.ndarray)
    if not isinstance(arms, lists) or not all(isinstance(arm, lists) for arm in arms):
        raise BadSetting("parts", "must have a list of options for each arm.")
    if len({len(arm) for arm in arms}) != 1 or not len(arms[0]):
        raise BadSetting("parts", "must give each arm one option of every factor.")
    for option in (option for arm in arms for option in arm):
        is_number = isinstance(option, int | float | np.integer | np.floating | np.bool_)
        if not (isinstance(option, str) or (is_number and abs(option) <= 1e15)):
            raise BadSetting("parts", f"must be text, flags or ordinary numbers, not {option!r}.")
