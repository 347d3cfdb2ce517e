"""An experiment's life: start, pause, resume, close, ship, roll back, archive.

Functions that take an `experiment_id` do their own locking. Those that take an `experiment`
are steps for a caller that holds `locked`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import numpy as np
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.database.change_signal import announce_change
from experiments.errors import Refused
from experiments.jobs import runs
from experiments.metrics.slow_metrics import needs_following
from experiments.models import Arm, ExclusionGroup, Experiment, Period
from experiments.serving.context_weights import blank_codings, pack_weights, unpack_weights
from experiments.stats import initial_weights, rebalance
from experiments.stats.aggregates.cells import Floats
from experiments.wording import name_control
from manyarm_rules.contexts import ContextWeights
from manyarm_rules.spec import RuleLine

from .definitions import describe_experiment, set_hold
from .folding import fold_to_join
from .ignored_settings import ignored_settings
from .rules import clean_rule, describe_rule, rule_of
from .transitions import LAST_LIVE_ARM, require_allowed

Status = Experiment.Status
STILL_CLOSED = "Ended the pause. Enrolment is still closed."


@contextmanager
def locked(experiment_id: int, action: str | None = None) -> Iterator[Experiment]:
    """One change to an experiment, all or nothing. Saves it and tells the serving processes.

    Raises Refused if `action`, a row of the transitions, does not apply to it.
    """
    with transaction.atomic():
        experiment = Experiment.objects.select_for_update(no_key=True).get(pk=experiment_id)
        if action:
            require_allowed(experiment, action)
        yield experiment
        experiment.revision += 1
        experiment.save()
        announce_change()


def open_period(
    experiment: Experiment,
    weights: Iterable[float],
    now: datetime,
    contexts: ContextWeights | None = None,
    *,
    apart: bool = False,
) -> Period:
    """Without `contexts`, a personalised experiment gives `weights` to every unit.

    One that is kept `apart` is not folded into the period before it.
    """
    weights = [float(weight) for weight in weights]
    if experiment.personalise_by and not contexts:
        contexts = pack_weights(blank_codings(experiment.personalise_by), [weights])
    experiment.period = Period.objects.create(
        experiment=experiment,
        number=experiment.period.number + 1 if experiment.period else 1,
        fold=None if contexts or apart else fold_to_join(experiment, weights, now),
        weights=weights,
        contexts=contexts,
        started_at=now,
    )
    return experiment.period


def reweigh(experiment: Experiment, now: datetime) -> None:
    """Open a period that fits the arms and the control's share as they now stand."""
    assert experiment.period is not None
    arms = list(experiment.arms.all())
    old = experiment.period.weights
    listed = experiment.live_arms(arms) if experiment.is_always_on else arms
    plan, places = experiment.plan(listed), [arm.index for arm in listed]
    active = [arm.retired_at is None for arm in listed]
    added = [arm.index >= len(old) or _has_come_back(experiment, arm) for arm in listed]

    def refit(weights: Floats) -> Floats:
        fitted = np.zeros(len(arms))
        fitted[places] = rebalance(plan, weights[places], active, added)
        return fitted

    if contexts := experiment.period.contexts:
        table = [refit(row) for row in unpack_weights(contexts, len(arms))]
        contexts = pack_weights(contexts["attributes"], table)
    open_period(experiment, refit(np.pad(old, (0, len(arms) - len(old)))), now, contexts)


def _has_come_back(experiment: Experiment, arm: Arm) -> bool:
    period = experiment.period
    if not (experiment.is_always_on and period and arm.added_at):
        return False
    return arm.added_at >= period.started_at and not period.weights[arm.index]


def retire_arm(experiment: Experiment, arm: Arm, reason: str, actor: str, now: datetime) -> None:
    """The caller opens the next period, in which the arm must have no weight."""
    arm.retired_at, arm.retired_reason = now, reason
    arm.save(update_fields=["retired_at", "retired_reason"])
    changes = {"arm": [arm.key, None]}
    record_activity(experiment, Kind.ARM_RETIRED, describe_retirement(arm), actor, now, changes)


def describe_retirement(arm: Arm) -> str:
    fate = "are drawn afresh" if arm.experiment.is_always_on else "now get the control"
    return f"Retired {arm}, whose units {fate}. {arm.retired_reason}".strip()


def conclude(
    experiment: Experiment, arm: Arm, actor: str, now: datetime, rule: Sequence[RuleLine] = ()
) -> None:
    """With a `rule`, `arm` goes only to those who meet none of its lines."""
    _end_pause(experiment, now)
    before, control = experiment.chosen_arm, experiment.live_arms()[0]
    if before:
        dropped = _arms_in(experiment.rule, before) - _arms_in(rule, arm)
        replaced = experiment.arms.filter(key__in=dropped).exclude(pk=control.pk)
        replaced.update(rolled_back_at=now, rolled_back_by=actor)
    text, changes = describe_shipping(arm), {}
    if rule:
        names = {one.key: str(one) for one in experiment.arms.all()}
        text = f"Shipped a rule: {describe_rule(rule, arm.key, names, experiment.personalise_by)}."
    if rule or experiment.rule:
        changes = {"rule": [experiment.rule, list(rule)], "arm": [before and before.key, arm.key]}
    experiment.status, experiment.chosen_arm, experiment.rule = Status.CONCLUDED, arm, list(rule)
    experiment.concluded_at = experiment.concluded_at or now
    experiment.is_followed, experiment.contradiction = needs_following(experiment), ""
    record_activity(experiment, Kind.CONCLUDED, text, actor, now, changes)


def _arms_in(rule: Sequence[RuleLine], otherwise: Arm) -> set[str]:
    return {otherwise.key, *(line["arm"] for line in rule)}


def describe_shipping(arm: Arm) -> str:
    if arm == arm.experiment.live_arms()[0]:
        return f"Went back to {name_control(str(arm))} for everyone."
    return f"Shipped {arm} for everyone."


def take_slice(experiment: Experiment) -> None:
    """Give a draft the first gap that is wide enough among its group's live experiments."""
    if experiment.group_id is None:
        return
    group = ExclusionGroup.objects.select_for_update(no_key=True).get(pk=experiment.group_id)
    taken = group.experiments.filter(status__in=Experiment.LIVE).order_by("group_start")
    edge = widest = 0.0
    for begins, share in [*taken.values_list("group_start", "group_share"), (1.0, 0.0)]:
        if begins - edge >= experiment.group_share - 1e-9:
            experiment.group_start = edge
            return
        widest, edge = max(widest, begins - edge), begins + share
    raise Refused(
        f"The group {group} has room for {widest:.0%} of units, and this experiment asks for "
        f"{experiment.group_share:.0%}. Lower its share of the group, or finish another."
    )


def start(experiment_id: int, actor: str, now: datetime) -> Experiment:
    with locked(experiment_id, "start") as experiment:
        if ignored := ignored_settings(describe_experiment(experiment)):
            raise Refused(" ".join(ignored.values()))
        take_slice(experiment)
        set_hold(experiment)
        experiment.arms.update(added_at=now)
        arms = list(experiment.arms.all())
        experiment.status, experiment.started_at = Status.RUNNING, now
        open_period(experiment, initial_weights(experiment.plan(arms), len(arms)), now)
        record_activity(experiment, Kind.STARTED, "Started the experiment.", actor, now)
    return experiment


def pause(experiment_id: int, actor: str, now: datetime) -> Experiment:
    with locked(experiment_id, "pause") as experiment:
        experiment.status, experiment.paused_at = Status.PAUSED, now
        experiment.pauses.create(started_at=now)
        record_activity(experiment, Kind.PAUSED, "Paused: everyone gets the control.", actor, now)
    return experiment


def resume(experiment_id: int, actor: str, now: datetime) -> Experiment:
    """Undo a pause or, when there is none, the closing of enrolment."""
    with locked(experiment_id, "resume") as experiment:
        if experiment.status == Status.CLOSED:
            if experiment.imported_until:  # the time since its file ended was no part of the test
                experiment.paused_for = now - experiment.imported_until
            experiment.closed_at = experiment.imported_until = None
            experiment.reopened_day = experiment.days_running(now)
        _end_pause(experiment, now)
        experiment.status = Status.CLOSED if experiment.closed_at else Status.RUNNING
        text = STILL_CLOSED if experiment.closed_at else "Resumed the experiment."
        record_activity(experiment, Kind.RESUMED, text, actor, now)
    return experiment


def close_enrolment(experiment_id: int, actor: str, now: datetime) -> Experiment:
    with locked(experiment_id, "close") as experiment:
        experiment.status, experiment.closed_at = Status.CLOSED, now
        text = "Closed enrolment: enrolled units keep their arm."
        record_activity(experiment, Kind.CLOSED, text, actor, now)
    return experiment


def ship(
    experiment_id: int,
    arm_key: str | None,
    actor: str,
    now: datetime,
    lines: Sequence[Mapping[str, Any]] = (),
) -> Experiment:
    """Serve everyone the arm that is named, else the verdict's arm or rule, else the control.

    `lines` are those of a rule, which come before the arm that is named, or the control.
    """
    with locked(experiment_id, "ship" if arm_key or lines else "stop") as experiment:
        was_live = experiment.status in Experiment.LIVE
        if not (arm_key or lines):
            arm_key, lines = _recommended(experiment)
        rule = clean_rule(experiment, lines) if lines else []
        arm = _find_arm(experiment, arm_key) if arm_key else experiment.live_arms()[0]
        if arm.retired_at:
            raise Refused(f"{arm} was retired, so it cannot be shipped. {arm.retired_reason}")
        if arm.pk != experiment.chosen_arm_id or rule != experiment.rule:
            conclude(experiment, arm, actor, now, rule)
        if was_live:
            runs.request(runs.UPDATE, experiment.pk, now)  # the final figures
    return experiment


def roll_back(experiment_id: int, actor: str, now: datetime) -> Experiment:
    control = Experiment.objects.get(pk=experiment_id).live_arms()[0]
    return ship(experiment_id, control.key, actor, now)


def retire(experiment_id: int, arm_key: str, reason: str, actor: str, now: datetime) -> Experiment:
    with locked(experiment_id, "retire") as experiment:
        arm = _find_arm(experiment, arm_key)
        if arm.index == 0 and not experiment.is_always_on:
            raise Refused("The control cannot be retired: every arm is measured against it.")
        if arm.retired_at:
            raise Refused(f"{arm} is already retired.")
        live = len(experiment.live_arms())
        if live == 1 and experiment.is_always_on:
            raise Refused(LAST_LIVE_ARM)
        if live <= 2 and not experiment.is_always_on:
            raise Refused(f"{arm} is the last treatment. Roll back to the control instead.")
        retire_arm(experiment, arm, reason, actor, now)
        reweigh(experiment, now)
        request_update(experiment_id, now)
    return experiment


def archive(experiment_id: int, actor: str, now: datetime) -> Experiment:
    """Hide it from lists. A concluded experiment goes on serving its chosen arm."""
    with locked(experiment_id, "archive") as experiment:
        experiment.archived_at = now
        record_activity(experiment, Kind.ARCHIVED, "Archived the experiment.", actor, now)
    return experiment


def restore(experiment_id: int, actor: str, now: datetime) -> Experiment:
    with locked(experiment_id, "restore") as experiment:
        experiment.archived_at = None
        text = "Restored the experiment from the archive."
        record_activity(experiment, Kind.RESTORED, text, actor, now)
    return experiment


def delete_draft(experiment_id: int, actor: str, now: datetime) -> None:
    with transaction.atomic():
        experiment = Experiment.objects.select_for_update().get(pk=experiment_id)
        require_allowed(experiment, "delete")
        record_activity(None, Kind.DELETED, f"Deleted the draft {experiment}.", actor, now)
        delete_experiment(experiment, actor, now)


def delete_experiment(experiment: Experiment, actor: str, now: datetime) -> None:
    """The schedules that report on it alone go with it, on record."""
    for schedule in experiment.schedules.all():
        text = f"Deleted the schedule {schedule}, with {experiment}."
        record_activity(None, Kind.SCHEDULE_DELETED, text, actor, now)
    experiment.delete()
    announce_change()


def request_update(experiment_id: int, now: datetime, actor: str = "") -> None:
    """Update in the background. Asking again before it has begun adds nothing.

    The history names `actor`, if the update itself is what they asked for.
    """
    require_allowed(Experiment.objects.get(pk=experiment_id), "update")
    with transaction.atomic():
        if not runs.waiting(runs.UPDATE, experiment_id, now):
            run = runs.request(runs.UPDATE, experiment_id, now)
            run.actor = actor
            run.save(update_fields=["actor"])


# The actions that need no more than a yes, and give the experiment as they left it.
STEPS: dict[str, Callable[[int, str, datetime], Experiment]] = {
    "start": start,
    "pause": pause,
    "resume": resume,
    "close": close_enrolment,
    "roll_back": roll_back,
    "archive": archive,
    "restore": restore,
}


def _end_pause(experiment: Experiment, now: datetime) -> None:
    if experiment.paused_at:
        experiment.paused_for += now - experiment.paused_at
        experiment.paused_at = None
        experiment.pauses.filter(ended_at=None).update(ended_at=now)


def _find_arm(experiment: Experiment, key: str) -> Arm:
    arms = {arm.key: arm for arm in experiment.arms.all()}
    if key not in arms:
        raise Refused(f"There is no arm {key!r}. The arms are {', '.join(arms)}.")
    return arms[key]


def _recommended(experiment: Experiment) -> tuple[str | None, list[RuleLine]]:
    """The verdict's arm, if it has one, and the lines of its rule."""
    results = experiment.snapshot.results if experiment.snapshot else None
    if results is None or results.verdict.kind == "collecting":
        return None, []
    if results.verdict.kind == "rule" and results.personalisation:
        groups = results.personalisation.groups
        return groups[-1].arm, rule_of(groups)
    return results.verdict.arm, []
