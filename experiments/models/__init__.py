"""Fields, constraints and querysets. Changes of state belong to the folders above."""

from . import imports, reports, sources
from .activity import Activity
from .arms import Arm, Pause, Period, Tester
from .experiments import ExclusionGroup, Experiment, Tag
from .identities import Identity, PasswordRequest
from .installation import Installation
from .keys import ApiKey
from .links import LinkedId
from .metrics import Guardrail, Metric
from .rulings import Ruling
from .runs import Run
from .snapshots import Dismissal, Snapshot, Tally
from .submissions import Submission
from .traffic import Account, Assignment, Conflict, Event, Observation

__all__ = [
    "Account",
    "Activity",
    "ApiKey",
    "Arm",
    "Assignment",
    "Conflict",
    "Dismissal",
    "Event",
    "ExclusionGroup",
    "Experiment",
    "Guardrail",
    "Identity",
    "Installation",
    "LinkedId",
    "Metric",
    "Observation",
    "PasswordRequest",
    "Pause",
    "Period",
    "Ruling",
    "Run",
    "Snapshot",
    "Submission",
    "Tag",
    "Tally",
    "Tester",
    "imports",
    "reports",
    "sources",
]
