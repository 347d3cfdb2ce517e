"""When sources are pulled: on their schedules, when asked, and before an update."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from experiments.jobs import failures, runs
from experiments.models import Experiment, Run
from experiments.models.fields import EPOCH
from experiments.models.sources import Pull, Source
from experiments.results.arrival import Arrival

PULL = "pull"
# An experiment that is updated more often than this shares a pull between its updates.
LEAST_GAP = timedelta(minutes=5)
logger = logging.getLogger(__name__)


def pull(
    source: Source,
    now: datetime,
    watch: Callable[[Pull], None] = lambda pull: None,
    *,
    yields: bool = False,
) -> Pull | None:
    """Pulls here and now. Returns None if it gave way to another pull, or to an edit."""
    from .pulling import perform_pull  # it loads Polars and SQLAlchemy

    outcome = perform_pull(source.pk, now, watch, yields=yields)
    if outcome and outcome.state == Pull.State.FAILED:
        # The database's own words may quote a row.
        logger.warning("A pull of the source %s failed. Its page has the cause.", source.key)
    return outcome


def request_pull(source: Source, now: datetime) -> None:
    runs.request(PULL, source.pk, now)


def is_requested(source: Source, now: datetime) -> bool:
    return runs.waiting(PULL, source.pk, now)


def active_sources() -> QuerySet[Source]:
    """A finished experiment takes no more units."""
    over = Q(experiment__status=Experiment.Status.CONCLUDED) | Q(
        experiment__archived_at__isnull=False
    )
    return Source.objects.exclude(over & Q(kind=Source.Kind.ASSIGNMENTS))


def why_not_pulled(source: Source) -> str | None:
    if active_sources().filter(pk=source.pk).exists():
        return None
    return f"{source.experiment} is concluded or archived, so it takes no more units."


def sources_for(experiment: Experiment, now: datetime) -> list[Source]:
    """Its units come first, since they set how far back the others must reach."""
    needed = Arrival.of(experiment, now, {}).sources
    active = set(active_sources().values_list("pk", flat=True)) if needed else set()
    return in_order([source for source in needed if source.pk in active])


def in_order(sources: list[Source]) -> list[Source]:
    return sorted(sources, key=lambda source: source.kind != Source.Kind.ASSIGNMENTS)


def pull_before_update(experiment: Experiment, due_at: datetime, now: datetime) -> None:
    """Updates that are due together share a pull. One that fails holds no update back: the update
    then closes windows only as far as it can, and says so."""
    is_minutely = experiment.cadence == Experiment.Cadence.MINUTELY
    for source in sources_for(experiment, now):
        if _has_ended_since(source.last_pull, due_at - LEAST_GAP if is_minutely else due_at):
            continue
        try:
            is_busy = pull(source, now, yields=True) is None
        except Exception as error:
            logger.error("A pull of %s failed: %s", source.key, failures.describe_failure(error))
        else:
            if is_busy:
                raise runs.NotYet


def _has_ended_since(last: Pull | None, moment: datetime) -> bool:
    return last is not None and last.state != Pull.State.RUNNING and last.started_at >= moment


def _work(run: Run, now: datetime) -> None:
    source = active_sources().select_related("last_pull").filter(pk=run.subject).first()
    if source is None or _has_ended_since(source.last_pull, run.due_at):
        return
    # On a second attempt, the pull that seems to be running is the first attempt's.
    if pull(source, now, yields=run.attempts == 1) is None:
        raise runs.NotYet


def _due(now: datetime) -> list[tuple[int, datetime]]:
    hours = active_sources().values_list("pk", "every_hours")
    return [(pk, now - (now - EPOCH) % timedelta(hours=every)) for pk, every in hours]


JOBS = (runs.Job(PULL, _work, due=_due, max_attempts=3),)
