"""How far an experiment's data have arrived. What a source has not yet given is not a zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Min

from experiments.durations import ALWAYS_ON_HISTORY_US
from experiments.metrics.events import events_of, measured_metrics, parts_of
from experiments.metrics.tallies.specs import HISTORY_US
from experiments.models import Assignment, Event, Experiment, Metric
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.models.sources import Pull, Source

# For how long a stopped experiment's final figures may yet take in a source's late rows.
LAST_ROWS_WAIT = timedelta(days=14)


def needs_from_us(experiment_id: int, started_at: datetime | None, now: datetime) -> int:
    """The time of the earliest row that it can read. Imported exposures may predate the start."""
    history_us = HISTORY_US
    if Experiment.objects.filter(pk=experiment_id, hold_us__isnull=False).exists():
        started_at, history_us = None, ALWAYS_ON_HISTORY_US  # its first assignments expire
    start_us = to_microseconds(started_at or now)
    exposures = Assignment.objects.filter(experiment=experiment_id, exposed_us__gt=0)
    first_us = exposures.aggregate(first=Min("exposed_us"))["first"]
    return (start_us if first_us is None else min(start_us, first_us)) - history_us


def unheard_of(events: set[str]) -> set[str]:
    return events.difference(Event.objects.filter(name__in=events).values_list("name", flat=True))


def may_give(source: Source, events: set[str]) -> bool:
    """Whether it has given one of them, or its query names one, or nothing else gives one."""
    if events.intersection(source.events):
        return True
    return any(f"'{event}'" in source.query for event in events) or bool(unheard_of(events))


@dataclass(frozen=True)
class Arrival:
    """The sources that an experiment may depend on, as they stood when they were read."""

    experiment: Experiment
    candidates: Sequence[Source]
    now: datetime
    inherited_us: Mapping[str, int]  # by event, from the sources of a bundle's installation

    @classmethod
    def of(
        cls, experiment: Experiment, now: datetime, inherited_us: Mapping[str, int]
    ) -> "Arrival":
        sources = [] if experiment.simulated else Source.objects.select_related("last_pull")
        own = [one for one in sources if one.experiment_id in (None, experiment.pk)]
        if own and experiment.concluded_at:
            own = _in_its_day(own, experiment, experiment.concluded_at)
        return cls(experiment, own, now, inherited_us)

    @cached_property
    def sources(self) -> list[Source]:
        """Those that give its units, or anything that one of its metrics reads."""
        return [
            source
            for source in self.candidates
            if source.kind == Source.Kind.ASSIGNMENTS or source in self._holding_any
        ]

    @cached_property
    def _holding_any(self) -> list[Source]:
        metrics = measured_metrics(self.experiment) if self.candidates else []
        return [one for one in self.candidates if any(_feeds(one, metric) for metric in metrics)]

    @cached_property
    def awaited(self) -> list[Source]:
        """Those that have yet to give a stopped experiment's last rows."""
        stopped = self.experiment.concluded_at
        if stopped is None or self.inherited_us:
            return []
        return [one for one in self._holding_any if self.through_us(one) < to_microseconds(stopped)]

    def complete_us(self, metric: Metric) -> int | None:
        """The time through which the metric's rows are all in, or None if no source feeds it."""
        stopped = self.experiment.concluded_at
        if self.inherited_us and stopped and self.now <= stopped:  # a follow-up reads on from there
            return self.inherited_us.get(parts_of(metric)[0].event)
        return min(map(self.through_us, self._feeding(metric)), default=None)

    def is_late(self, metric: Metric) -> bool:
        return any(map(self.lags, self._feeding(metric)))

    def lags(self, source: Source) -> bool:
        delay = self.now - from_microseconds(self.through_us(source))
        return delay > timedelta(hours=source.usual_delay_hours)

    def _feeding(self, metric: Metric) -> list[Source]:
        return [source for source in self.candidates if _feeds(source, metric)]

    def through_us(self, source: Source) -> int:
        """Zero until the source has been read back to the first units' history."""
        if not (source.complete_from and source.complete_through):
            return 0
        if to_microseconds(source.complete_from) > self._needs_from_us:
            return 0
        return to_microseconds(source.complete_through)

    @cached_property
    def _needs_from_us(self) -> int:
        return needs_from_us(self.experiment.pk, self.experiment.started_at, self.now)


def _in_its_day(sources: list[Source], experiment: Experiment, ended: datetime) -> list[Source]:
    """A finished experiment, as from a bundle, never read a source that began after it."""
    first = from_microseconds(needs_from_us(experiment.pk, experiment.started_at, ended))
    return [
        source
        for source in sources
        if source.record.created_at <= ended and (source.complete_from or first) <= first
    ]


def _feeds(source: Source, metric: Metric) -> bool:
    """A missing link hides outcomes too, and half a pull of assignments is no fair sample.

    After a whole one, a lack of newer units holds nothing back: the test may simply have ended.
    """
    if source.kind == Source.Kind.LINKS:
        return True
    if source.kind == Source.Kind.ASSIGNMENTS:
        return source.last_pull is None or source.last_pull.state != Pull.State.DONE
    events = set(events_of(metric))
    if source.events and source.complete_from:
        return not events.isdisjoint(source.events)
    return may_give(source, events)
