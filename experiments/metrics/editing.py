"""Creating, changing and deleting metrics. Values are plain JSON, with parts named by key."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet

from experiments.audit import Kind, record_activity
from experiments.edits import changes_between, check_storable, check_version, find_named
from experiments.errors import Refused
from experiments.models import Experiment, Metric
from experiments.models.conditions import respell_filters

from .events import parts_of
from .kinds import KINDS, kind_of

LABELS = ("key", "name", "description")
# Fields that one kind alone has, and that any other must leave empty.
PARTICULAR = ("quantile", "steps", "subtract_event", "subtract_window_hours")
MEASUREMENT = (
    *("kind", "event", "filters", "window_hours", "delay_hours", "higher_is_better"),
    *("cap_outliers", *PARTICULAR),
)
PARTS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in kind.parts))


def describe_metric(metric: Metric) -> dict[str, Any]:
    parts = {name: getattr(getattr(metric, name), "key", None) for name in PARTS}
    return {name: getattr(metric, name) for name in (*LABELS, *MEASUREMENT)} | parts


def _ratios_using(metric: Metric) -> QuerySet[Metric]:
    return Metric.objects.filter(Q(numerator=metric) | Q(denominator=metric))


def experiments_using(metric: Metric) -> QuerySet[Experiment]:
    """Those that measure it in any role, or measure a ratio made from it."""
    metrics = Metric.objects.filter(pk=metric.pk) | _ratios_using(metric)
    return Experiment.objects.filter(
        Q(metric__in=metrics) | Q(secondary_metrics__in=metrics) | Q(guardrails__metric__in=metrics)
    ).distinct()


def create_metric(values: Mapping[str, Any], actor: str, now: datetime) -> Metric:
    with transaction.atomic():
        metric = _blank_metric(values)
        _write(metric, _as_stored(values))
        if "cap_outliers" not in values and _parts_are_uncapped(metric):
            metric.cap_outliers = False
            metric.save()
        record_activity(None, Kind.METRIC_CREATED, f"Created the metric {metric}.", actor, now)
    return metric


def _blank_metric(values: Mapping[str, Any]) -> Metric:
    kind = KINDS.get(values.get("kind", ""))
    return Metric(window_hours=kind.window_hours) if kind else Metric()


def _parts_are_uncapped(metric: Metric) -> bool:
    """A ratio obeys its own setting alone, which its parts supply when none is given."""
    settings = [part.cap_outliers for part in parts_of(metric) if kind_of(part).is_capped]
    return bool(settings) and not any(settings)


def edit_metric(
    metric_id: int,
    values: Mapping[str, Any],
    actor: str,
    now: datetime,
    *,
    seen: Mapping[str, Any] | None = None,
    version: int | None = None,
) -> Metric:
    with transaction.atomic():
        metric = Metric.objects.select_for_update(no_key=True).get(pk=metric_id)
        check_version(metric, version)
        before = describe_metric(metric)
        values = changes_between(before, _as_stored(values), seen)
        changed = {name: [before[name], new] for name, new in values.items()}
        if not changed:
            return metric
        started = experiments_using(metric).exclude(status=Experiment.Status.DRAFT)
        if changed.keys() - {"name", "description"} and (experiment := started.first()):
            raise Refused(
                f"{experiment} has measured this metric, so only its name and description can "
                "change. Make a new metric instead."
            )
        kind = KINDS.get(values.get("kind", ""))
        if kind and not kind.is_simple and _ratios_using(metric).exists():
            raise Refused(
                f"This metric is part of a ratio, so it cannot become a {values['kind']}."
            )
        metric.version += 1
        _write(metric, values)
        text = f"Changed the metric {metric}."
        record_activity(None, Kind.METRIC_EDITED, text, actor, now, changed)
    return metric


def why_metric_kept(metric: Metric) -> str | None:
    """Why it cannot be deleted, if it cannot."""
    if experiment := experiments_using(metric).first():
        return f"The experiment {experiment} measures it."
    if ratio := _ratios_using(metric).first():
        return f"The ratio {ratio} is made from it."
    return None


@transaction.atomic
def delete_metric(metric: Metric, actor: str, now: datetime) -> None:
    if reason := why_metric_kept(metric):
        raise Refused(f"The metric {metric} cannot be deleted. {reason}")
    record_activity(None, Kind.ITEM_DELETED, f"Deleted the metric {metric}.", actor, now)
    metric.delete()


def _as_stored(values: Mapping[str, Any]) -> Mapping[str, Any]:
    check_storable(values)
    if "filters" not in values:
        return values
    return {**values, "filters": respell_filters(values["filters"])}


def unsaved_metric(values: Mapping[str, Any]) -> Metric:
    """One that could be measured, though it may have no name or key yet."""
    metric = _blank_metric(values)
    _fill(metric, {**_as_stored(values), "name": "this metric"}, unchecked=LABELS)
    return metric


def _write(metric: Metric, values: Mapping[str, Any]) -> None:
    _fill(metric, values)
    metric.save()


def _fill(metric: Metric, values: Mapping[str, Any], unchecked: Collection[str] = ()) -> None:
    for name, value in values.items():
        if name in PARTS and value:
            value = find_named(Metric, name, key=value)
        setattr(metric, name, value)
    if metric.kind in KINDS and (complete := kind_of(metric).complete):
        complete(metric)
    errors: dict[str, Any] = dict(islice(_misfits(metric), 1))
    try:
        metric.full_clean(exclude=unchecked)
    except ValidationError as error:
        errors |= error.message_dict
    if errors:
        raise ValidationError(errors)


def _misfits(metric: Metric) -> Iterator[tuple[str, str]]:
    """The fields that do not suit the metric's kind, each with its problem."""
    if metric.kind not in KINDS:
        yield "kind", f"A metric's kind is one of {', '.join(KINDS)}."
        return
    for name, other in KINDS.items():
        for field in other.fields:
            is_foreign = field in (*PARTS, *PARTICULAR) and field not in kind_of(metric).fields
            if is_foreign and getattr(metric, field):
                yield field, f"Only a {name} has {'' if field.endswith('s') else 'a '}{field}."
    yield from kind_of(metric).check(metric)
