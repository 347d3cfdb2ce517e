"""Checks on the sources that an experiment's rows are pulled from."""

from collections.abc import Iterator

from django.utils import timezone

from experiments.metrics.events import newest_observations
from experiments.models.fields import from_microseconds
from experiments.models.sources import Pull, Source
from experiments.results.arrival import LAST_ROWS_WAIT, Arrival
from experiments.stats.results import HealthProblem
from experiments.wording import listed

from .checkup import Checkup

RECENT_ROWS = 20_000
FAILED = "source_failed"
AWAITED, AWAITED_TITLE = "source_awaited", "The last rows had not arrived"


def behind(checkup: Checkup) -> Iterator[HealthProblem]:
    """Not serious: the figures are right as far as they go, and no window closes beyond that."""
    if checkup.experiment.concluded_at:
        yield from _stopped_too_soon(checkup.arrival)
    elif problem := describe_lag(checkup.arrival):
        yield problem


def describe_lag(arrival: Arrival) -> HealthProblem | None:
    """The database's own error may quote rows, so it stays on the source's page."""
    causes = {source: cause for source in arrival.sources if (cause := _lag(source, arrival))}
    if not causes:
        return None
    has_failed = any(map(_has_failed, causes))
    advice = "Look under Sources for the cause."
    if not has_failed and any(arrival.through_us(one) and not one.live for one in causes):
        advice = (
            "If the table is just quiet, or will get no more rows, edit the source and tick "
            "“Rows are there as soon as they happen”."
        )
    return HealthProblem(
        check=FAILED if has_failed else "source_behind",
        title="A source cannot be read" if has_failed else "A source is behind",
        text=" ".join(causes.values())
        + " What has not arrived is not counted as zero: those windows stay open, and no verdict "
        f"rests on them. {advice}",
        serious=False,
        extent={source.key: 1 for source in causes},
    )


def _stopped_too_soon(arrival: Arrival) -> Iterator[HealthProblem]:
    if causes := [f"The source {one} {_state(one, arrival)}." for one in arrival.awaited]:
        yield HealthProblem(
            check=AWAITED,
            title=AWAITED_TITLE,
            text=" ".join(causes) + " So totals and averages may lack the last rows before the "
            f"stop. If those come within {LAST_ROWS_WAIT.days} days, the figures are taken again.",
            serious=False,
            extent={source.key: 1 for source in arrival.awaited},
        )


def _has_failed(source: Source) -> bool:
    return source.last_pull is not None and source.last_pull.state == Pull.State.FAILED


def _state(source: Source, arrival: Arrival) -> str:
    if not (through_us := arrival.through_us(source)):
        return "has not yet given the rows that this experiment needs"
    through = timezone.localtime(from_microseconds(through_us))
    return f"is complete only through {through.day} {through:%b %Y, %H:%M %Z}"


def _lag(source: Source, arrival: Arrival) -> str | None:
    state = _state(source, arrival)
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
