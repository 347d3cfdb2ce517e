"""The checks that every observation passes, for a whole frame of them at once."""

import polars as pl

from experiments.events import bulk
from experiments.limits import MAX_EVENT_LENGTH, MAX_ID_LENGTH, MAX_VALUE
from experiments.serving.inputs import EARLIEST_US, clean_details
from experiments.transfer.imports.observations import ObservationLoader
from experiments.transfer.reading.batches import by_distinct, reject
from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.options import Layout
from experiments.transfer.reading.records import Record, read_details
from experiments.wording import quoted


def _is_plain(name: str, longest: int) -> pl.Expr:
    return (pl.col(name).str.len_bytes() <= longest) & ~pl.col(name).str.contains(
        "\0", literal=True
    )


# A row that meets these would pass a file's checks. Any other is put through them, one by one.
SURELY_GOOD = pl.all_horizontal(
    _is_plain("unit", MAX_ID_LENGTH),
    _is_plain("label", MAX_EVENT_LENGTH),
    _is_plain("id", MAX_ID_LENGTH).fill_null(True),
    (pl.col("value").abs() <= MAX_VALUE).fill_null(True),
    pl.col("time_us") >= EARLIEST_US,
)
_TYPES = {"id": pl.String, "value": pl.Float64, "experiment": pl.String, "json": pl.String}


class Checker:
    """Turns frames of records into frames of observations."""

    def __init__(self, now_us: int, experiment_id: int | None) -> None:
        self._loader, self._experiment_id = ObservationLoader(now_us, Layout()), experiment_id

    def check(self, records: pl.DataFrame, bad: BadRows) -> pl.DataFrame:
        records = self._without_faults(records.cast(pl.Schema(_TYPES)), bad)
        records = self._with_scopes(_with_properties(records, bad), bad)
        events = by_distinct(
            records["label"],
            lambda labels: pl.Series(map(self._loader.event_named, labels), dtype=pl.String),
        )
        renamed = records.rename({"id": "key", "time_us": "occurred_us"})
        return renamed.with_columns(event=events).select("line", *bulk.SCHEMA)

    def _without_faults(self, records: pl.DataFrame, bad: BadRows) -> pl.DataFrame:
        faulty = []
        for record in map(Record._make, records.filter(~SURELY_GOOD).iter_rows()):
            try:
                self._loader.prepare(record)
            except ValueError as error:
                bad.note(record.line, str(error))
                faulty.append(record.line)
        return records.filter(~pl.col("line").is_in(faulty)) if faulty else records

    def _with_scopes(self, records: pl.DataFrame, bad: BadRows) -> pl.DataFrame:
        names = records["experiment"].drop_nulls().unique()
        ids = {name: self._loader.scopes.id_of(name) for name in names}
        named = records["experiment"].replace_strict(ids, default=None, return_dtype=pl.Int64)
        return reject(
            records.with_columns(experiment_id=pl.coalesce(named, self._experiment_id)),
            named.is_null() & records["experiment"].is_not_null(),
            bad,
            lambda row: f"no experiment has the key {quoted(row['experiment'])}.",
        )


def _with_properties(records: pl.DataFrame, bad: BadRows) -> pl.DataFrame:
    """Each distinct set of them is checked once."""
    if records["kept"].dtype == pl.Null and not records["json"].count():
        return records.with_columns(properties=pl.lit(None, pl.String))
    records = records.with_columns(given=pl.struct("json", "kept").struct.json_encode())
    texts, faults = {}, {}
    distinct = records.unique("given").select("given", "json", "kept")
    for given, json, kept in distinct.iter_rows():
        try:
            texts[given] = bulk.as_json(clean_details(read_details(json, kept), "properties"))
        except ValueError as error:
            faults[given] = str(error)
    properties = records["given"].replace_strict(texts, default=None, return_dtype=pl.String)
    records = records.with_columns(properties=properties)
    return reject(
        records, records["given"].is_in(list(faults)), bad, lambda row: faults[row["given"]]
    )
