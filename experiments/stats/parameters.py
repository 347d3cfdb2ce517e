"""Numbers that a person may set, with their bounds."""

import math
from dataclasses import dataclass

import numpy as np

from experiments.errors import BadSetting

# The sizes of a difference whose squares and reciprocals stay well within floating point.
MAGNITUDES = (1e-15, 1e18)


@dataclass(frozen=True)
class Parameter:
    """A method's setting. Bounds are inclusive, and a default of None is worked out from data."""

    label: str
    default: float | None
    minimum: float
    maximum: float
    help: str


def check_number(
    name: str,
    value: object,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    *,
    above: float = -math.inf,
    whole: bool = False,
) -> None:
    """Raise BadSetting unless the value is a number within bounds."""
    if (
        isinstance(value, int | float | np.integer | np.floating)
        and not isinstance(value, bool)
        and -1e300 < value < 1e300
    ):
        number = float(value)
        if minimum <= number <= maximum and number > above and (not whole or number.is_integer()):
            return
    limits = [
        f" {words} {limit:,.10g}"
        for words, limit in (("above", above), ("at least", minimum), ("at most", maximum))
        if math.isfinite(limit)
    ]
    bounds = " and".join(limits)
    bounds = f" of{bounds}" if bounds.startswith(" at") else bounds
    raise BadSetting(name, f"must be a {'whole ' * whole}number{bounds}, not {value!r}.")
