"""All that decides what a unit is served, and nothing of what is measured.

This is an experiment as /api/v1/config sends it. SDKs that are in use read these fields, so a
change of meaning needs a new `hash_version`, for which they ask the server.
"""

from typing import Any, TypedDict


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
