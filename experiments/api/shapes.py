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
Version = Annotated[int, Meta(description="Refuse if edited since.")]
Share = Annotated[float, Meta(ge=0, le=1)]
MetricKind = Literal["conversion", "sum", "count", "ratio"]
MethodName = str
if not TYPE_CHECKING:
    MethodName = Literal[tuple(METHODS)]


class Input(Struct, forbid_unknown_fields=True):
    """A misspelt field is refused, since ignoring it would silently change an experiment."""


def given(body: Struct) -> dict[str, Any]:
    """The fields that the caller sent, as plain values."""
    return msgspec.to_builtins(body)


class MetricFields(Input, kw_only=True):
    key: Key | UnsetType = UNSET
    name: Name | UnsetType = UNSET
    description: str | UnsetType = UNSET
    kind: MetricKind | UnsetType = UNSET
    event: str | UnsetType = UNSET
    filters: list[dict[str, Any]] | UnsetType = UNSET
    window_hours: Positive | UnsetType = UNSET
    delay_hours: float | UnsetType = UNSET
    higher_is_better: bool | UnsetType = UNSET
    cap_outliers: bool | UnsetType = UNSET
    numerator: Key | UnsetType | None = UNSET
    denominator: Key | UnsetType | None = UNSET


class MetricChanges(MetricFields, kw_only=True):
    version: Version | UnsetType = UNSET


class NewMetric(MetricFields, kw_only=True):
    key: Key
    name: Name
    kind: MetricKind


class MetricDetail(NewMetric, kw_only=True):
    version: int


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


Arms = Annotated[list[ArmDefinition], Meta(min_length=2, max_length=MAX_ARMS)]


class ExperimentFields(Input, kw_only=True):
    key: Key | UnsetType = UNSET
    name: Name | UnsetType = UNSET
    metric: Key | UnsetType = UNSET
    practical_difference: Positive | UnsetType = UNSET
    arms: Arms | UnsetType = UNSET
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


class ExperimentChanges(ExperimentFields, kw_only=True):
    version: Version | UnsetType = UNSET


class NewExperiment(ExperimentFields, kw_only=True):
    key: Key
    name: Name
    metric: Key
    practical_difference: Positive
    arms: Arms


class ExperimentDetail(NewExperiment, kw_only=True):
    status: str
    version: int
    weights: dict[str, float]
    retired_arms: list[str]
    chosen_arm: str | None
    simulated: bool
    created_at: datetime
    started_at: datetime | None
    concluded_at: datetime | None
    archived_at: datetime | None
