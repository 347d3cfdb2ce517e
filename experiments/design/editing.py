"""Creating and changing experiments, and the edits that a started one refuses.

Values are a definition, or part of one, as `describe_experiment` gives it.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.database.change_signal import announce_change
from experiments.durations import is_short
from experiments.edits import changes_between, check_version, differs
from experiments.errors import Refused
from experiments.models import Experiment
from experiments.stats import Plan
from experiments.wording import plural

from .definitions import ARM_DEFAULTS, describe_experiment, write_definition
from .factors import combine, options_in_use, with_combinations
from .fields import FIELDS, OPEN_UNTIL_CONCLUDED
from .ignored_settings import refuse_ignored
from .lifecycle import locked, request_update, reweigh
from .live_arms import change_arms
from .mix_ups import refuse_mix_ups
from .retired_options import retire_new_relatives
from .tags_and_groups import check_new_tags
from .transitions import CLOSED_TO_ARMS, require_allowed


def create_experiment(
    values: Mapping[str, Any], actor: str, now: datetime, *, as_it_was: bool = False
) -> Experiment:
    """`as_it_was` is for one that exists elsewhere, which keeps even settings of no effect."""
    values = _short_defaults(values) | dict(with_combinations(values, {}, started=False))
    for name, advice in (("metric", ""), ("arms", " Or give factors in its place.")):
        if name not in values:
            raise ValidationError({name: f"This field is required.{advice}"})
    if not as_it_was:
        check_new_tags(values.get("tags", ()), "tags")
    with transaction.atomic():
        experiment = Experiment(created_at=now)
        write_definition(experiment, values)
        if not as_it_was:
            written = describe_experiment(experiment)
            refuse_ignored(written)
            refuse_mix_ups(written)
        record_activity(experiment, Kind.CREATED, "Created the draft.", actor, now)
        announce_change()
    return experiment


def _short_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """A test of hours that names no least length gets the usual share of it, and quick updates."""
    max_days = values.get("max_days", Plan.max_days)
    if "min_days" in values or not is_short(max_days):
        return {}
    min_days = max_days * Plan.min_days / Plan.max_days
    return {"min_days": min_days, "cadence": Experiment.Cadence.MINUTELY.value}


def edit_experiment(
    experiment_id: int,
    values: Mapping[str, Any],
    actor: str,
    now: datetime,
    *,
    seen: Mapping[str, Any] | None = None,
    version: int | None = None,
) -> Experiment:
    """Apply an edit, or raise ValidationError, Refused or Stale and change nothing."""
    with locked(experiment_id) as experiment:
        check_version(experiment, version)
        before = describe_experiment(experiment)
        values = dict(values)
        if "arms" in values:
            values["arms"] = [ARM_DEFAULTS | dict(arm) for arm in values["arms"]]
        _apply(experiment, before, changes_between(before, values, seen), actor, now)
    return experiment


def add_arm(experiment_id: int, arm: Mapping[str, Any], actor: str, now: datetime) -> Experiment:
    with locked(experiment_id) as experiment:
        before = describe_experiment(experiment)
        _apply(experiment, before, {"arms": [*before["arms"], arm]}, actor, now)
    return experiment


def copy_of(experiment: Experiment) -> dict[str, Any]:
    """The definition for a new draft like this experiment, under a key that is free.

    Retired arms, or with factors retired options, are left out unless too few would be left.
    """
    original = describe_experiment(experiment)
    kept = {arm.key for arm in experiment.arms.all() if not arm.retired_at}
    if factors := original["factors"]:
        used = options_in_use(factors, [a["payload"] for a in original["arms"] if a["key"] in kept])
        original["factors"] = {n: used[n] if len(used[n]) > 1 else factors[n] for n in factors}
        kept = {arm["key"] for arm in combine(original["factors"], original["arms"])}
    if len(kept) >= 2:
        original["arms"] = [arm for arm in original["arms"] if arm["key"] in kept]
        original["testers"] = [one for one in original["testers"] if one["arm"] in kept]
    stem = f"{experiment.key[:90]}-copy"
    taken = set(Experiment.objects.filter(key__startswith=stem).values_list("key", flat=True))
    keys = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return original | {
        "key": next(key for key in keys if key not in taken),
        "name": f"{experiment.name[:190]} (copy)",
        "learnings": "",
        "required_units": None,
    }


def why_fixed(experiment: Experiment, name: str) -> str | None:
    """Why this field can no longer change at all, if it cannot."""
    if experiment.status == Experiment.Status.DRAFT:
        return None
    # The form also asks of its questions that are no field, such as a new metric's event.
    lock = FIELDS[name].lock if name in FIELDS else OPEN_UNTIL_CONCLUDED
    if experiment.status == Experiment.Status.CONCLUDED and not lock.open_once_concluded:
        return "The experiment has concluded, and its results are final."
    return lock.fixed_once_started


def _apply(
    experiment: Experiment,
    before: Mapping[str, Any],
    changes: Mapping[str, Any],
    actor: str,
    now: datetime,
) -> None:
    started = experiment.status != Experiment.Status.DRAFT
    if started and experiment.is_always_on and "arms" in changes:
        require_allowed(experiment, "add_arm")
        change_arms(experiment, changes["arms"], actor, now)
        before = describe_experiment(experiment)
        changes = {name: value for name, value in changes.items() if name != "arms"}
    for name, value in changes.items() if started else ():
        reason = why_fixed(experiment, name)
        if not reason and (why_spoiled := FIELDS[name].lock.why_spoiled):
            reason = why_spoiled(before[name], value)
        if reason:
            raise Refused(f"This change to the {_label(name)} is not allowed now. {reason}")
    changes = with_combinations(changes, before, started)
    if experiment.closed_at and len(changes.get("arms", ())) > len(before["arms"]):
        raise Refused(CLOSED_TO_ARMS)
    check_new_tags(changes.get("tags", ()), "tags")
    write_definition(experiment, changes)
    after = describe_experiment(experiment)
    refuse_ignored(after, before)
    refuse_mix_ups(after, before)
    changed = {
        name: [old, after[name]] for name, old in before.items() if differs(old, after[name])
    }
    if not changed:
        return
    experiment.version += 1
    added = [arm["name"] or arm["key"] for arm in after["arms"][len(before["arms"]) :]]
    if added and experiment.factors:
        added = [plural(len(added), "combination")]
    if started and (added or "control_share" in changed):
        retire_new_relatives(experiment, before["factors"], now)
        experiment.arms.filter(added_at=None).update(added_at=now)
        reweigh(experiment, now)
    kind, text = Kind.EDITED, f"Changed {', '.join(map(_label, changed))}."
    if started and added:
        kind, text = Kind.ARM_ADDED, f"Added {', '.join(added)}."
        request_update(experiment.pk, now)
    record_activity(experiment, kind, text, actor, now, changed)


def _label(name: str) -> str:
    return name.replace("_", " ")
