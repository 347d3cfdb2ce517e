"""All that decides what a unit is served, and nothing of what is measured.

This is an experiment as /api/v1/config sends it. SDKs that are in use read these fields, so a
change of meaning needs a new `hash_version`, for which they ask the server.
"""

from typing import Any, NotRequired, TypedDict

from .conditions import conditions_in
from .contexts import ContextWeights

# Every version draws by the same hash. Version 2 reads a dotted name in targeting as a path.
# Version 3 has `contexts` and `rule`, version 4 `hold_us`, and version 5 `randomise_by`.
NEWEST_VERSION = 5


class ArmConfig(TypedDict):
    key: str
    payload: Any
    retired: bool


class RuleLine(TypedDict):
    when: dict[str, Any]  # A group of conditions.
    arm: str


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
    contexts: NotRequired[ContextWeights]  # In place of `weights`, where it is personalised.
    rule: NotRequired[list[RuleLine]]  # Shipped: the first line that is met, else `chosen_arm`.
    # Always on: how long a unit keeps an arm before it is drawn afresh. Only live arms are listed.
    hold_us: NotRequired[int]
    randomise_by: NotRequired[str]  # The attribute that holds a unit's account, which is drawn.


def version_needed(spec: Spec) -> int:
    """The lowest `hash_version` whose SDKs read this spec rightly."""
    if "randomise_by" in spec:
        return 5
    if "hold_us" in spec:
        return 4
    if "contexts" in spec or "rule" in spec:
        return 3
    has_paths = any("." in one["attribute"] for one in conditions_in(spec["targeting"]))
    return 2 if has_paths else 1
