"""One experiment from the polled configuration, and what it serves."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

from .assignment import Attributes
from .shared.manyarm_rules import Gate, edges
from .shared.manyarm_rules.hashing import drawer

Choice = tuple[str, str]  # An arm's key, and the reason.


class Experiment:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.salt: str = config["salt"]
        self.period: int | None = config["period"]
        self.has_units: bool = config["has_units"]
        self.payloads = {arm["key"]: arm["payload"] for arm in config["arms"]}
        self.store_key = f"manyarm:{self.salt}:"
        self.store_is_complete = False
        self._status = config["status"]
        self.pool: bool = config["pool"]
        self._arms: list[str] = list(self.payloads)
        self._retired = {arm["key"] for arm in config["arms"] if arm["retired"]}
        self._testers: dict[str, str] = dict(config["testers"])
        self._chosen = config["chosen_arm"]
        self._edges = edges(config["weights"]) if config["weights"] else ()
        self._draw = drawer(self.salt, "arm")
        self._gate = Gate(self.salt, config["traffic"], config["targeting"], *config["group"] or ())

    def regardless(self, unit: str, attributes: Attributes | None) -> Choice | None:
        """What is served whether or not the unit is enrolled, if that is so of anything."""
        if unit in self._testers and self._status != "concluded":
            return self._testers[unit], "tester"
        if self._status in ("running", "closed"):
            return None
        if self._status != "concluded":
            return self._arms[0], self._status
        if self._gate.targets(attributes):
            return self._chosen or self._arms[0], "concluded"
        return self._arms[0], "not_targeted"

    def returning(self, arm: str) -> Choice | None:
        """What a unit enrolled in `arm` is served. None if only the server knows."""
        if arm in self._retired:
            return self._arms[0], "arm_retired"
        return (arm, "assigned") if arm in self.payloads else None

    def newcomer(self, unit: str, attributes: Attributes | None) -> Choice | None:
        """What a unit that is not enrolled is served. None if only the server knows."""
        if self.pool:
            return None
        if self._status == "closed":
            return self._arms[0], "closed"
        if refusal := self._gate.refusal(unit, attributes):
            return self._arms[0], refusal
        return self._arms[bisect_right(self._edges, self._draw(unit))], "assigned"
