"""Creating and changing experiments, and the edits that a started one refuses.

Values are a definition, or part of one, as `describe_experiment` gives it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from experiments.audit import record_activity
from experiments.database.change_signal import announce_change
from experiments.edits import differs
from experiments.errors import Refused, Stale
from experiments.models import Experiment

from .definitions import ARM_DEFAULTS, describe_experiment, write_definition
from .lifecycle import locked, reweigh

_RULE = "Changing the rule after seeing data would void the verdict's error rates."
FIXED_ONCE_STARTED = {
    "key": "Applications ask for the experiment by this key.",
    "metric": "Picking the metric after seeing data would find a winner by chance.",
    "group": "Units would move between the group's experiments.",
    "group_share": "Units would move between the group's experiments.",
    "members": "Periods with different members could not be compared.",
} | dict.fromkeys(
    ("practical_difference", "method", "parameters", "alpha", "min_days", "required_units"), _RULE
)
OPEN_ONCE_CONCLUDED = {
    *("name", "hypothesis", "description", "learnings", "owner", "tags", "targeting", "testers")
}


def create_experiment(values: Mapping[str, Any], actor: str, now: datetime) -> Experiment:
    for name in ("metric", "arms"):
        if name not in values:
            raise ValidationError({name: "This field is required."})
    with transaction.atomic():
        experiment = Experiment(created_at=now)
        write_definition(experiment, values)
        record_activity(experiment, "created", "Created the draft.", actor, now)
        announce_change()
    return experiment


def edit_experiment(
    experiment_id: int,
    values: Mapping[str, Any],
    actor: str,
    now: datetime,
    *,
    seen: Mapping[str, Any] | None = None,
    version: int | None = None,
) -> Experiment:
    """Apply an edit, or raise ValidationError, Refused or Stale and change nothing.

    `seen` is the definition that the editor started from. With it, two people's edits to
    different fields both stand, and a clash on one field is refused. `version` instead
    refuses the edit if anyone has edited since.
    """
    with locked(experiment_id) as experiment:
        if version is not None and version != experiment.version:
            raise Stale(f"Someone edited this experiment, now at version {experiment.version}.")
        before = describe_experiment(experiment)
        values = dict(values)
        if "arms" in values:
            values["arms"] = [ARM_DEFAULTS | dict(arm) for arm in values["arms"]]
        changes = {name: new for name, new in values.items() if differs(new, before[name])}
        if seen is not None:
            changes = {name: new for name, new in changes.items() if differs(new, seen[name])}
            if clashes := [_label(name) for name in changes if differs(before[name], seen[name])]:
                raise Stale(f"Someone else changed {', '.join(clashes)} while you were editing.")
        _apply(experiment, before, changes, actor, now)
    return experiment


def add_arm(experiment_id: int, arm: Mapping[str, Any], actor: str, now: datetime) -> Experiment:
    with locked(experiment_id) as experiment:
        before = describe_experiment(experiment)
        _apply(experiment, before, {"arms": [*before["arms"], arm]}, actor, now)
    return experiment


def copy_of(experiment: Experiment) -> dict[str, Any]:
    """The definition for a new draft like this experiment, under a key that is free."""
    stem = f"{experiment.key[:90]}-copy"
    taken = set(Experiment.objects.filter(key__startswith=stem).values_list("key", flat=True))
    keys = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return describe_experiment(experiment) | {
        "key": next(key for key in keys if key not in taken),
        "name": f"{experiment.name[:190]} (copy)",
        "learnings": "",
        "required_units": None,
    }


def why_fixed(experiment: Experiment, name: str) -> str | None:
    """Why this field can no longer change at all, if it cannot."""
    if experiment.status == Experiment.Status.DRAFT:
        return None
    if experiment.status == Experiment.Status.CONCLUDED and name not in OPEN_ONCE_CONCLUDED:
        return "The experiment has concluded, and its results are final."
    return FIXED_ONCE_STARTED.get(name)


def _apply(
    experiment: Experiment,
    before: Mapping[str, Any],
    changes: Mapping[str, Any],
    actor: str,
    now: datetime,
) -> None:
    started = experiment.status != Experiment.Status.DRAFT
    for name, value in changes.items() if started else ():
        if reason := why_fixed(experiment, name) or _why_spoiled(name, before[name], value):
            raise Refused(f"This change to the {_label(name)} is not allowed now. {reason}")
    write_definition(experiment, changes)
    after = describe_experiment(experiment)
    changed = {
        name: [old, after[name]] for name, old in before.items() if differs(old, after[name])
    }
    if not changed:
        return
    experiment.version += 1
    added = [arm["name"] or arm["key"] for arm in after["arms"][len(before["arms"]) :]]
    if started and (added or "control_share" in changed):
        experiment.arms.filter(added_at=None).update(added_at=now)
        reweigh(experiment, now)
    text = f"Changed {', '.join(map(_label, changed))}."
    if started and added:
        record_activity(experiment, "arm_added", f"Added {', '.join(added)}.", actor, now, changed)
    else:
        record_activity(experiment, "edited", text, actor, now, changed)


def _why_spoiled(name: str, old: Any, new: Any) -> str | None:
    if name == "max_days" and new < old:
        return "The last day can only move later. To end sooner, ship an arm or roll back."
    if name == "guardrails" and any(guardrail not in new for guardrail in old):
        return "Guardrails can be added, but not loosened or removed after seeing data."
    if name == "arms":
        return _why_arms_spoiled(old, new)
    return None


def _why_arms_spoiled(old: Sequence[Any], new: Sequence[Any]) -> str | None:
    if [arm["key"] for arm in new[: len(old)]] != [arm["key"] for arm in old]:
        return "Arms keep their keys and order. Add new ones at the end, or retire one."
    for was, arm in zip(old, new, strict=False):
        if differs(arm["payload"], was["payload"]):
            return f"Results for {was['key']} would mix two payloads. Add a new arm instead."
        if arm["share"] != was["share"]:
            return "The sample size was planned for these shares."
    return None


def _label(name: str) -> str:
    return name.replace("_", " ")
