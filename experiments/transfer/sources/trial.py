"""Trying a source's query on its newest rows. Nothing is stored."""

from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from experiments.durations import DAY_US
from experiments.errors import Refused
from experiments.events.erased_ids import ErasedIds
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.models.sources import Source
from experiments.serving.inputs import EARLIEST_US
from experiments.transfer.imports.assignments import loader_for
from experiments.transfer.imports.links import LinkLoader
from experiments.transfer.reading.errors import BadRows, FileError
from experiments.transfer.reading.records import Record
from experiments.wording import listed

from .checking import Checker
from .errors import SourceError
from .fetching import Columns, Query, Span
from .findings import SAMPLE_ROWS, Trial, overlaps
from .pulling import LEAST_REACH_US

SECONDS, SHOWN_ROWS, SHOWN_FAULTS = 15, 10, 5
CLOCKS_DIFFER = timedelta(minutes=10)
# Each kind's columns, as a record and as a person knows them.
SHOWN = {
    "observations": {
        "unit": "unit",
        "label": "event",
        "time_us": "time",
        "value": "value",
        "id": "id",
    },
    "assignments": {"unit": "unit", "label": "arm", "time_us": "time"},
    "links": {"label": "anonymous", "unit": "unit"},
}


def try_source(source: Source, now: datetime) -> Trial:
    """A person is waiting, so the time limit is short."""
    try:
        with TemporaryDirectory(prefix="manyarm-") as folder:
            seconds = min(SECONDS, source.time_limit_seconds)
            return _try(Query(source, seconds, Path(folder)), now)
    except (SourceError, FileError, Refused) as error:
        return Trial(error=str(error))


def _try(query: Query, now: datetime) -> Trial:
    source, now_us, bad = query.source, to_microseconds(now), BadRows()
    are_observations = source.kind == Source.Kind.OBSERVATIONS
    span = Span(now_us - LEAST_REACH_US if are_observations else EARLIEST_US, now_us + DAY_US)
    columns = query.columns(span)
    frames = list(query.read(query.fetch(columns, span, SAMPLE_ROWS), columns, span, bad))
    trial = Trial(notes=_describe_columns(columns, source))
    rows = _checked(pl.concat(frames), source, now, bad) if frames else pl.DataFrame()
    trial.read_rows, trial.bad_rows = rows.height, bad.count
    trial.faults = list(dict.fromkeys(row.cause for row in bad.listed))[:SHOWN_FAULTS]
    if rows.is_empty():
        return trial
    trial.columns = [*SHOWN[source.kind].values()]
    trial.rows = [_cells(row, source.kind) for row in rows.head(SHOWN_ROWS).iter_rows(named=True)]
    events = set(rows["label"]) if are_observations else set()
    trial.events, trial.overlaps = sorted(events), overlaps(source, set(rows["unit"]), events)
    if "time" in columns.roles:
        trial.newest = from_microseconds(rows.select(pl.max("time_us")).item())
        if trial.newest > now + CLOCKS_DIFFER:
            trial.notes.append("The newest row is dated in the future. Check the time zone.")
    return trial


def _checked(records: pl.DataFrame, source: Source, now: datetime, bad: BadRows) -> pl.DataFrame:
    named = ["unit", "label"] if source.kind == Source.Kind.LINKS else ["unit"]
    erased = list(ErasedIds().among(one for name in named for one in records[name]))
    records = records.filter(~pl.any_horizontal(pl.col(named).is_in(erased)))
    if source.kind == Source.Kind.OBSERVATIONS:
        checked = Checker(to_microseconds(now), None).check(records, bad)
        return checked.rename({"event": "label", "occurred_us": "time_us", "key": "id"})
    loader = loader_for(source.experiment, now) if source.experiment else LinkLoader()
    good = []
    for record in map(Record._make, records.iter_rows()):
        try:
            loader.prepare(record)
            good.append(record.line)
        except ValueError as error:
            bad.note(record.line, str(error))
    return records.filter(pl.col("line").is_in(good))


def _cells(row: dict, kind: str) -> list[str | float | None]:
    return [
        f"{from_microseconds(row[name]):%F %T} UTC" if name == "time_us" else row[name]
        for name in SHOWN[kind]
    ]


def _describe_columns(columns: Columns, source: Source) -> list[str]:
    notes = []
    if columns.kept and source.kind != Source.Kind.LINKS:
        noun = "properties" if source.kind == Source.Kind.OBSERVATIONS else "attributes"
        notes.append(f"Kept as {noun}: {listed(columns.names[at] for at in columns.kept)}.")
    if "time" not in columns.roles:
        notes.append("With no column called time, every pull reads all the rows.")
    if source.kind == Source.Kind.OBSERVATIONS and "value" not in columns.roles:
        notes.append("With no column called value, these events can be counted but not summed.")
    return notes
