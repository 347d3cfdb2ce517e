"""Checks on the sources that an experiment's rows are pulled from."""

from collections.abc import Iterator

from django.utils import timezone

from experiments.metrics.events import newest_observations
from experiments.models.fields import from_microseconds
from experiments.models.sources import Pull, Source
from experiments.results.arrival import Arrival
from experiments.stats.results import HealthProblem
from experiments.wording import listed

from .checkup import Checkup

RECENT_ROWS = 20_000


def behind(checkup: Checkup) -> Iterator[HealthProblem]:
    """Not serious: the figures are right as far as they go, and no window closes beyond that.

    The database's own error may quote rows, so it stays on the source's page.
    """
    arrival = checkup.arrival
    causes = {source: cause for source in arrival.sources if (cause := _lag(source, arrival))}
    if not causes:
        return
    has_failed = any(map(_has_failed, causes))
    yield HealthProblem(
        check="source_failed" if has_failed else "source_behind",
        title="A source cannot be read" if has_failed else "A source is behind",
        text=" ".join(causes.values())
        + " What has not arrived is not counted as zero: those windows stay open, and the verdict "
        "waits for them. Look under Sources for the cause.",
        serious=False,
        extent={source.key: 1 for source in causes},
    )


def _has_failed(source: Source) -> bool:
    return source.last_pull is not None and source.last_pull.state == Pull.State.FAILED


def _lag(source: Source, arrival: Arrival) -> str | None:
    through_us = arrival.through_us(source)
    through = timezone.localtime(from_microseconds(through_us))
    state = f"is complete only through {through.day} {through:%b %Y, %H:%M %Z}"
    if not through_us:
        state = "has not yet given the rows that this experiment needs"
    if _has_failed(source):
        return f"The last pull of the source {source} failed, and it {state}."
    # Another tool's test may simply have ended.
    if arrival.lags(source) and source.kind != Source.Kind.ASSIGNMENTS:
        return f"The source {source} {state}."
    return None


def fed_twice(checkup: Checkup) -> Iterator[HealthProblem]:
    """An order that is both sent and pulled is known to be one order by its id."""
    for source in checkup.arrival.sources:
        if source.kind != Source.Kind.OBSERVATIONS:
            continue
        newest = newest_observations(RECENT_ROWS, with_simulated=False).order_by()
        sent = newest.filter(event__in=source.events, imported_by=None)
        doubtful = sent.filter(key=None) if source.has_ids else sent
        if events := sorted(doubtful.values_list("event", flat=True).distinct()):
            yield HealthProblem(
                check="fed_twice",
                title="An event may count twice",
                text=f"{listed(events)} is both sent by an application and pulled from the source "
                f"{source}, with no id in common. Give both the same id, or stop one of them.",
                serious=False,
                extent=dict.fromkeys(events, 1),
            )
            return
