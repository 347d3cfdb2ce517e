"""What a method is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from experiments.stats.aggregates.cells import Flags, Floats, Indices
from experiments.stats.parameters import Parameter

from .looks import Look

FLOOR = Parameter(
    "Traffic floor", 0.002, 0, 0.5, "The least share of traffic that each arm keeps, as a fraction."
)


class Choice(NamedTuple):
    """The arm that a method would stop on, and its progress: it stops at 1 or more."""

    arm: Indices
    progress: Floats


def clears_control(look: Look, arm: Indices) -> Flags:
    return look.evidence(arm)[..., 0] >= 1


def until_minimum_days(look: Look) -> Floats:
    youngest = np.where(look.active, look.arm_days, np.inf).min(-1)
    return np.maximum(look.plan.min_days - youngest, 0)


@dataclass(frozen=True, kw_only=True)
class Method:
    """`weigh` gives raw weights, in any scale. `review` adds floors, waits and verdicts.

    A `textbook` method weighs arms by their effects so far. Lasting effects may change its choice
    and hold back its stop, but never move its weights or bring its stop forward.
    """

    label: str
    summary: str
    position: int
    parameters: Mapping[str, Parameter]
    weigh: Callable[[Look], Floats]
    choose: Callable[[Look], Choice]
    proves: Callable[[Look, Indices], Flags] = clears_control
    days_to_wait: Callable[[Look], Floats] = until_minimum_days
    textbook: bool = False
    adaptive: bool = True
    ends: bool = True
    falls_back_to_control: bool = False
