"""Whether a new unit may enter an experiment."""

from collections.abc import Mapping
from typing import Any

from .hashing import drawer
from .targeting import compile_targeting


class Gate:
    """An experiment's targeting, its stretch of an exclusion group, and its share of traffic.

    Traffic has a draw of its own, so raising the share admits new units and moves no one.
    """

    __slots__ = ("_group", "_group_end", "_group_start", "_matches", "_share", "_traffic")

    def __init__(
        self,
        salt: str,
        traffic: float = 1.0,
        targeting: Mapping[str, Any] | None = None,
        group_salt: str | None = None,
        group_start: float = 0.0,
        group_end: float = 1.0,
    ) -> None:
        self._matches = compile_targeting(targeting) if targeting else None
        self._share = traffic
        self._traffic = drawer(salt, "traffic") if traffic < 1 else None
        self._group = drawer(group_salt, "group") if group_salt else None
        self._group_start = group_start
        self._group_end = group_end

    def targets(self, attributes: Mapping[str, Any] | None) -> bool:
        return self._matches is None or self._matches(attributes or {})

    def refusal(self, unit: str, attributes: Mapping[str, Any] | None) -> str | None:
        """The reason that the unit may not enter, or None if it may."""
        if self._matches and not self._matches(attributes or {}):
            return "not_targeted"
        if self._group and not self._group_start <= self._group(unit) < self._group_end:
            return "other_experiment"
        if self._traffic and self._traffic(unit) >= self._share:
            return "outside_traffic"
        return None
