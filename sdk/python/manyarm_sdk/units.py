"""The ways to name a unit: by its id, or by a token that also holds its arms."""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from numbers import Integral
from uuid import UUID

from .shared.manyarm_rules import draw
from .shared.manyarm_rules.ids import is_placeholder

MAX_UNIT_LENGTH = 255
MAX_TOKEN_ARMS = 40  # Keeps a token inside a 4 KB cookie.
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # UTF-8 cannot carry one.


class Token:
    """One unit's arms, for the application to keep as `str(token)` in a cookie or a column.

    Say `new=True` only for an id made just now: the token then holds every arm that the unit has,
    and a LocalClient never needs to ask. Text that is damaged, or another unit's, is ignored.
    """

    __slots__ = ("arms", "complete", "unit")

    def __init__(self, unit: str | int | UUID, text: str | None = None, *, new: bool = False):
        self.unit = unit_id(unit)
        self.complete = new
        self.arms: dict[str, str] = {}
        if text:
            self._read(text)

    def remember(self, salt: str, arm: str) -> None:
        self.arms[salt[:8]] = arm
        if len(self.arms) > MAX_TOKEN_ARMS:
            del self.arms[next(iter(self.arms))]
            self.complete = False

    def recall(self, salt: str) -> str | None:
        return self.arms.get(salt[:8])

    def __str__(self) -> str:
        content = [self._owner(), self.complete, list(self.arms.items())]
        text = json.dumps(content, separators=(",", ":"), ensure_ascii=False)
        return urlsafe_b64encode(text.encode()).decode().rstrip("=")

    def _owner(self) -> int:
        return int(draw("", "token", self.unit) * 2**48)

    def _read(self, text: str) -> None:
        try:
            owner, complete, pairs = json.loads(urlsafe_b64decode(text + "=="))
            arms = {str(salt): str(arm) for salt, arm in pairs}
        except (ValueError, TypeError, RecursionError):
            return
        if owner == self._owner():
            self.complete, self.arms = complete is True, arms


Unit = str | int | UUID | Token


def unit_id(unit: object) -> str:
    """The unit as the server spells it, or "" for something that cannot be a unit."""
    if isinstance(unit, str):
        usable = len(unit) <= MAX_UNIT_LENGTH and "\0" not in unit and not is_placeholder(unit)
        return unit if usable and (unit.isascii() or not _SURROGATE.search(unit)) else ""
    if isinstance(unit, Token):
        return unit.unit
    if isinstance(unit, UUID):
        return str(unit) if unit.int else ""
    if isinstance(unit, Integral) and not isinstance(unit, bool):
        return str(unit)
    return ""
