"""An always-on experiment's arms, which come and go. Its definition lists the live ones alone."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Max

from experiments.audit import Kind, record_activity
from experiments.edits import check_storable, differs
from experiments.errors import Refused
from experiments.limits import MAX_ARMS_EVER
from experiments.models import Arm, Experiment

from . import lifecycle
from .definitions import ARM_DEFAULTS, clean_item, describe_experiment, require_distinct
from .ignored_settings import refuse_ignored
from .mix_ups import refuse_mix_ups
from .transitions import CLOSED_TO_ARMS, require_allowed

Items = Sequence[Mapping[str, Any]]
NOT_LISTED = "It is no longer among the current arms."


def set_current_arms(experiment_id: int, items: Items, actor: str, now: datetime) -> Experiment:
    """For a content system, which may repeat the call, and cannot know of a guardrail's finding.

    So an arm that was retired for harm stays retired, though it is listed.
    """
    experiment = Experiment.objects.get(pk=experiment_id)
    if not experiment.is_always_on:
        raise Refused(
            "Only an always_on experiment's arms can be set at once. Add or retire one at a time."
        )
    require_allowed(experiment, "add_arm")
    check_storable({"arms": items})
    require_distinct(items, "key", "arms")
    harmful = set(experiment.arms.exclude(retired_by=None).values_list("key", flat=True))
    wanted = [ARM_DEFAULTS | dict(item) for item in items if item["key"] not in harmful]
    if not differs(_by_key(wanted), _by_key(describe_experiment(experiment)["arms"])):
        return experiment
    with lifecycle.locked(experiment_id, "add_arm") as experiment:
        change_arms(experiment, wanted, actor, now)
    return experiment


def change_arms(experiment: Experiment, items: Items, actor: str, now: datetime) -> None:
    """Make these the live arms. A retired key comes back, with what was learned of it."""
    if not items:
        raise Refused("At least one arm must stay live. To stop serving arms, end the experiment.")
    before = describe_experiment(experiment)
    after = before | {"arms": [ARM_DEFAULTS | dict(item) for item in items]}
    require_distinct(items, "key", "arms")
    refuse_ignored(after, before)
    refuse_mix_ups(after, before)
    wanted, live = _by_key(after["arms"]), experiment.live_arms()
    added = _write_arms(experiment, after["arms"], now)
    if added and experiment.closed_at:
        raise Refused(CLOSED_TO_ARMS)
    if added:
        text, keys = f"Added {', '.join(map(str, added))}.", [arm.key for arm in added]
        record_activity(experiment, Kind.ARM_ADDED, text, actor, now, {"arms": [[], keys]})
    going = [arm for arm in live if arm.key not in wanted]
    for arm in going:
        lifecycle.retire_arm(experiment, arm, NOT_LISTED, actor, now)
    names = {arm.key: arm.name for arm in live if arm.key in wanted}
    if names != (new := {key: wanted[key]["name"] for key in names}):
        record_activity(
            experiment, Kind.EDITED, "Renamed arms.", actor, now, {"names": [names, new]}
        )
    experiment.version += 1
    if added or going:
        lifecycle.reweigh(experiment, now)
        lifecycle.request_update(experiment.pk, now)


def _write_arms(experiment: Experiment, items: Items, now: datetime) -> list[Arm]:
    """Gives those that were not live."""
    known = {arm.key: arm for arm in experiment.arms.filter(key__in=_by_key(items))}
    next_index, added = experiment.arms.aggregate(last=Max("index"))["last"] + 1, []
    for place, item in enumerate(items):
        arm = known.get(item["key"])
        if arm is None:
            arm = Arm(experiment=experiment, index=next_index, **item)
            next_index += 1
        elif differs(arm.payload, item["payload"]):
            raise Refused(f"Results for {arm.key} would mix two payloads. Give it a new key.")
        elif arm.retired_by_id:
            raise Refused(f"{arm} cannot come back. {arm.retired_reason}")
        if arm.pk is None or arm.retired_at:
            arm.added_at, arm.retired_at, arm.retired_reason = now, None, ""
            added.append(arm)
        elif arm.name == item["name"]:
            continue
        if next_index > MAX_ARMS_EVER:
            raise Refused(f"It has had {MAX_ARMS_EVER:,} arms, which is the limit. Duplicate it.")
        arm.name = item["name"]
        clean_item(arm, "arms", place)
        arm.save()
    return added


def _by_key(items: Items) -> dict[str, Mapping[str, Any]]:
    return {item["key"]: item for item in items}
