"""From which states each action applies. Services enforce this table, and pages offer by it."""

from dataclasses import dataclass

from experiments.errors import Refused
from experiments.models import Experiment

DRAFT, RUNNING, PAUSED, CLOSED, CONCLUDED = Experiment.Status
LIVE = Experiment.LIVE
STARTED = (*LIVE, CONCLUDED)


@dataclass(frozen=True)
class Transition:
    statuses: tuple[str, ...]
    participle: str = "changed"  # ends the refusal: "This experiment is paused, so it cannot be"
    archived: bool | None = None  # whether it must be archived, if that matters


TRANSITIONS = {
    "start": Transition((DRAFT,), "started", archived=False),
    "pause": Transition((RUNNING, CLOSED), "paused"),
    "resume": Transition((PAUSED, CLOSED), "resumed"),
    "close": Transition((RUNNING,), "closed to new units"),
    "stop": Transition(LIVE, "stopped"),  # shipping without naming an arm
    "ship": Transition(STARTED, "stopped"),
    "roll_back": Transition(STARTED, "stopped"),
    "retire": Transition(LIVE),
    "dismiss": Transition(LIVE),
    "rule": Transition(LIVE),  # on extreme values
    "update": Transition(LIVE, "updated"),
    "archive": Transition((DRAFT, CONCLUDED), "archived"),
    "restore": Transition((DRAFT, *STARTED), archived=True),
    "delete": Transition((DRAFT,), "deleted"),
    # These two are edits, which their fields' locks enforce. The rows say when to offer them.
    "add_arm": Transition(LIVE),
    "learnings": Transition(STARTED),
}


def why_refused(experiment: Experiment, action: str) -> str | None:
    transition = TRANSITIONS[action]
    if experiment.status not in transition.statuses:
        state = "a draft" if experiment.status == DRAFT else experiment.status
        return f"This experiment is {state}, so it cannot be {transition.participle}."
    if experiment.unfinished and action != "delete":
        return "Its import is not finished. Import the bundle again, or undo that import."
    if transition.archived is False and experiment.archived_at:
        return "This draft is archived. Restore it first."
    if transition.archived and not experiment.archived_at:
        return "This experiment is not archived."
    return None


def require_allowed(experiment: Experiment, action: str) -> None:
    if reason := why_refused(experiment, action):
        raise Refused(reason)


def is_offered(experiment: Experiment, action: str) -> bool:
    """Pages offer nothing for an archived experiment but to restore it."""
    if experiment.archived_at and not TRANSITIONS[action].archived:
        return False
    return why_refused(experiment, action) is None
