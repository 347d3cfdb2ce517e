"""The answer to `assign` and `preview`."""

from typing import Any, NamedTuple

from .shared.manyarm_rules.evaluator import Attributes
from .units import Unit


class Assignment(NamedTuple):
    """The arm to show, and why. Only an `enrolled` unit counts in the results."""

    experiment: str
    arm: str | None
    payload: Any
    enrolled: bool
    reason: str
    period: int | None
    unit: Unit
    attributes: Attributes | None


def fallback(experiment: str, unit: Unit, default: str | None, reason: str) -> Assignment:
    return Assignment(experiment, default, None, False, reason, None, unit, None)
