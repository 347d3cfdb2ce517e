"""A person's decision to go on in spite of a problem. It covers the problem as it was."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from django.contrib.auth.models import User

from experiments.audit import Kind, record_activity
from experiments.design import lifecycle
from experiments.design.transitions import why_refused
from experiments.errors import Refused
from experiments.models import Dismissal, Experiment, Snapshot
from experiments.shapes import MAX_NOTE_LENGTH
from experiments.stats.results import HealthProblem

from .inheritance import inheritance_of

# A dismissal allows for this much growth, so that noise does not undo it.
GROWTH = 1.5
# These turn serious only because a verdict is due, so an early answer to them stands.
QUESTIONS = {"silent_guardrail", "silent_event"}


def dismiss(
    experiment: Experiment, check: str, note: str, user: User | str, now: datetime
) -> Dismissal:
    """Record why, and ask for an update. `user` is a person, or the name of an API key."""
    note = note.strip()
    if not 0 < len(note) <= MAX_NOTE_LENGTH or "\0" in note:
        raise Refused(f"Say why it is safe to go on, in at most {MAX_NOTE_LENGTH:,} characters.")
    person, actor = (None, user) if isinstance(user, str) else (user, user.get_username())
    with lifecycle.locked(experiment.pk) as current:
        if why_refused(current, "dismiss") or current.snapshot is None:
            raise Refused("Only a problem of an experiment that is under way can be dismissed.")
        problem = next((p for p in with_dismissals(current.snapshot) if p.check == check), None)
        if problem is None or problem.dismissed:
            raise Refused(f"The latest update has no open problem {check!r}.")
        dismissal = current.dismissals.create(
            snapshot=current.snapshot, check_name=check, note=note, user=person, dismissed_at=now
        )
        record_activity(current, Kind.DISMISSED, f"Dismissed “{problem.title}”: {note}", actor, now)
        lifecycle.request_update(current.pk, now)
    return dismissal


def with_dismissals(snapshot: Snapshot) -> tuple[HealthProblem, ...]:
    """The snapshot's problems, marking those that have been dismissed since it was taken."""
    problems = snapshot.results.health
    if all(problem.dismissed for problem in problems):
        return problems
    checks = set(snapshot.dismissals.values_list("check_name", flat=True))
    return tuple(replace(p, dismissed=p.dismissed or p.check in checks) for p in problems)


def latest_problems(experiment: Experiment) -> tuple[HealthProblem, ...]:
    """Those of its latest update, here or elsewhere."""
    if experiment.snapshot:
        return with_dismissals(experiment.snapshot)
    return inheritance_of(experiment).problems


def carry_over(
    problems: Sequence[HealthProblem], earlier: Sequence[HealthProblem]
) -> tuple[HealthProblem, ...]:
    """Keep a problem dismissed, unless it has grown or turned serious since."""
    dismissed = {old.check: old for old in earlier if old.dismissed}
    return tuple(
        _after_dismissal(one, dismissed[one.check]) if one.check in dismissed else one
        for one in problems
    )


def _after_dismissal(problem: HealthProblem, old: HealthProblem) -> HealthProblem:
    # Problems that 0.1.0 stored have no extent, so theirs is the first that is measured.
    covered = old.dismissed_extent or old.extent or problem.extent
    grown = any(size > GROWTH * covered.get(name, 0) for name, size in problem.extent.items())
    if grown or (problem.serious > old.serious and problem.check not in QUESTIONS):
        return replace(problem, text=f"{problem.text} It has grown since it was dismissed.")
    return replace(problem, dismissed=True, dismissed_extent=covered)
