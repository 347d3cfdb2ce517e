"""Retiring one option of a factor, and so every combination that has it."""

from datetime import datetime

from experiments.audit import Kind, record_activity
from experiments.errors import Refused
from experiments.models import Arm, Experiment
from experiments.stats.aggregates.parts import Option, identity, option_label
from experiments.wording import listed, plural, quoted

from .factors import Factors, options_in_use
from .lifecycle import locked, request_update, reweigh


def retire_option(
    experiment_id: int, factor: str, option: Option, reason: str, actor: str, now: datetime
) -> Experiment:
    with locked(experiment_id, "retire") as experiment:
        if factor not in (factors := experiment.factors or {}):
            raise Refused(
                f"There is no factor {quoted(factor)}. It has {listed(factors) or 'none'}."
            )
        label = f"{factor} {quoted(option_label(option))}"
        live = list(experiment.arms.filter(retired_at=None))
        going = [arm for arm in live if _has(arm, factor, option)]
        if not going:
            raise Refused(f"No arm that is still in the running has {label}.")
        if going[0].index == 0:
            raise Refused(f"The control has {label}, and every arm is measured against it.")
        if len(live) - len(going) < 2:
            raise Refused(f"Every treatment has {label}. Roll back to the control instead.")
        retiring = experiment.arms.filter(pk__in=[arm.pk for arm in going])
        retiring.update(retired_at=now, retired_reason=reason)
        text = f"Retired {label}: {plural(len(going), 'arm')}, whose units now get the control."
        changes = {"arms": [[arm.key for arm in going], None]}
        record_activity(
            experiment, Kind.ARM_RETIRED, f"{text} {reason}".strip(), actor, now, changes
        )
        reweigh(experiment, now)
        request_update(experiment_id, now)
    return experiment


def retire_new_relatives(experiment: Experiment, before: Factors | None, now: datetime) -> None:
    """A new option must not bring back another factor's retired one, in its new combinations."""
    if not before:
        return
    live = list(experiment.arms.filter(retired_at=None))
    used = options_in_use(before, [arm.payload for arm in live if arm.added_at])
    for factor, options in before.items():
        for option in options:
            if identity(option) not in map(identity, used[factor]):
                keys = [arm.pk for arm in live if _has(arm, factor, option)]
                reason = f"Its {factor}, {quoted(option_label(option))}, was retired already."
                experiment.arms.filter(pk__in=keys).update(retired_at=now, retired_reason=reason)


def _has(arm: Arm, factor: str, option: Option) -> bool:
    return isinstance(arm.payload, dict) and identity(arm.payload[factor]) == identity(option)
