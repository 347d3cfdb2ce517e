"""The same file again. Under other options, it takes the place of its earlier reading."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from django.db.models import Q

from experiments.durations import DAY_US, HOUR_US
from experiments.events.store import Row
from experiments.models import Observation
from experiments.models.imports import Import
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.header import simplify
from experiments.transfer.reading.labels import fold
from experiments.transfer.reading.options import Condition, Layout, Reading

SAMPLE_ROWS, FEWEST_SHIFTED, SHIFTED_SHARE = 100, 5, 0.8
ZONE_STEP_US = HOUR_US // 4
MAX_NEIGHBOURS = 200


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _earlier_imports(job: Import, digest: str) -> list[Import]:
    """Those that wrote from the same bytes, for the same purpose, and have not been undone."""
    same = Import.objects.filter(digest=digest, kind=job.kind)
    if job.kind == Import.Kind.ASSIGNMENTS:
        same = same.filter(experiment=job.experiment)
    others = same.exclude(pk=job.pk).exclude(state__in=Import.WITHDRAWN)
    return list(others.defer("faults").order_by("pk"))


def cut_short(job: Import, digest: str) -> Import | None:
    """The import that this one finishes, if any. The two are undone together."""
    for other in _earlier_imports(job, digest):
        stopped = other.state == Import.State.FAILED or other.stalled
        finished = Import.objects.filter(finishes=other.finishes or other, state=Import.State.DONE)
        if stopped and _options(other) == _options(job) and not finished.exists():
            return other.finishes or other
    return None


def superseded(job: Import, digest: str) -> list[int]:
    """The imports whose rows this one replaces: of observations, only those of its own events."""
    layout, reading = _options(job)
    if layout.add or job.kind not in (Import.Kind.OBSERVATIONS, Import.Kind.ASSIGNMENTS):
        return []
    found = []
    for other in _earlier_imports(job, digest):
        old, old_reading = _options(other)
        same_rows = (replace(old, where=layout.where), old_reading) == (layout, reading)
        events = {fold(name) for name in (old.event_name, layout.event_name) if name}
        if len(events) > 1 or old_reading.sheet != reading.sheet or _apart(old.where, layout.where):
            continue
        if other.state in Import.OPEN and not other.stalled and _options(other) != _options(job):
            raise FileError(f"Import {other.pk} is still writing this file. Wait, or undo it.")
        if _within(old.where, layout.where) and same_rows:
            continue  # its rows are all among these, and are known as repeats
        if _within(old.where, layout.where) or _within(layout.where, old.where):
            found.append(other.pk)
        elif not same_rows:
            raise FileError(
                f"Import {other.pk} read some of these rows under other options. Are both meant "
                "to count? If so, set --add. If not, undo that import first.",
                "add",
            )
    return found


def _options(job: Import) -> tuple[Layout, Reading]:
    return Layout.pick(job.options), Reading.pick(job.options)


def _values(where: Sequence[str], *, negated: bool) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for condition in map(Condition.parse, where):
        if condition.is_negated == negated:
            found.setdefault(simplify(condition.column), set()).add(fold(condition.value))
    return found


def _within(inner: Sequence[str], outer: Sequence[str]) -> bool:
    """Whether every row that meets `inner` must meet `outer`."""
    wanted, barred = _values(inner, negated=False), _values(inner, negated=True)
    return all(
        column in wanted and wanted[column] <= values
        for column, values in _values(outer, negated=False).items()
    ) and all(
        values <= barred.get(column, set()) or (column in wanted and not values & wanted[column])
        for column, values in _values(outer, negated=True).items()
    )


def _apart(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether no row can meet both."""
    for one, other in ((first, second), (second, first)):
        wanted, barred = _values(other, negated=False), _values(other, negated=True)
        for column, values in _values(one, negated=False).items():
            if not (values & wanted.get(column, values)) - barred.get(column, set()):
                return True
    return False


def ask_if_shifted(rows: Sequence[Row], ignored: Sequence[int]) -> None:
    """A file that was saved anew has other bytes, so its rows are known only by their shape.

    `rows` are some new ones. Nearly all having an imported twin that is one or two fixed spans
    away (summer time makes two) means that one of the readings had the wrong time zone.
    """
    imported = Observation.objects.filter(Q(key__startswith="file:") | Q(imported_by__isnull=False))
    shifts: list[set[int]] = []
    misses = 0
    for row in rows:
        near = (row.occurred_us - DAY_US + 1, row.occurred_us + DAY_US - 1)
        twins = imported.filter(
            unit=row.unit, event=row.event, value=row.value, occurred_us__range=near
        )
        found = twins.values_list("occurred_us", "imported_by", "key")[:MAX_NEIGHBOURS]
        spans = {
            row.occurred_us - time_us
            for time_us, import_id, key in found
            if import_id not in ignored and "file:" in ((key or "")[:5], (row.key or "")[:5])
        }
        shifts.append({span for span in spans if span and span % ZONE_STEP_US == 0})
        misses += not shifts[-1]
        if misses > (1 - SHIFTED_SHARE) * len(rows):
            return
    if len(rows) < FEWEST_SHIFTED:
        return
    [(span, _)] = Counter(span for spans in shifts for span in spans).most_common(1)
    for other in (span - HOUR_US, span + HOUR_US):
        if sum(not spans.isdisjoint((span, other)) for spans in shifts) >= SHIFTED_SHARE * len(
            rows
        ):
            raise FileError(
                f"These rows were imported before, dated {abs(span) / HOUR_US:g} h "
                f"{'earlier' if span > 0 else 'later'}. Are they the same events in another time "
                "zone? If so, correct --timezone, or undo the earlier import. If not, set --add.",
                "add",
            )
