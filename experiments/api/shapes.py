"""The JSON that the management routes take and give. The models check the values."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from experiments.limits import MAX_ARMS
from experiments.stats import METHODS

Key = Annotated[str, Meta(pattern="^[-a-zA-Z0-9_]+$", max_length=100)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
MethodName = str
if not TYPE_CHECKING:
    MethodName = Literal[tuple(METHODS)]


class Input(Struct, forbid_unknown_fields=True):
    """A misspelt field is refused, since ignoring it would silently change an experiment."""


def given(body: Struct) -> dict[str, Any]:
    """The fields that the caller sent, as plain values."""
    return msgspec.to_builtins(body)


def requiring(name: str, shape: type[Struct], *required: str, **extra: Any) -> Any:
    """The same shape, with these fields required, and any `extra` ones."""
    fields = [
        (field.name, field.type.__args__[0] if field.name in required else field.type)
        + (() if field.name in required else (UNSET,))
        for field in msgspec.structs.fields(shape)
        if field.name != "version"
    ]
    return msgspec.defstruct(name, [*fields, *extra.items()], bases=(Input,), kw_only=True)


class MetricChanges(Input):
    key: Key | UnsetType = UNSET
    name: Name | UnsetType = UNSET
    description: str | UnsetType = UNSET
    kind: Literal["conversion", "sum", "count", "ratio"] | UnsetType = UNSET
    event: str | UnsetType = UNSET
    filters: list[dict[str, Any]] | UnsetType = UNSET
    window_hours: Positive | UnsetType = UNSET
    delay_hours: float | UnsetType = UNSET
    higher_is_better: bool | UnsetType = UNSET
    cap_outliers: bool | UnsetType = UNSET
    numerator: Key | UnsetType | None = UNSET
    denominator: Key | UnsetType | None = UNSET
    version: Annotated[int, Meta(description="Refuse if edited since.")] | UnsetType = UNSET


NewMetric = requiring("NewMetric", MetricChanges, "key", "name", "kind")
MetricDetail = requiring("MetricDetail", MetricChanges, "key", "name", "kind", version=int)


class ArmDefinition(Input):
    key: Annotated[str, Meta(min_length=1, max_length=100)]
    name: str = ""
    payload: Any = None
    share: Positive = 1.0


class GuardrailDefinition(Input):
    metric: Key
    tolerance: Positive


class TesterDefinition(Input):
    unit: str | int
    arm: str

    def __post_init__(self) -> None:
        self.unit = str(self.unit)


class ExperimentChanges(Input):
    key: Key | UnsetType = UNSET
    name: Name | UnsetType = UNSET
    metric: Key | UnsetType = UNSET
    practical_difference: Positive | UnsetType = UNSET
    arms: Annotated[list[ArmDefinition], Meta(min_length=2, max_length=MAX_ARMS)] | UnsetType = (
        UNSET
    )
    method: MethodName | UnsetType = UNSET
    parameters: dict[str, float | None] | UnsetType = UNSET
    hypothesis: str | UnsetType = UNSET
    description: str | UnsetType = UNSET
    learnings: str | UnsetType = UNSET
    owner: str | UnsetType | None = UNSET
    tags: list[str] | UnsetType = UNSET
    alpha: Positive | UnsetType = UNSET
    min_days: float | UnsetType = UNSET
    max_days: Positive | UnsetType = UNSET
    control_share: Share | UnsetType = UNSET
    required_units: int | UnsetType | None = UNSET
    cadence: Literal["nightly", "hourly"] | UnsetType = UNSET
    ask_first: bool | UnsetType = UNSET
    guardrails: list[GuardrailDefinition] | UnsetType = UNSET
    secondary_metrics: list[Key] | UnsetType = UNSET
    segment_by: list[str] | UnsetType = UNSET
    baseline: float | UnsetType | None = UNSET
    daily_units: int | UnsetType | None = UNSET
    traffic: Share | UnsetType = UNSET
    targeting: dict[str, Any] | UnsetType | None = UNSET
    group: Key | UnsetType | None = UNSET
    group_share: Share | UnsetType = UNSET
    testers: list[TesterDefinition] | UnsetType = UNSET
    members: list[str] | UnsetType = UNSET
    version: Annotated[int, Meta(description="Refuse if edited since.")] | UnsetType = UNSET


_ESSENTIALS = ("key", "name", "metric", "practical_difference", "arms")
NewExperiment = requiring("NewExperiment", ExperimentChanges, *_ESSENTIALS)
ExperimentDetail = requiring(
    "ExperimentDetail",
    ExperimentChanges,
    *_ESSENTIALS,
    status=str,
    version=int,
    weights=dict[str, float],
    retired_arms=list[str],
    chosen_arm=str | None,
    simulated=bool,
    created_at=datetime,
    started_at=datetime | None,
    concluded_at=datetime | None,
    archived_at=datetime | None,
)
