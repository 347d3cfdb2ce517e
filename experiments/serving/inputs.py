"""Checks on what applications send. Each raises ValueError with a message that names the cause."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from experiments.durations import DAY_US
from experiments.limits import MAX_ATTRIBUTES, MAX_ATTRIBUTES_BYTES, MAX_ID_LENGTH
from experiments.models.fields import json_fault, to_microseconds
from manyarm_rules.ids import is_placeholder

Row = TypeVar("Row")

EARLIEST_US = to_microseconds(datetime(2000, 1, 1, tzinfo=UTC))
FURTHEST_AHEAD_US = 366 * DAY_US

_encode = msgspec.json.Encoder().encode
# Nesting, NUL, or the null that NaN becomes. Most JSON has none, and needs no closer look.
_could_hold_a_fault = re.compile(rb"[\[{]|\\u0000|null").search


def clean_id(value: str | int, name: str, longest: int = MAX_ID_LENGTH) -> str:
    """An integer means its decimal spelling."""
    text = str(value)
    if not 0 < len(text) <= longest:
        raise ValueError(f"{name} must have 1 to {longest} characters.")
    if "\0" in text:
        raise ValueError(f"{name} must not hold a NUL character.")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{name} must be UTF-8 text, with no lone surrogate.") from None
    return text


def clean_unit(value: str | int, name: str) -> str:
    text = clean_id(value, name)
    refuse_placeholder(text, name)
    return text


def refuse_placeholder(unit: str, name: str) -> None:
    if is_placeholder(unit):
        raise ValueError(
            f"{name} is a placeholder such as 'undefined', 'null' or 'guest', which would make "
            "everyone one unit. Send the visitor's own id."
        )


def clean_details(details: dict[str, Any] | None, name: str) -> dict[str, Any] | None:
    """A unit's attributes or an observation's properties; None when there are none."""
    if not details:
        return None
    if len(details) > MAX_ATTRIBUTES:
        raise ValueError(f"{name} may hold at most {MAX_ATTRIBUTES} entries.")
    try:
        text = _encode(details)
    except UnicodeEncodeError:
        raise ValueError(f"{name} must be UTF-8 text, with no lone surrogate.") from None
    except RecursionError:
        raise ValueError(f"{name} is nested too deeply.") from None
    if _could_hold_a_fault(text, 1) and (fault := json_fault(details)):
        raise ValueError(f"{name} {fault}.")
    if len(text) > MAX_ATTRIBUTES_BYTES:
        raise ValueError(f"{name} may take at most {MAX_ATTRIBUTES_BYTES // 1024} KB as JSON.")
    return details


def check_time(microseconds: int, now_us: int, name: str) -> int:
    if not EARLIEST_US <= microseconds <= now_us + FURTHEST_AHEAD_US:
        raise ValueError(f"{name} must be from 2000 on, and at most a year ahead.")
    return microseconds


class Rejection(Struct):
    index: int
    error: str


def read_each(
    items: Iterable[Any], read: Callable[[Any], Row | None]
) -> tuple[list[Row], list[Rejection]]:
    """The rows of the good items. A bad one is rejected alone, and `read` may pass over one."""
    rows, rejected = [], []
    for index, item in enumerate(items):
        try:
            if (row := read(item)) is not None:
                rows.append(row)
        except ValueError as error:
            rejected.append(Rejection(index, error_text(error)))
    return rows, rejected


def error_text(error: Exception) -> str:
    """It may quote half of a surrogate pair, which no reply could hold."""
    return str(error).encode(errors="replace").decode()
