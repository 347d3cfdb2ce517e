"""Whether anything has happened since a minutely experiment's last update."""

from datetime import datetime, timedelta

import msgspec
from django.db.models import Exists, F, OuterRef, Q
from msgspec import Struct
from msgspec.structs import replace

from experiments.durations import HOUR_US
from experiments.metrics.events import hours_to_close, measured_events, measured_metrics
from experiments.metrics.tallies import Marks, read_marks
from experiments.models import Assignment, Experiment, LinkedId, Observation, Snapshot

# With no new row, time still closes windows and brings health problems. It is looked at this often.
WHILE_WINDOWS_CLOSE, AT_REST = timedelta(minutes=5), timedelta(hours=1)


class Seen(Struct):
    """What the last update had read."""

    marks: Marks
    revision: int
    is_shown: bool  # all of it is in the latest snapshot
    routine_since: int = 0  # the revision since which there have been only routine updates


def note_update(
    experiment: Experiment, marks: Marks, now: datetime, snapshot: Snapshot | None
) -> None:
    """For an update that holds the lock, which is about to raise the revision."""
    since = _routine_since(experiment)
    if snapshot and not snapshot.routine:
        since = experiment.revision + 1
    seen = Seen(marks, experiment.revision + 1, snapshot is not None, since)
    experiment.checked_at, experiment.seen = now, msgspec.to_builtins(seen)


def is_as_at(experiment: Experiment, revision: int) -> bool:
    """Whether a page of that revision still holds. Each minute's new weights are no change."""
    if experiment.cadence != Experiment.Cadence.MINUTELY:
        return revision == experiment.revision
    return _routine_since(experiment) <= revision <= experiment.revision


def _routine_since(experiment: Experiment) -> int:
    return experiment.revision if was_changed(experiment) else _seen(experiment).routine_since


def note_check(experiment: Experiment, marks: Marks, now: datetime, *, looks: int = 0) -> bool:
    """Leaves the revision, as nothing that is served has changed. False if something has."""
    unchanged = Experiment.objects.filter(pk=experiment.pk, revision=experiment.revision)
    last = _seen(experiment)
    seen = msgspec.to_builtins(replace(last, marks=marks, is_shown=last.is_shown and not looks))
    return bool(
        unchanged.update(checked_at=now, seen=seen, unkept_updates=F("unkept_updates") + looks)
    )


def was_changed(experiment: Experiment) -> bool:
    """By anything but its own updates, since the last one."""
    return experiment.seen is None or _seen(experiment).revision != experiment.revision


def pass_over(experiment: Experiment, now: datetime) -> bool:
    """If an update would find nothing new, note that it was checked, and say so."""
    if was_changed(experiment) or _time_has_told(experiment, now):
        return False
    if experiment.is_pool and experiment.status == Experiment.Status.RUNNING:
        return False  # it is split afresh in any case
    old, new = _seen(experiment).marks, read_marks(now)
    if not (old.settled and new.settled) or _has_new_rows(experiment, old, new):
        return False
    return note_check(experiment, new, now)


def _seen(experiment: Experiment) -> Seen:
    return msgspec.convert(experiment.seen, Seen)


def _time_has_told(experiment: Experiment, now: datetime) -> bool:
    snapshot = experiment.snapshot
    if snapshot is None or experiment.checked_at is None:
        return True
    before, days = experiment.days_running(experiment.checked_at), experiment.days_running(now)
    if any(before < limit <= days for limit in (experiment.min_days, experiment.max_days)):
        return True
    waited = now - snapshot.taken_at
    if waited < WHILE_WINDOWS_CLOSE:
        return False
    if waited >= AT_REST or not _seen(experiment).is_shown:
        return True
    return _had_open_windows(experiment, Marks(**snapshot.marks))


def _had_open_windows(experiment: Experiment, marks: Marks) -> bool:
    span_us = round(max(map(hours_to_close, measured_metrics(experiment))) * HOUR_US)
    since_us = marks.closing_us - span_us
    return Assignment.objects.filter(experiment=experiment, exposed_us__gt=since_us).exists()


def _has_new_rows(experiment: Experiment, old: Marks, new: Marks) -> bool:
    """Other experiments' rows are no news, though they may be of the same event."""
    if (new.assignment, new.observation, new.alias) == (old.assignment, old.observation, old.alias):
        return False
    # "+ 0" keeps the search among the new ids, and off the index of all the experiment's rows.
    assignments = Assignment.objects.alias(own=F("experiment_id") + 0).filter(own=experiment.pk)
    if assignments.filter(pk__gt=old.assignment).exists():
        return True
    enrolled = Exists(Assignment.objects.filter(experiment=experiment, unit=OuterRef("unit")))
    linked = Exists(LinkedId.objects.filter(unit=OuterRef("unit")))
    events = measured_events(experiment)
    observations = Observation.with_removed.filter(
        Q(experiment=None) | Q(experiment=experiment), enrolled | linked, event__in=events
    )
    return (
        new.alias > old.alias
        or observations.filter(pk__gt=old.observation).exists()
        or observations.filter(removal__gt=old.observation).exists()
    )
