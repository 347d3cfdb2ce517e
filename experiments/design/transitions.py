"""From which states each action applies. Services enforce this table, and pages offer by it."""

from dataclasses import dataclass

from experiments.errors import Refused
from experiments.models import Experiment

DRAFT, RUNNING, PAUSED, CLOSED, CONCLUDED = Experiment.Status
LIVE = Experiment.LIVE
STARTED = (*LIVE, CONCLUDED)
CLOSED_TO_ARMS = "Enrolment is closed, so a new arm would get no units. Let new units in first."
LAST_LIVE_ARM = "Only one arm is live. Add another first, or end the experiment."
# An archived experiment still serves its arm, so that can still be changed.
OFFERED_WHEN_ARCHIVED = ("restore", "ship", "ship_rule", "roll_back", "learnings")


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
    "ship_rule": Transition(STARTED, "stopped"),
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
    return why_not_offered(experiment, action) is None


def why_not_offered(experiment: Experiment, action: str) -> str | None:
    """Pages also leave out an action that is allowed, but has nothing to act on."""
    if reason := why_refused(experiment, action):
        return reason
    if experiment.archived_at and action not in OFFERED_WHEN_ARCHIVED:
        return "This experiment is archived."
    if action == "add_arm" and experiment.factor_list:
        return "Its arms come from its factors. Add an option in Settings."
    if action == "add_arm" and experiment.closed_at:
        return CLOSED_TO_ARMS
    if action == "dismiss" and not (experiment.snapshot and experiment.snapshot.problems):
        return "It has no open problem."
    if action == "ship_rule" and not experiment.personalise_by:
        return "It is not personalised."
    single_arm = None if experiment.rule else experiment.chosen_arm
    if action == "roll_back" and single_arm and single_arm == experiment.live_arms()[0]:
        return "Everyone already gets the control."
    if experiment.is_always_on:
        is_last = action == "retire" and len(experiment.live_arms()) == 1
        return LAST_LIVE_ARM if is_last else None
    if action in ("ship", "ship_rule", "retire"):
        left = [arm for arm in experiment.arms.all() if arm.index and not arm.retired_at]
        if not left:
            return "Every treatment has been retired."
        if action == "retire" and len(left) == 1:
            return f"{left[0]} is the last treatment. Roll back to the control instead."
    return None
