"""Field types and validators that several models share."""

import json
import math
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from experiments.limits import (
    MAX_COMBINATIONS,
    MAX_NESTING,
    MAX_PAYLOAD_BYTES,
    MAX_VALUE,
    SMALLEST_AMOUNT,
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    return EPOCH + microseconds * MICROSECOND


def new_salt() -> str:
    return secrets.token_hex(8)


class IdField(models.TextField):
    """Text compared byte by byte, which makes PostgreSQL's indexes on it much cheaper."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}


class ByArmField(models.JSONField):
    """JSON with lists by arm index. An always-on experiment's are blank for nearly all the arms
    that it ever had, so a long list is stored without its blanks."""

    def get_prep_value(self, value: Any) -> Any:
        return without_blanks(super().get_prep_value(value))

    def from_db_value(self, value: Any, expression: Any, connection: BaseDatabaseWrapper) -> Any:
        return _with_blanks(super().from_db_value(value, expression, connection))


def without_blanks(value: Any) -> Any:
    if isinstance(value, dict) and "weights" in value:
        return value | {"weights": list(map(without_blanks, value["weights"]))}
    if not isinstance(value, list) or len(value) <= MAX_COMBINATIONS:
        return value
    blank = None if None in value else 0.0
    filled = [(index, one) for index, one in enumerate(value) if one != blank]
    return {"length": len(value), "blank": blank, "filled": filled}


def _with_blanks(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "weights" in value:
        return value | {"weights": list(map(_with_blanks, value["weights"]))}
    whole = [value["blank"]] * value["length"]
    for index, one in value["filled"]:
        whole[index] = one
    return whole


def validate_positive(value: float) -> None:
    if not value > 0:
        raise ValidationError("Enter a number above zero.")
    if not SMALLEST_AMOUNT <= value <= MAX_VALUE:  # or its square would be zero or infinite
        raise ValidationError(f"Enter a number from {SMALLEST_AMOUNT:g} to {MAX_VALUE:g}.")


def json_fault(value: Any, depth: int = 0) -> str | None:
    """Why one of the two databases could not store this JSON value, if it could not."""
    if isinstance(value, str):
        return "holds a NUL character" if "\0" in value else None
    if isinstance(value, float):
        return None if math.isfinite(value) else "holds a number that is not finite"
    if not isinstance(value, dict | list):
        return None
    if depth >= MAX_NESTING:
        return f"is nested more than {MAX_NESTING} deep"
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    return next(filter(None, (json_fault(part, depth + 1) for part in parts)), None)


def validate_json(value: Any) -> None:
    if fault := json_fault(value):
        raise ValidationError(f"This {fault}.")
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValidationError("This holds half of a surrogate pair, which is not text.") from None


def validate_payload(value: Any) -> None:
    validate_json(value)
    if len(json.dumps(value, ensure_ascii=False).encode()) > MAX_PAYLOAD_BYTES:
        raise ValidationError(f"A payload may hold at most {MAX_PAYLOAD_BYTES // 1024} KB.")
