"""Counts and users' text as they appear in a message."""

import math
from collections.abc import Iterable, Sequence

from experiments.durations import MINUTES, is_short


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def whole_days(days: float) -> str:
    return plural(math.ceil(days), "day")


def time_span(days: float, max_days: float) -> str:
    """Rounded up, in the units that suit a test of that length."""
    minutes = math.ceil(round(days * 24 * 60, 3))
    if not is_short(max_days) or minutes > 72 * 60:
        return whole_days(days)
    if minutes < 120 and minutes != 60:
        return plural(minutes, "minute")
    hours = math.ceil(minutes / 30) / 2
    return f"{hours:g} hour{'' if hours == 1 else 's'}"


def amount_of_time(amount: float, unit: str) -> str:
    """A setting, exactly. One that is no whole number is told in hours or minutes, if that is."""
    for smaller in ("hour", "minute") if amount % 1 else ():
        count = round(amount * MINUTES[unit] / MINUTES[smaller])
        if count * MINUTES[smaller] / MINUTES[unit] == amount:
            amount, unit = count, smaller
            break
    return f"{amount:.12g} {unit}{'' if amount == 1 else 's'}"


def quoted(text: object) -> str:
    """A cell for a message: short, and with no control character to reach a terminal."""
    shown = "" if text is None else str(text)
    return f"“{printable(shown[:60])}{'…' if len(shown) > 60 else ''}”"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def listed(names: Iterable[str], limit: int = 12) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")


def name_control(name: str) -> str:
    """Its own name is added only where that says something."""
    return "the control" if name.casefold() == "control" else f"the control ({name})"


def in_words(items: Sequence[str], joint: str = "and") -> str:
    """Such as: a, b and c."""
    *others, last = items
    return f"{', '.join(others)} {joint} {last}" if others else last
