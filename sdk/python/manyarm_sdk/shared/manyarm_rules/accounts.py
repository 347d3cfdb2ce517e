"""Which account a unit is in, where an experiment draws accounts rather than units."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from .conditions import follow
from .ids import is_placeholder
from .values import as_sent, as_text

_STORABLE = re.compile(r"[^\0\ud800-\udfff]{1,255}")


def account_finder(attribute: str) -> Callable[[Mapping[str, Any] | None], str | None]:
    """A function from a unit's attributes to its account's id, or to None if they give none.

    As in targeting, a dotted name is a path. A whole number means its decimal spelling. A list of
    several accounts does not say which of them the unit is acting for.
    """
    steps = attribute.split(".")

    def find(attributes: Mapping[str, Any] | None) -> str | None:
        if not attributes:
            return None
        found = as_sent(attributes.get(attribute))
        if found is None and len(steps) > 1:
            found = follow(steps, attributes)
        if isinstance(found, list | tuple) and len(found) == 1:
            found = as_sent(found[0])
        text = str(found) if type(found) is int else as_text(found)
        return text if text and _STORABLE.fullmatch(text) and not is_placeholder(text) else None

    return find
