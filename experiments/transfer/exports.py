"""An experiment's results and raw rows, streamed. Times are in UTC."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec
import numpy as np
from django.db import connection
from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import Http404, StreamingHttpResponse

from experiments.metrics import tallies
from experiments.metrics.events import measured_events
from experiments.metrics.tallies.queries import unit_outcomes
from experiments.models import Assignment, Experiment, LinkedId, Observation
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.results.latest import current_results
from experiments.results.settling import wait_for_outcomes
from experiments.results.showing.factors import options_as_arms
from experiments.serving.context_weights import weights_finder
from experiments.stats.aggregates.details import Lists
from experiments.stats.aggregates.moments import Window
from experiments.stats.results import ArmComparison, GroupResult, Results

from . import bundles
from .writing import csv_chunks, zip_chunks

Rows = Iterator[Sequence[object]]
ROWS_AT_ONCE = 250  # a fetch holds the interpreter, which assignments are waiting for
_ARM_COLUMNS = (
    *("arm", "units", "total", "mean", "difference", "lift", "lift_low", "lift_high"),
    *("relative_lift", "relative_lift_low", "relative_lift_high", "chance_best", "weight"),
)


@dataclass(frozen=True)
class Export:
    filename: str
    content_type: str
    chunks: Iterator[bytes]


def export(experiment: Experiment, kind: str, now: datetime) -> Export:
    """`kind` is one of KINDS."""
    marks = _marks(experiment, now)
    if kind != "bundle":
        chunks = csv_chunks(TABLES[kind](experiment, marks))
        return Export(f"{experiment.key}-{kind}.csv", "text/csv; charset=utf-8", chunks)
    members: dict[str, Iterable[bytes]] = {bundles.MANIFEST: [bundles.write_manifest(experiment)]}
    for name in ("results", "history", *bundles.TABLES):
        members[f"{name}.csv"] = csv_chunks(TABLES[name](experiment, marks))
    return Export(f"{experiment.key}.zip", "application/zip", zip_chunks(members))


def download(experiment: Experiment, kind: str, now: datetime) -> StreamingHttpResponse:
    if kind not in KINDS:
        raise Http404(f"There is no such export. They are {', '.join(KINDS)}.")
    file = export(experiment, kind, now)
    headers = {"Content-Disposition": f'attachment; filename="{file.filename}"'}
    return StreamingHttpResponse(file.chunks, content_type=file.content_type, headers=headers)


def _marks(experiment: Experiment, now: datetime) -> tallies.Marks:
    """The rows as they stand; once results are frozen, the rows that those were made from."""
    snapshot, concluded_at = experiment.snapshot, experiment.concluded_at
    if snapshot and concluded_at and snapshot.taken_at >= concluded_at:
        return tallies.Marks(**snapshot.marks)
    marks = tallies.read_marks(concluded_at or now)
    # Every row under the marks names an arm and a period that are read after them.
    experiment.refresh_from_db()
    return marks


def _time(microseconds: int) -> str:
    return from_microseconds(microseconds).isoformat().replace("+00:00", "Z")


def _arm_cells(arm: ArmComparison) -> tuple[object, ...]:
    return (
        *(arm.key, arm.units, arm.total, arm.mean, arm.difference),
        *(arm.lift, *(arm.lift_interval or (None, None))),
        *(arm.relative_lift, *(arm.relative_lift_interval or (None, None))),
        *(getattr(arm, "chance_best", None), getattr(arm, "weight", None)),
    )


def _group_cells(group: GroupResult) -> list[object]:
    low, high = group.relative_lift_interval or (None, None)
    known = {
        "arm": group.arm,
        "relative_lift": group.relative_lift,
        "relative_lift_low": low,
        "relative_lift_high": high,
        "chance_best": group.chance_best,
    }
    return [known.get(column) for column in _ARM_COLUMNS]


def _results(experiment: Experiment, marks: tallies.Marks) -> Rows:
    results, metric = current_results(experiment), experiment.metric.key
    yield ("role", "metric", "segment", *_ARM_COLUMNS, "verdict", "verdict_arm", "verdict_text")
    verdict = (results.verdict.kind, results.verdict.arm, results.verdict.text)
    yield from (("primary", metric, None, *_arm_cells(arm), *verdict) for arm in results.arms)
    followed = results.follow_up.metrics if results.follow_up else ()
    others = [
        *(("guardrail", one.metric.key, None, one.arms) for one in results.guardrails),
        *(("secondary", one.metric.key, None, one.arms) for one in results.secondary),
        *(("follow_up", one.metric.key, None, one.arms) for one in followed),
        *(
            ("segment", metric, f"{one.attribute}={one.value}", one.arms)
            for one in results.segments
        ),
        *(("option", metric, one.name, options_as_arms(one)) for one in results.factors),
    ]
    for *labels, arms in others:
        yield from ((*labels, *_arm_cells(arm), None, None, None) for arm in arms)
    for group in results.personalisation.groups if results.personalisation else ():
        yield ("group", metric, group.label, *_group_cells(group), None, None, None)


def _history(experiment: Experiment, marks: tallies.Marks) -> Rows:
    yield ("updated_at", "days", *_ARM_COLUMNS, "verdict", "reason")
    snapshots = experiment.snapshots.values_list("taken_at", "reason", "results_json")
    for taken_at, reason, stored in snapshots.iterator(20):
        results = msgspec.convert(stored, Results)
        moment = _time(to_microseconds(taken_at))
        for arm in results.arms:
            yield (moment, results.days, *_arm_cells(arm), results.verdict.kind, reason)


def _enrolled(experiment: Experiment, marks: tallies.Marks) -> QuerySet[Assignment]:
    # The sum keeps SQLite from walking the primary key through every experiment's rows.
    numbered = Assignment.objects.alias(number=F("id") + 0)
    return numbered.filter(experiment=experiment, exposed_us__gt=0, number__lte=marks.assignment)


def _assignments(experiment: Experiment, marks: tallies.Marks) -> Rows:
    yield ("unit", "arm", "exposed_at", "period", "period_weight", "attributes", "precision_us")
    arms = list(experiment.arms.values_list("key", flat=True))
    periods = experiment.periods.iterator(ROWS_AT_ONCE)
    finders = {one.number: weights_finder(one.context_weights) for one in periods}
    rows = _enrolled(experiment, marks).order_by("unit", "round")
    values = rows.values_list(
        "unit", "arm", "exposed_us", "period", Cast("attributes", TextField()), "precision_us"
    )
    for unit, arm, exposed_us, period, attributes, precision_us in values.iterator(ROWS_AT_ONCE):
        weight = finders[period](attributes).get(arm, 0.0) if period in finders else 0.0
        yield (unit, arms[arm], _time(exposed_us), period, weight, attributes, precision_us)


def _linked(experiment: Experiment, marks: tallies.Marks) -> QuerySet[LinkedId]:
    """Every id of each person who is enrolled and has several."""
    # The sums keep the database to the indexes of units and persons.
    rows = LinkedId.objects.alias(first=F("id") + 0, end=F("until") + 0)
    rows = rows.filter(first__lte=marks.alias, end__gt=marks.alias)
    enrolled = rows.filter(unit__in=_enrolled(experiment, marks).values("unit"))
    return rows.filter(person__in=enrolled.values("person"))


def _observations(experiment: Experiment, marks: tallies.Marks) -> Rows:
    """Those of enrolled units that the experiment's metrics read, from before exposure too."""
    yield ("id", "unit", "event", "value", "timestamp", "properties", "experiment", "precision_us")
    enrolled = _enrolled(experiment, marks).values("unit")
    linked = _linked(experiment, marks).exclude(
        Exists(_enrolled(experiment, marks).filter(unit=OuterRef("unit")))
    )
    events = measured_events(experiment)
    counted = Q(Q(end=None) | Q(end__gt=marks.observation), number__lte=marks.observation)
    if bundles.has_later_rows(experiment):
        is_later = Q(occurred_us__gt=marks.now_us)
        counted = (counted & ~is_later) | (Q(end=None) & is_later)
    rows = Observation.with_removed.alias(number=F("id") + 0, end=F("removal") + 0).filter(
        counted, Q(experiment=None) | Q(experiment=experiment), event__in=events
    )
    for units in (enrolled, linked.values("unit")):
        values = rows.filter(unit__in=units).values_list(
            "key",
            "unit",
            "event",
            "value",
            "occurred_us",
            Cast("properties", TextField()),
            "experiment",
            "precision_us",
        )
        for *what, occurred_us, properties, scope, precision_us in values.iterator(ROWS_AT_ONCE):
            yield (*what, _time(occurred_us), properties, scope and experiment.key, precision_us)


def _links(experiment: Experiment, marks: tallies.Marks) -> Rows:
    yield ("anonymous", "unit")
    # An id may have signed in since the marks, as one that was then another person.
    fellow = LinkedId.objects.as_of(marks.alias).filter(
        unit=OuterRef("signed_in_as"), person=OuterRef("person")
    )
    made = _linked(experiment, marks).filter(Exists(fellow))
    yield from made.values_list("unit", "signed_in_as").iterator(ROWS_AT_ONCE)


def _outcomes(experiment: Experiment, marks: tallies.Marks) -> Rows:
    """The primary metric as of the latest update, so that the rows add up to the results."""
    if experiment.snapshot:
        marks = tallies.Marks(**experiment.snapshot.marks)
    arms = list(experiment.arms.all())
    testers = list(experiment.testers.values_list("unit", flat=True))
    definition = tallies.specify_tally(
        experiment, experiment.metric, arms, testers, pauses_until_us=marks.now_us
    )
    wait = wait_for_outcomes(experiment, from_microseconds(marks.now_us))
    definition = replace(definition, settled_us=wait.span_us)
    if always_on := experiment.snapshot and experiment.snapshot.results.always_on:
        definition = replace(definition, first_period=always_on.first_period)
    figures = ("outcome", "denominator")[: 1 + definition.is_ratio]
    details = definition.details
    yield (
        "unit",
        "arm",
        "exposed_at",
        "period",
        "window",
        *figures,
        *([details.column] if details else []),
        *(["account"] if definition.by_account else []),
    )
    windows = {window.value: window.name.lower() for window in Window}
    windows[Window.OPEN_BUT_PAUSED] = windows[Window.AWAITED] = "open"
    with connection.chunked_cursor() as cursor:
        cursor.execute(*unit_outcomes(definition, marks))
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            values = [row[5 : 5 + len(figures)] for row in rows]
            if details:
                lists = Lists.from_texts([row[-1] for row in rows])
                outcomes = details.outcomes(definition.y, np.array(values, float)[:, 0], lists)
                exported = details.exported(definition.y, lists)
                values = list(zip(outcomes.tolist(), exported, strict=True))
            if definition.by_account:
                accounts = _accounts_of(experiment, [row[0] for row in rows])
                values = [(*own, account) for own, account in zip(values, accounts, strict=True)]
            for (unit, exposed_us, period, arm, window, *_), own in zip(rows, values, strict=True):
                yield (unit, arms[arm].key, _time(exposed_us), period, windows[window], *own)


def _accounts_of(experiment: Experiment, units: list[str]) -> list[str | None]:
    enrolled = Assignment.objects.filter(experiment=experiment, unit__in=units)
    keys = dict(enrolled.values_list("unit", "account__key"))
    return [keys.get(unit) for unit in units]


TABLES: dict[str, Callable[[Experiment, tallies.Marks], Rows]] = {
    "results": _results,
    "history": _history,
    "assignments": _assignments,
    "observations": _observations,
    "outcomes": _outcomes,
    "links": _links,
}
KINDS = (*TABLES, "bundle")
