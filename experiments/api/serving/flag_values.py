"""An arm's value as an OpenFeature flag.

Callers ask for one type, and get their default for a value of any other. The unit would then be
enrolled in an arm that it never saw, so all arms of an experiment must give the same type.
"""

import sys
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from manyarm_rules.evaluator import ServedArm


def flag_value(key: str | None, payload: Any, arms: Sequence[ServedArm]) -> Any:
    """UNSET tells the provider to use the caller's default, as no number or object means none."""
    payloads = [arm.payload for arm in arms if arm.payload is not None]
    types = set(map(type, payloads))
    if types == {bool}:
        return not any(payloads) if payload is None else payload
    if types == {int, float} and max(map(abs, payloads)) <= sys.float_info.max:
        return UNSET if payload is None else float(payload)
    if types in ({int}, {float}, {dict}, {list}, {dict, list}):
        return UNSET if payload is None else payload
    if payload is None:
        return key
    return payload if isinstance(payload, str) else msgspec.json.encode(payload).decode()
