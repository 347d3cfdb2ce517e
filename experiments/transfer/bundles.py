"""A bundle's manifest: all that an experiment is but its raw rows, as experiment.json."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from django.core.exceptions import ValidationError
from django.db import transaction
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple, replace

from experiments.audit import Kind, record_activity
from experiments.design import definitions, editing, lifecycle
from experiments.design.rules import clean_rule
from experiments.limits import MAX_BODY_BYTES
from experiments.metrics.editing import (
    LABELS,
    MEASUREMENT,
    PARTICULAR,
    PARTS,
    create_metric,
    describe_metric,
)
from experiments.metrics.events import measured_metrics
from experiments.metrics.ledger import Ledger
from experiments.models import Experiment, Metric, Period
from experiments.models.conditions import respell_filters, spell_out_empty_groups
from experiments.models.fields import validate_json, without_blanks
from experiments.results import health
from experiments.results.rulings import store_ruling
from experiments.serving.context_weights import is_servable
from experiments.wording import quoted
from manyarm_rules.contexts import ContextWeights
from manyarm_rules.spec import RuleLine

from .reading.errors import FileError
from .reading.options import Reading

MANIFEST = "experiment.json"
TABLES = ("assignments", "observations", "links")
READING = Reading(encoding="utf-8-sig", separator="comma", header_line=1, decimal="point")

Moment = Annotated[datetime, Meta(tz=True)]
Weight = Annotated[float, Meta(ge=0, le=1)]
PERIODS_AT_ONCE = 1_000


class ArmState(Struct):
    key: str
    added_at: Moment | None
    retired_at: Moment | None
    retired_reason: str


class PeriodState(Struct):
    started_at: Moment
    weights: list[Weight]
    imported: bool = False
    fold: int | None = None
    contexts: ContextWeights | None = None


class WeightsWithoutBlanks(TypedDict):
    """As `ByArmField` stores a long list."""

    length: int
    blank: Annotated[float, Meta(ge=0, le=0)]
    filled: list[tuple[Annotated[int, Meta(ge=0)], Weight]]


class BundledPeriod(PeriodState):
    weights: list[Weight] | WeightsWithoutBlanks  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if isinstance(self.weights, dict):
            if any(index >= self.arms for index, _ in self.weights["filled"]):
                raise ValueError("a weight belongs to no arm")
        else:
            self.weights = without_blanks(self.weights)

    @property
    def arms(self) -> int:
        return self.weights["length"] if isinstance(self.weights, dict) else len(self.weights)


class RulingState(Struct):
    metric: str
    decision: str
    limit: float
    note: str
    actor: str
    made_at: Moment


class PauseState(Struct):
    started_at: Moment
    ended_at: Moment | None


class DismissalState(Struct):
    check_name: Annotated[str, Meta(pattern=r"^\w{1,50}$")]
    note: Annotated[str, Meta(pattern=r"^[^\x00]*$")]
    dismissed_at: Moment


class State(Struct):
    status: Experiment.Status
    started_at: Moment | None
    paused_at: Moment | None
    paused_for: timedelta
    closed_at: Moment | None
    concluded_at: Moment | None
    imported_until: Moment | None = None


class Manifest(Struct):
    """Format 1 has none of the fields that have a default."""

    format: Literal[1, 2]
    salt: Annotated[str, Meta(pattern=r"^[\w-]{1,32}$")]
    definition: dict[str, Any]
    metrics: list[dict[str, Any]]
    state: State
    chosen_arm: str | None
    arms: list[ArmState]
    periods: list[BundledPeriod]
    rule: list[RuleLine] = []
    rulings: list[RulingState] = []
    pauses: list[PauseState] = []
    dismissals: list[DismissalState] = []
    has_later_rows: bool = False  # from after its decision, so that it can be followed up
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    earlier_updates: health.Inheritance = msgspec.field(default_factory=health.Inheritance)


class GrowingDefinition(Struct):
    arms: Raw = Raw()


class GrowingLists(Struct):
    """The parts of a manifest that grow for as long as its experiment runs, unparsed."""

    definition: GrowingDefinition
    arms: Raw
    periods: Raw


def write_manifest(experiment: Experiment) -> bytes:
    # People and exclusion groups belong to one installation.
    definition = definitions.describe_experiment(experiment) | {"owner": None, "group": None}
    definition["arms"] = list(map(definitions.describe_arm, experiment.arms.all()))
    metrics = measured_metrics(experiment)
    manifest = Manifest(
        format=2,
        salt=experiment.salt,
        definition=definition,
        metrics=[describe_metric(metric) for metric in metrics],
        state=_copy(experiment, State),
        chosen_arm=experiment.chosen_arm.key if experiment.chosen_arm else None,
        rule=experiment.rule,
        arms=[_copy(arm, ArmState) for arm in experiment.arms.all()],
        periods=_bundled_periods(experiment),
        rulings=[
            replace(_copy(ruling, RulingState), metric=ruling.metric.key)
            for ruling in experiment.rulings.filter(metric__in=metrics)
        ],
        pauses=[_copy(pause, PauseState) for pause in experiment.pauses.all()],
        dismissals=[_copy(one, DismissalState) for one in experiment.dismissals.order_by("pk")],
        has_later_rows=has_later_rows(experiment),
        ledger=Ledger.of(experiment),
        earlier_updates=health.bequeath(experiment),
    )
    return msgspec.json.format(msgspec.json.encode(manifest, enc_hook=str))


def has_later_rows(experiment: Experiment) -> bool:
    """Whether events from after its decision count, in a follow-up."""
    return (experiment.is_followed or bool(experiment.follow_up)) and not experiment.expired_at


def _copy(row: object, shape: type[Struct]) -> Any:
    return shape(*(getattr(row, name) for name in shape.__struct_fields__))


def _bundled_periods(experiment: Experiment) -> list[BundledPeriod]:
    return [_copy(one, BundledPeriod) for one in experiment.periods.iterator(PERIODS_AT_ONCE)]


def read_manifest(path: Path) -> Manifest:
    try:
        content = path.read_bytes()
        _check_size(content)
        manifest = msgspec.json.decode(content, type=Manifest)
        started = manifest.state.status != Experiment.Status.DRAFT
        if not (started == bool(manifest.periods) == bool(manifest.state.started_at)):
            raise ValueError("its status, start and periods do not agree")
        if not all(0 < each.arms <= len(manifest.arms) for each in manifest.periods):
            raise ValueError("its weights do not fit its arms")
        if manifest.has_later_rows and not (manifest.chosen_arm and manifest.state.concluded_at):
            raise ValueError("it is followed up, but has no decision")
        if manifest.format == 1 and manifest.state.paused_at:
            manifest.pauses = [PauseState(manifest.state.paused_at, None)]
        _check_pauses(manifest)
        _check_folds(manifest.periods)
        _check_live_arms(manifest)
        _check_contexts(manifest)
        validate_json(msgspec.json.decode(msgspec.json.encode(manifest.earlier_updates)))
    except ValidationError as error:
        raise FileError(f"{MANIFEST} cannot be used: {' '.join(error.messages)}") from None
    except (ValueError, RecursionError) as error:
        raise FileError(f"{MANIFEST} is not that of an exported experiment: {error}.") from None
    return manifest


def _check_size(content: bytes) -> None:
    """The lists that grow are bounded only as any file is, or an export could not come back."""
    if len(content) > MAX_BODY_BYTES:
        lists = msgspec.json.decode(content, type=GrowingLists)
        growing = len(lists.periods) + len(lists.arms) + len(lists.definition.arms)
        if len(content) - growing > MAX_BODY_BYTES:
            raise ValueError(
                f"it is over {MAX_BODY_BYTES // 2**20} MB without its arms and periods"
            )


def _check_folds(periods: list[BundledPeriod]) -> None:
    first = 0
    for number, period in enumerate(periods, 1):
        if period.fold is None:
            first = number
        elif not first or period.fold != first:
            raise ValueError(f"period {number} is folded into one that it does not follow")


def _check_live_arms(manifest: Manifest) -> None:
    if manifest.arms and all(arm.retired_at for arm in manifest.arms):
        raise ValueError("all its arms are retired")
    first = manifest.periods[manifest.ledger.first_period - 1 :][:1]
    if manifest.periods and not (first and first[0].fold is None):
        raise ValueError("its ledger does not fit its periods")


def _check_contexts(manifest: Manifest) -> None:
    names = manifest.definition.get("personalise_by") or []
    if manifest.rule and not manifest.chosen_arm:
        raise ValueError("it has a rule, but no arm for everyone else")
    for number, period in enumerate(manifest.periods, 1):
        if period.contexts and not is_servable(period.contexts, names, period.arms):
            raise ValueError(f"the contexts of period {number} do not fit its attributes and arms")
        validate_json(period.contexts)


def _check_pauses(manifest: Manifest) -> None:
    under_way = [pause.started_at for pause in manifest.pauses if pause.ended_at is None]
    paused_at = manifest.state.paused_at
    if under_way != ([paused_at] if paused_at else []):
        raise ValueError("its status and pauses do not agree")
    if any(pause.ended_at and pause.ended_at < pause.started_at for pause in manifest.pauses):
        raise ValueError("a pause ends before it starts")


def check_bundle(manifest: Manifest, now: datetime) -> Experiment | None:
    """Changes nothing. Returns the experiment if this installation has it already."""
    key = str(manifest.definition.get("key"))
    known = Experiment.objects.filter(key=key).first()
    if known is None:
        with transaction.atomic():
            begin_bundle(manifest, "", now)
            transaction.set_rollback(True)
    elif known.salt != manifest.salt:
        raise FileError(f"Another experiment here has the key {quoted(key)}.")
    elif not known.unfinished and not _has_history(known, manifest):
        raise FileError(f"{known} is here already, and has run differently since the export.")
    return known


def _has_history(experiment: Experiment, manifest: Manifest) -> bool:
    return _bundled_periods(experiment)[: len(manifest.periods)] == manifest.periods


@transaction.atomic
def begin_bundle(manifest: Manifest, actor: str, now: datetime) -> Experiment:
    """An archived draft, which is not listed, and cannot be started, until `finish_bundle`."""
    try:
        for values in manifest.metrics:
            _ensure_metric(values, actor, now)
        targeting = spell_out_empty_groups(manifest.definition.get("targeting"))
        definition = manifest.definition | {"targeting": targeting}
        experiment = editing.create_experiment(definition, actor, now, as_it_was=True)
        if [arm.key for arm in experiment.arms.all()] != [arm.key for arm in manifest.arms]:
            raise ValidationError("Its two lists of arms differ.")
        for ruling in manifest.rulings:
            store_ruling(experiment, *astuple(ruling))
        if manifest.rule:
            clean_rule(experiment, manifest.rule)
    except ValidationError as error:
        raise FileError(f"{MANIFEST} cannot be used: {' '.join(error.messages)}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise FileError(f"{MANIFEST} has a missing or misshapen field: {error}.") from None
    experiment.salt, experiment.archived_at, experiment.unfinished = manifest.salt, now, True
    experiment.save()
    return experiment


def _ensure_metric(values: dict[str, Any], actor: str, now: datetime) -> None:
    blank = describe_metric(Metric())  # a bundle of 0.1.0 lacks the fields of later kinds
    values = {name: blank[name] for name in PARTICULAR} | values
    measurement = {name: values[name] for name in (*MEASUREMENT, *PARTS)}
    measurement["filters"] = respell_filters(measurement["filters"])
    existing = Metric.objects.filter(key=values["key"]).first()
    if existing is None:
        labels = {name: values[name] for name in LABELS}
        create_metric(labels | measurement, actor, now)
    elif any(describe_metric(existing)[name] != v for name, v in measurement.items()):
        raise FileError(f"The metric {quoted(existing.key)} here measures something else.")


def finish_bundle(experiment_id: int, manifest: Manifest) -> None:
    with lifecycle.locked(experiment_id) as experiment:
        if not experiment.unfinished:
            return
        for name, value in msgspec.structs.asdict(manifest.state).items():
            setattr(experiment, name, value)
        for pause in manifest.pauses:
            experiment.pauses.create(**msgspec.structs.asdict(pause))
        _inherit_health(experiment, manifest)
        for arm in manifest.arms:
            experiment.arms.filter(key=arm.key).update(**msgspec.structs.asdict(arm))
        periods = (
            Period(experiment=experiment, number=number, **msgspec.structs.asdict(period))
            for number, period in enumerate(manifest.periods, 1)
        )
        Period.objects.bulk_create(periods, batch_size=PERIODS_AT_ONCE)
        experiment.period = experiment.periods.last()
        experiment.chosen_arm = experiment.arms.filter(key=manifest.chosen_arm).first()
        experiment.rule, experiment.is_followed = manifest.rule, manifest.has_later_rows
        if experiment.is_always_on:
            experiment.ledger = msgspec.to_builtins(manifest.ledger)
        experiment.archived_at, experiment.unfinished = None, False


def _inherit_health(experiment: Experiment, manifest: Manifest) -> None:
    experiment.inherited = msgspec.to_builtins(manifest.earlier_updates)
    for one in manifest.dismissals:
        experiment.dismissals.create(**msgspec.structs.asdict(one))
        text = f"Dismissed {one.check_name} before the export: {one.note}"
        record_activity(experiment, Kind.DISMISSED, text, "Import", one.dismissed_at)
