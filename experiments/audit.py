"""The history of who changed what."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from experiments.models import Activity, Experiment

NIGHTLY_JOB = "Automatic update"
COMMAND_LINE = "Command line"


def record_activity(
    experiment: Experiment | None,
    kind: str,
    text: str,
    actor: str,
    now: datetime,
    changes: Mapping[str, Any] | None = None,
) -> Activity:
    return Activity.objects.create(
        experiment=experiment, kind=kind, text=text, actor=actor, at=now, changes=changes or {}
    )
