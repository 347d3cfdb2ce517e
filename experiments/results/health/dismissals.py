"""A person's decision to go on in spite of a problem. It lasts until that problem clears."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from django.contrib.auth.models import User

from experiments.audit import Kind, record_activity
from experiments.design import lifecycle
from experiments.design.transitions import why_refused
from experiments.errors import Refused
from experiments.models import Dismissal, Experiment, Snapshot
from experiments.stats.results import HealthProblem

MAX_NOTE_LENGTH = 2_000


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


def carry_over(
    problems: Sequence[HealthProblem], previous: Snapshot | None
) -> tuple[HealthProblem, ...]:
    """Keep a problem dismissed, unless it has turned serious since."""
    earlier = with_dismissals(previous) if previous and problems else ()
    dismissed = {old.check: old for old in earlier if old.dismissed}
    return tuple(
        replace(p, dismissed=p.check in dismissed and dismissed[p.check].serious >= p.serious)
        for p in problems
    )
