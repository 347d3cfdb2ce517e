"""Which updates keep a snapshot, and for how long.

A routine snapshot has the verdict and the problems of the one before it, and retired and shipped
nothing. Only those are ever left out, so every decision stays on record.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from experiments.design.folding import SHARE_OF_AGE, counts_as_one, local_day
from experiments.models import Experiment, Snapshot
from experiments.results.health import with_dismissals
from experiments.stats.results import HealthProblem, Results

# A little short of five minutes, or a late tick would make it six.
LONGEST_WAIT = timedelta(minutes=4, seconds=30)
ALL_KEPT_FOR = timedelta(days=2)


def is_snapshot_due(
    experiment: Experiment, verdict: str, problems: Iterable[HealthProblem], now: datetime
) -> bool:
    """For a scheduled minutely update, which may move the weights and keep nothing else."""
    last = experiment.snapshot
    if last is None or last.verdict != verdict:
        return True
    age = timedelta(days=experiment.days_running(now))
    if now - last.taken_at >= min(SHARE_OF_AGE * age, LONGEST_WAIT):
        return True
    return _standing(problems) != _standing(with_dismissals(last))


def is_routine(snapshot: Snapshot, last: Snapshot | None) -> bool:
    """Its caller knows whether it acted. Alerts pass over those that follow an import."""
    if last is None or last.follows_import or snapshot.follows_import:
        return False
    same_problems = _standing(snapshot.results.health) == _standing(with_dismissals(last))
    return same_problems and _finding(snapshot.results) == _finding(last.results)


def is_worth_logging(experiment: Experiment, snapshot: Snapshot) -> bool:
    """The log has what was new, and otherwise one update a day. Call it before it is the latest."""
    last = experiment.snapshot
    if last is None or not snapshot.routine:
        return True
    return local_day(experiment, last.taken_at) != local_day(experiment, snapshot.taken_at)


def thin_snapshots(experiment: Experiment, now: datetime) -> int:
    """Space out the routine ones that have grown old since the last, and count those deleted."""
    if experiment.snapshot is None or experiment.cadence == Experiment.Cadence.NIGHTLY:
        return 0
    since, until = experiment.snapshot.taken_at - ALL_KEPT_FOR, now - ALL_KEPT_FOR
    snapshots = Snapshot.objects.filter(experiment=experiment)
    aged = snapshots.filter(taken_at__gt=since, taken_at__lte=until)
    spare = set(aged.filter(routine=True, dismissals=None).values_list("pk", flat=True))
    if not spare:
        return 0
    kept_at = snapshots.filter(taken_at__lte=since).values_list("taken_at", flat=True).last()
    thinned = []
    for pk, taken_at in aged.values_list("pk", "taken_at"):
        if pk in spare and kept_at and counts_as_one(experiment, kept_at, taken_at):
            thinned.append(pk)
        else:
            kept_at = taken_at
    snapshots.filter(pk__in=thinned).only("pk").delete()
    return len(thinned)


def _standing(problems: Iterable[HealthProblem]) -> set[tuple[str, bool, bool]]:
    return {(problem.check, problem.serious, problem.dismissed) for problem in problems}


def _finding(results: Results) -> tuple[object, ...]:
    return results.verdict.kind, results.verdict.arm, results.harms_segment, results.undecided
