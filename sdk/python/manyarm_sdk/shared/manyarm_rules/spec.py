"""All that decides what a unit is served, and nothing of what is measured.

This is an experiment as /api/v1/config sends it. SDKs that are in use read these fields, so a
change of meaning needs a new `hash_version`, for which they ask the server.
"""

from typing import Any, TypedDict

from .conditions import conditions_in

# Every version draws by the same hash. Version 2 reads a dotted name in targeting as a path.
NEWEST_VERSION = 2


class ArmConfig(TypedDict):
    key: str
    payload: Any
    retired: bool


class Spec(TypedDict):
    key: str
    hash_version: int
    status: str
    salt: str
    period: int | None
    weights: list[float]
    arms: list[ArmConfig]  # The first is the control.
    chosen_arm: str | None
    traffic: float
    targeting: dict[str, Any] | None
    group: tuple[str, float, float] | None  # The group's salt, and this slice's start and end.
    testers: dict[str, str]  # Unit to arm key.
    pool: bool


def version_needed(targeting: dict[str, Any] | None) -> int:
    """The lowest `hash_version` whose SDKs read this targeting rightly."""
    has_paths = any("." in condition["attribute"] for condition in conditions_in(targeting))
    return 2 if has_paths else 1
