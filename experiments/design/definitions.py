"""An experiment's definition as plain JSON values.

The API, the admin's forms, the history and duplication all speak this one form, in which
related things are named by key.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import models

from experiments.durations import HOUR_US
from experiments.edits import check_storable, find_named
from experiments.errors import BadSetting
from experiments.limits import MAX_ARMS, MAX_ARMS_EVER, MAX_COMBINATIONS, MAX_PERSONALISED_ARMS
from experiments.metrics.events import hours_to_close, is_net
from experiments.models import Arm, ExclusionGroup, Experiment, Guardrail, Metric, Tag, Tester
from experiments.models.conditions import respell_conditions
from experiments.stats import METHODS

from .accounts import check_accounts
from .fields import FIELDS

PLAIN_FIELDS = [
    column.name
    for column in Experiment._meta.fields
    if column.name in FIELDS and not column.is_relation
] + ["factors"]
IMPERSONAL_METHODS = ("thompson", "ucb", "epsilon_greedy", "epsilon_decay")
ARM_DEFAULTS = {"name": "", "payload": None, "share": 1.0}


class InvalidPlan(ValidationError):
    """The fields are each valid, but `Plan` refuses them."""

    def __init__(self, setting: BadSetting) -> None:
        super().__init__(str(setting))
        self.setting = setting


class InvalidItem(ValidationError):
    """One field of one item in a list, such as the second arm's key. A form marks just that."""

    def __init__(self, items: str, index: int, field: str, complaint: str) -> None:
        place = f"{items.removesuffix('s').capitalize()} {index + 1}, {field}"
        super().__init__({items: f"{place}: {complaint}"})
        self.items, self.index, self.field, self.complaint = items, index, field, complaint


def blank_definition() -> dict[str, Any]:
    defaults = Experiment()
    arms = [ARM_DEFAULTS | {"key": "", "name": name} for name in ("Control", "Variant")]
    return (
        {name: [] if field.most else None for name, field in FIELDS.items()}
        | {name: getattr(defaults, name) for name in PLAIN_FIELDS}
        | {"arms": arms}
    )


def describe_experiment(experiment: Experiment) -> dict[str, Any]:
    arms = {arm.pk: arm for arm in experiment.listed_arms()}
    guardrails = list(experiment.guardrails.all())
    models.prefetch_related_objects(guardrails, "metric")
    return {name: getattr(experiment, name) for name in PLAIN_FIELDS} | {
        "metric": experiment.metric.key,
        "owner": experiment.owner.get_username() if experiment.owner else None,
        "group": experiment.group.key if experiment.group else None,
        "tags": [tag.name for tag in experiment.tags.all()],
        "secondary_metrics": [metric.key for metric in experiment.secondary_metrics.all()],
        "guardrails": [
            {"metric": guardrail.metric.key, "tolerance": guardrail.tolerance}
            for guardrail in guardrails
        ],
        "arms": list(map(describe_arm, arms.values())),
        "testers": [
            {"unit": tester.unit, "arm": arms[tester.arm_id].key}
            for tester in experiment.testers.all()
            if tester.arm_id in arms
        ],
    }


def describe_arm(arm: Arm) -> dict[str, Any]:
    return {"key": arm.key} | {name: getattr(arm, name) for name in ARM_DEFAULTS}


def write_definition(experiment: Experiment, values: Mapping[str, Any]) -> None:
    """Validate and store any part of a definition, inside the caller's transaction."""
    check_storable(values)
    for name, field in FIELDS.items():
        if field.most and len(values.get(name, ())) > field.most:
            raise ValidationError({name: f"Give at most {field.most:,}."})
    for name in values.keys() & PLAIN_FIELDS:
        setattr(experiment, name, values[name])
    if "metric" in values:
        experiment.metric = find_named(Metric, "metric", key=values["metric"])
    if "owner" in values:
        owner = values["owner"]
        experiment.owner = find_named(User, "owner", username=owner) if owner else None
    if "group" in values:
        group = values["group"]
        experiment.group = find_named(ExclusionGroup, "group", key=group) if group else None
    experiment.targeting = respell_conditions(experiment.targeting) or None
    experiment.full_clean(exclude=[f.name for f in Experiment._meta.fields if not f.editable])
    experiment.save()

    if "arms" in values:
        _write_arms(experiment, values["arms"])
    if "tags" in values:
        _write_tags(experiment, values["tags"])
    if "secondary_metrics" in values:
        experiment.secondary_metrics.set(
            find_named(Metric, "secondary_metrics", key=key) for key in values["secondary_metrics"]
        )
    if "guardrails" in values:
        _write_guardrails(experiment, values["guardrails"])
    if "testers" in values:
        _write_testers(experiment, values["testers"])
    check_accounts(experiment)
    _check_refunds(experiment)
    set_hold(experiment)
    arms = experiment.listed_arms()
    if experiment.personalise_by and (reason := _why_not_personalised(experiment, len(arms))):
        raise ValidationError({"personalise_by": reason})
    try:
        experiment.plan(arms)
    except BadSetting as error:
        raise InvalidPlan(error) from None


def _check_refunds(experiment: Experiment) -> None:
    """In a pool, net revenue would pass for net while it was nearly all gross."""
    if not experiment.is_pool:
        return
    by_field = {
        "metric": [experiment.metric],
        "guardrails": [guardrail.metric for guardrail in experiment.guardrails.all()],
        "secondary_metrics": list(experiment.secondary_metrics.all()),
    }
    for field, metrics in by_field.items():
        if net := next(filter(is_net, metrics), None):
            reason = "A pool's windows end at each new split, before refunds have come"
            raise ValidationError({field: f"{reason}, so it cannot measure {net}."})


def set_hold(experiment: Experiment) -> None:
    """Always on, a unit keeps its arm until the metric and the guardrails have measured it."""
    hold_us = None
    if experiment.is_always_on:
        guarded = (one.metric for one in experiment.guardrails.select_related("metric"))
        hold_us = max(round(max(map(hours_to_close, (experiment.metric, *guarded))) * HOUR_US), 1)
    if hold_us != experiment.hold_us:
        experiment.hold_us = hold_us
        experiment.save(update_fields=["hold_us"])


def _why_not_personalised(experiment: Experiment, arms: int) -> str | None:
    if experiment.is_pool:
        return "A pool's members are dealt out in set shares, so it cannot be personalised."
    if arms > MAX_PERSONALISED_ARMS and not experiment.is_always_on:
        return f"A personalised experiment has at most {MAX_PERSONALISED_ARMS} arms, not {arms}."
    if experiment.method in IMPERSONAL_METHODS:
        return (
            f"{METHODS[experiment.method].label} gives every unit the same weights. To "
            "personalise, set the method to earn, prove or fixed."
        )
    return None


def clean_item(row: models.Model, items: str, index: int) -> None:
    try:
        row.clean_fields(
            exclude=[f.name for f in row._meta.fields if f.is_relation or not f.editable]
        )
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise InvalidItem(items, index, name, messages[0]) from None


def require_distinct(items: Sequence[Mapping[str, Any]], name: str, field: str) -> None:
    seen = set()
    for index, item in enumerate(items):
        if item[name] in seen:
            complaint = f"“{item[name]}” is listed twice. Change or remove one of them."
            raise InvalidItem(field, index, name, complaint)
        seen.add(item[name])


def _write_tags(experiment: Experiment, names: Sequence[str]) -> None:
    """A tag that exists in another letter case is that tag."""
    for index, name in enumerate(names):
        clean_item(Tag(name=name), "tags", index)
    stored = set(Tag.objects.values_list("name", flat=True)) if names else set()
    spellings = {name.casefold(): name for name in sorted(stored)}
    names = [one if one in stored else spellings.setdefault(one.casefold(), one) for one in names]
    experiment.tags.set(Tag.objects.get_or_create(name=name)[0] for name in names)


def _write_arms(experiment: Experiment, items: Sequence[Mapping[str, Any]]) -> None:
    most = MAX_ARMS_EVER if experiment.is_always_on else MAX_ARMS  # a bundle has the retired too
    if not (experiment.factors or 2 <= len(items) <= most):
        raise ValidationError({"arms": f"Give 2 to {MAX_ARMS} arms, with the control first."})
    require_distinct(items, "key", "arms")
    existing = {arm.key: arm for arm in experiment.arms.all()}
    arms = [existing.pop(item["key"], Arm(experiment=experiment)) for item in items]
    for index, (arm, item) in enumerate(zip(arms, items, strict=True)):
        arm.index, arm.key = index, item["key"]
        for name, default in ARM_DEFAULTS.items():
            setattr(arm, name, item.get(name, default))
        clean_item(arm, "arms", index)
    experiment.arms.filter(key__in=existing).delete()
    # Step aside first, or two arms that swap places would share an index for a moment.
    experiment.arms.update(index=models.F("index") + MAX_COMBINATIONS)
    Arm.objects.bulk_update([arm for arm in arms if arm.pk], ["index", *ARM_DEFAULTS])
    Arm.objects.bulk_create([arm for arm in arms if not arm.pk])


def _write_guardrails(experiment: Experiment, items: Sequence[Mapping[str, Any]]) -> None:
    require_distinct(items, "metric", "guardrails")
    experiment.guardrails.all().delete()
    for index, item in enumerate(items):
        metric = find_named(Metric, "guardrails", key=item["metric"])
        guardrail = Guardrail(experiment=experiment, metric=metric, tolerance=item["tolerance"])
        clean_item(guardrail, "guardrails", index)
        guardrail.save()


def _write_testers(experiment: Experiment, items: Sequence[Mapping[str, Any]]) -> None:
    require_distinct(items, "unit", "testers")
    arms = {arm.key: arm for arm in experiment.arms.all()}
    testers = []
    for index, item in enumerate(items):
        if item["arm"] not in arms:
            raise ValidationError({"testers": f"There is no arm {item['arm']!r}."})
        testers.append(Tester(experiment=experiment, unit=item["unit"], arm=arms[item["arm"]]))
        clean_item(testers[-1], "testers", index)
    experiment.testers.all().delete()
    Tester.objects.bulk_create(testers)
