"""Background work that survives a crash.

A killed worker can lose its message, so the database records the work and a message is only a
nudge. A run is claimed by a conditional UPDATE and held by a lease; every tick nudges again
whatever is due or abandoned. A job may therefore be repeated, and must be idempotent.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, OperationalError, connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from experiments.models import Run

from . import failures

UPDATE = "update"
PERFORM_TASK = "experiments.tasks.perform"
KEEP_FINISHED = timedelta(days=70)  # longer than any schedule, or a due time would run again
logger = logging.getLogger(__name__)


class TryAgain(Exception):
    """An expected failure. Its message is stored and logged, so it must hold no secret."""

    def __init__(self, message: str, after: timedelta | None = None) -> None:
        super().__init__(message)
        self.after = after


class NotYet(Exception):
    """No failure: the work waits for a later tick, and keeps its attempts."""


class GiveUp(Exception):
    """A failure that another attempt would not mend. Its message is stored and logged."""


@dataclass(frozen=True)
class Job:
    """`due(now)` gives (subject, due time) pairs; each pair is run once however often given."""

    name: str
    work: Callable[[Run, datetime], None]
    due: Callable[[datetime], Iterable[tuple[int, datetime]]] | None = None
    max_attempts: int = 5


def _refuse_unknown(run: Run, now: datetime) -> None:
    raise GiveUp(f"This release has no job named {run.job!r}. Run the same release on every host.")


UNKNOWN_JOB = Job("unknown", _refuse_unknown)


def request(job: str, subject: int, due_at: datetime) -> Run:
    run, _ = Run.objects.get_or_create(
        job=job, subject=subject, due_at=due_at, defaults={"available_at": due_at}
    )
    transaction.on_commit(lambda: nudge([run.pk]))
    return run


def waiting(job: str, subject: int, now: datetime) -> bool:
    return available(now).filter(job=job, subject=subject).exists()


def forget_done(job: str, subject: int, due_before: datetime) -> None:
    """For work that comes often, and whose subject itself records that it was done."""
    done = Run.objects.filter(job=job, subject=subject, state=Run.State.DONE)
    done.filter(due_at__lt=due_before).delete()


def nudge(run_ids: Iterable[int]) -> None:
    from . import broker  # Celery is slow to import, and most web processes never need it

    broker.offer_tasks(PERFORM_TASK, run_ids)


def plan(jobs: Iterable[Job], now: datetime) -> list[int]:
    """Record what has come due, and give the ids of all runs that want a worker."""
    for job in jobs:
        try:
            due = set(job.due(now)) if job.due else set()
            known = Run.objects.filter(job=job.name, due_at__in={due_at for _, due_at in due})
            new = sorted(due - set(known.values_list("subject", "due_at")))
            Run.objects.bulk_create(
                [
                    Run(job=job.name, subject=subject, due_at=at, available_at=at)
                    for subject, at in new
                ],
                ignore_conflicts=True,
            )
        except Exception:
            logger.exception("Could not plan the job %s.", job.name)
    Run.objects.filter(state__in=("done", "failed"), available_at__lt=now - KEEP_FINISHED).delete()
    return list(available(now).order_by("available_at").values_list("pk", flat=True))


def perform(jobs: Mapping[str, Job], run_id: int, now: datetime) -> None:
    run = available(now).filter(pk=run_id).first()
    if run is None or not available(now).filter(pk=run_id, attempts=run.attempts).update(
        state=Run.State.RUNNING, attempts=F("attempts") + 1, available_at=now + _lease()
    ):
        return
    run.attempts += 1
    job = jobs.get(run.job, UNKNOWN_JOB)
    # Matching on the attempt keeps a worker that lost its lease from overwriting its successor.
    mine = Run.objects.filter(pk=run_id, attempts=run.attempts, state=Run.State.RUNNING)
    facts = {"job": run.job, "subject": run.subject, "attempt": run.attempts}
    began = time.monotonic()
    try:
        if run.attempts > job.max_attempts + 1:
            raise GiveUp("The worker died on every attempt.")
        with _renewing(mine):
            job.work(run, now)
    except NotYet:
        _record(mine, state=Run.State.WAITING, attempts=run.attempts - 1, available_at=now)
    except Exception as error:
        ended = now + timedelta(seconds=int(time.monotonic() - began))
        expected = isinstance(error, TryAgain | GiveUp)
        logged = str(error) if expected else failures.describe_failure(error)
        logger.error("%s failed: %s", run, logged, exc_info=not expected, extra=facts)
        # A database's message may quote a row. Others tell the experiment's owner what broke.
        quotes_rows = isinstance(error, DatabaseError)
        message = logged if expected or quotes_rows else f"{type(error).__name__}: {error}"
        if isinstance(error, GiveUp) or run.attempts >= job.max_attempts:
            _record(mine, state=Run.State.FAILED, error=message[:2000], finished_at=ended)
        else:
            back_off = timedelta(seconds=settings.MANYARM_TICK_SECONDS * 2 ** (run.attempts - 1))
            wait = max(back_off, getattr(error, "after", None) or back_off)
            _record(mine, state=Run.State.WAITING, error=message[:2000], available_at=ended + wait)
    else:
        _record(mine, state=Run.State.DONE, error="", finished_at=now)
        seconds = round(time.monotonic() - began, 3)
        logger.info("%s is done.", run, extra=facts | {"seconds": seconds})


def available(now: datetime) -> QuerySet[Run]:
    return Run.objects.filter(state__in=Run.OPEN, available_at__lte=now)


def _record(run: QuerySet[Run], **outcome: object) -> None:
    """Wait out a full disk or a lost database, or the run would stay taken until its lease ends."""
    deadline = time.monotonic() + _lease().total_seconds()
    while True:
        try:
            run.update(**outcome)
            return
        except OperationalError:
            if time.monotonic() >= deadline:
                raise
            connection.close_if_unusable_or_obsolete()
            time.sleep(1)


def _lease() -> timedelta:
    return timedelta(seconds=settings.MANYARM_LEASE_SECONDS)


@contextmanager
def _renewing(run: QuerySet[Run]) -> Iterator[None]:
    """Keep the lease alive, so that it can be short although the work may be long."""
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(_lease().total_seconds() / 4):
            try:
                run.all().update(available_at=timezone.now() + _lease())
            except DatabaseError:
                logger.warning("Could not renew a run's lease.")
            finally:
                connection.close()

    threading.Thread(target=renew, name="lease", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
