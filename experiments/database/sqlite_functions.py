"""Python functions that queries on SQLite can call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from manyarm_rules.conditions import Matcher, compile_condition
from manyarm_rules.contexts import context_finder


def add_functions(connection: Any, **signal: Any) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("manyarm_meets", 3, _meets, deterministic=True)
        connection.connection.create_function("manyarm_context", 2, _context, deterministic=True)


@lru_cache(maxsize=1024)
def _meets(condition: str, stored: str | None, fallback: float | None) -> bool:
    """Whether stored JSON meets a condition. Values repeat, so most answers are remembered.

    `stored` is the whole object, or a list of its two members that the condition can read: the
    one with its full name, and the one where its path starts. `fallback` replaces the former
    when that is missing.
    """
    name, start, matches = _compiled(condition)
    found = msgspec.json.decode(stored or "null") or {}
    if isinstance(found, list):
        found = {name: found[0], start: found[1]}
    if found.get(name) is None:
        found[name] = fallback
    return matches(found)


@lru_cache(maxsize=256)
def _compiled(text: str) -> tuple[str, str, Matcher]:
    condition = msgspec.json.decode(text)
    name = condition["attribute"]
    return name, name.partition(".")[0], compile_condition(condition)


def _context(codings: str, attributes: str | None) -> int:
    return _finder(codings)(msgspec.json.decode(attributes or "null") or {})


@lru_cache(maxsize=64)
def _finder(codings: str) -> Callable[[dict[str, Any]], int]:
    return context_finder(msgspec.json.decode(codings))
