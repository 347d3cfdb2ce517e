"""Creating and starting an experiment in one step, which a program may safely repeat."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from experiments.edits import differs
from experiments.errors import Refused
from experiments.models import Experiment

from . import lifecycle
from .definitions import describe_experiment
from .editing import create_experiment
from .fields import FIELDS


def launch_experiment(
    values: Mapping[str, Any], actor: str, now: datetime
) -> tuple[Experiment, bool]:
    """The experiment, and whether it is new. A repeat finds it as it now stands, even finished."""
    known = Experiment.objects.filter(key=values["key"])
    if not known.exists():
        try:
            with transaction.atomic():
                return lifecycle.start(create_experiment(values, actor, now).pk, actor, now), True
        except (IntegrityError, ValidationError):
            if not known.exists():  # or else the same call, made at once, came first
                raise
    experiment = known.get()
    if experiment.status == Experiment.Status.DRAFT:
        raise Refused(
            f"The key {experiment.key} is that of a draft. Start it, or pick another key."
        )
    if clashes := _clashes(values, describe_experiment(experiment)):
        raise Refused(
            f"The key {experiment.key} is that of an experiment that differs in "
            f"{', '.join(clashes)}. Pick another key for a new test."
        )
    return experiment, False


def _clashes(values: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    """Only in what no edit can have changed since the first call."""
    fixed = [name for name in values if FIELDS[name].lock.fixed_once_started]
    clashes = [name for name in fixed if differs(values[name], stored[name])]
    arms = _shown(values.get("arms", ()))
    if stored["method"] != "always_on" and differs(arms, _shown(stored["arms"][: len(arms)])):
        clashes.append("arms")
    return clashes


def _shown(arms: Any) -> list[Any]:
    return [[arm["key"], arm.get("payload")] for arm in arms]
