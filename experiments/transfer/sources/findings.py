"""What people are shown of a source's rows, such as whether its ids are those that are enrolled."""

from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from experiments.metrics.events import measured_events
from experiments.models import Assignment, Experiment, Observation
from experiments.models.imports import UndoEntry
from experiments.models.sources import Pull, Source
from experiments.results.matching import match_units
from experiments.wording import plural

SAMPLE_ROWS, MOST_EXPERIMENTS = 400, 10


@dataclass(frozen=True)
class Overlap:
    """Of the `units` in the newest rows, how many an experiment has enrolled."""

    experiment: str
    units: int
    enrolled: int
    source_id: str  # an example of each, to compare by eye
    enrolled_id: str | None

    @property
    def share(self) -> float:
        return self.enrolled / self.units


@dataclass
class Trial:
    """What a test of a query found in its newest rows."""

    error: str | None = None
    read_rows: int = 0
    bad_rows: int = 0
    newest: datetime | None = None
    events: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    rows: list[list[str | float | None]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)


def live_experiments(source: Source, events: set[str]) -> list[Experiment]:
    """Those that read one of these events, or else that any such rows would bear on."""
    live = Experiment.objects.filter(status__in=Experiment.LIVE, simulated=False)
    if source.experiment_id:
        live = live.filter(pk=source.experiment_id)
    if source.kind != Source.Kind.OBSERVATIONS:
        return list(live)
    related = live.select_related("metric").prefetch_related(
        "guardrails__metric", "secondary_metrics"
    )
    return [
        experiment for experiment in related if measured_events(experiment).intersection(events)
    ]


def overlaps(source: Source, units: set[str], events: set[str]) -> list[Overlap]:
    if not units:
        return []
    live = Experiment.objects.filter(status__in=Experiment.LIVE, simulated=False)
    found = []
    for experiment in (live_experiments(source, events) or list(live))[:MOST_EXPERIMENTS]:
        enrolled = Assignment.objects.filter(experiment=experiment).order_by("unit")
        matched, _ = match_units(experiment, units)
        example = enrolled.values_list("unit", flat=True).first()
        found.append(Overlap(experiment.key, len(units), len(matched), min(units), example))
    return found


def stored_overlaps(source: Source) -> list[Overlap]:
    """By the newest rows that have been pulled. Pulled assignments are enrolled by definition."""
    if source.kind == Source.Kind.OBSERVATIONS:
        rows = Observation.objects.filter(imported_by=source.record_id).order_by("-occurred_us")
        units = set(rows.values_list("unit", flat=True)[:SAMPLE_ROWS])
    else:
        entries = UndoEntry.objects.filter(job=source.record_id).order_by("-pk")
        units = set(entries.values_list("unit", flat=True)[:SAMPLE_ROWS])
    return overlaps(source, units, set(source.events))


def describe_pull(pull: Pull) -> str:
    text = (
        f"Read {plural(pull.read_rows, 'row')}: {pull.new_rows:,} new, "
        f"{pull.changed_rows:,} changed, {pull.removed_rows:,} removed."
    )
    if pull.bad_rows:
        text += f" Left out {plural(pull.bad_rows, 'bad row')}."
    if through := pull.source.complete_through:
        text += f" Complete through {timezone.localtime(through):%F %H:%M %Z}."
    return text
