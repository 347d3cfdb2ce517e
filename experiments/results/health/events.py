"""The check that a funnel's earlier steps arrive, and what a sum subtracts."""

from collections.abc import Iterator

from experiments.durations import own_day
from experiments.metrics.events import other_events
from experiments.results.arrival import unheard_of
from experiments.stats.results import HealthProblem
from experiments.wording import quoted

from .checkup import Checkup


def silent(checkup: Checkup) -> Iterator[HealthProblem]:
    """Without its refunds, net revenue passes for gross. Only a person can say that none came."""
    if checkup.days < own_day(checkup.experiment.max_days) and not checkup.would_ship:
        return
    deciding = (checkup.primary, *checkup.guarded)
    readers = {
        event: measured
        for measured in (*checkup.secondary, *deciding)
        if checkup.would_ship or measured.closed.cells.count.any()
        for part in measured.parts
        for event in other_events(part)
    }
    if not (missing := sorted(unheard_of(set(readers))) if readers else []):
        return
    facts = (
        f"{readers[event].metric} reads {quoted(event)}, which has never arrived under that "
        "exact name."
        for event in missing
    )
    decides = any(readers[event] is one for event in missing for one in deciding)
    yield HealthProblem(
        check="silent_event",
        title="An event of a metric has never arrived",
        text=f"{' '.join(facts)} Send it, or dismiss this to confirm that it has not happened.",
        serious=decides and checkup.would_ship,
        extent=dict.fromkeys(missing, 1),
    )
