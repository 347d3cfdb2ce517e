"""The history of who changed what. It is only shown: no decision may depend on reading it."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from experiments.models import Activity, Experiment

NIGHTLY_JOB = "Automatic update"
COMMAND_LINE = "Command line"


class Kind(StrEnum):
    """Every `Activity.kind`. Each is stored, and shown by the API, as its name in lower case."""

    ARCHIVED = auto()
    ARM_ADDED = auto()
    ARM_RETIRED = auto()
    CHANNEL_DELETED = auto()
    CHANNEL_SAVED = auto()
    CLOSED = auto()
    CONCLUDED = auto()
    CONTRADICTED = auto()
    CREATED = auto()
    DELETED = auto()
    DEMO_ADDED = auto()
    DEMO_REMOVED = auto()
    DISMISSED = auto()
    EDITED = auto()
    ERASED = auto()
    EXPIRED = auto()
    IMPORTED = auto()
    IMPORT_UNDONE = auto()
    ITEM_CHANGED = auto()
    ITEM_CREATED = auto()
    ITEM_DELETED = auto()
    KEY_CREATED = auto()
    KEY_EDITED = auto()
    KEY_REVOKED = auto()
    METRIC_CREATED = auto()
    METRIC_EDITED = auto()
    PASSWORD_LINK = auto()
    PASSWORD_SET = auto()
    PAUSED = auto()
    PERSON_ADDED = auto()
    PERSON_EDITED = auto()
    RESET_REQUESTED = auto()
    RESTORED = auto()
    RESUMED = auto()
    RULING_UNDONE = auto()
    SCHEDULE_DELETED = auto()
    SCHEDULE_SAVED = auto()
    SHARED = auto()
    SIGNED_ON = auto()
    STARTED = auto()
    UNLINKED = auto()
    UNSHARED = auto()
    UPDATED = auto()
    VALUES_RULED = auto()


def record_activity(
    experiment: Experiment | None,
    kind: Kind,
    text: str,
    actor: str,
    now: datetime,
    changes: Mapping[str, Any] | None = None,
) -> Activity:
    return Activity.objects.create(
        experiment=experiment, kind=kind, text=text, actor=actor, at=now, changes=changes or {}
    )
