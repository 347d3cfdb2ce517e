"""Reading attribute values as numbers and versions, exactly as the JavaScript SDK does."""

import math
import re
import sys

# PostgreSQL is given these patterns too.
NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
VERSION = re.compile(
    r"[vV]?([0-9]{1,15}(?:\.[0-9]{1,15}){0,3})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
)


def as_number(value: object) -> float | None:
    """A finite number, from a number or from text that spells one."""
    if type(value) is int and -(2**53) <= value <= 2**53:
        return value
    if isinstance(value, str) and NUMBER.fullmatch(value):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) <= sys.float_info.max else None


def as_text(value: object) -> str | None:
    """Text as it is, booleans as JSON spells them, and whole numbers in decimal."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float) and abs(value) < 2**53 and value == int(value):
        return str(int(value))
    return None


def as_version(value: object) -> str | None:
    """Text that sorts as semantic versions do: 1.9 < 1.10.0-beta.2 < 1.10 = v1.10.0+build."""
    found = VERSION.fullmatch(as_text(value) or "")
    if not found:
        return None
    release = "".join(part.zfill(15) for part in found[1].split(".")).ljust(60, "0")
    if not found[2]:
        return release + "~"
    parts = ("0" + p.zfill(15) if p.isdigit() else "1" + p for p in found[2].split("."))
    return release + " ".join(parts)


def as_sent(value: object) -> object:
    """The value that the server would be sent: a Decimal or a UUID travels as text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return (
        value if value is None or isinstance(value, str | int | list | tuple | dict) else str(value)
    )
