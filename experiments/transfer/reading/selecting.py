"""The rows that `--where` asks for, and the check that they are of one experiment."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from experiments.wording import listed, quoted

from .errors import BadRows, FileError
from .header import simplify
from .labels import equals, fold
from .numbers import TRUTHS
from .options import Condition
from .table import Table
from .workbooks import ALL_SHEETS

# A column called "test" that holds only these marks the treated units, or the staff's own.
_NOT_TESTS = {"0", "1", "control", "test", "treatment", *TRUTHS}


def selected_batches(
    table: Table,
    columns: Mapping[str, int],
    where: Sequence[str],
    bad: BadRows,
    characters: int | None = None,
) -> Iterator[pl.DataFrame]:
    """`table.batches`, of the rows that meet `where`.

    Rows that have an `arm` must be of one experiment, unless `where` says which ones to take.
    Sheets that the user did not choose must each hold other arms.
    """
    conditions: dict[int, list[Condition]] = {}
    for condition in map(Condition.parse, where):
        conditions.setdefault(table.column(condition.column, "where"), []).append(condition)
    extra = {f"where{position}": position for position in conditions}
    name = table.usual_column("experiment") if "arm" in columns else None
    if name and table.column(name, "where") not in (
        columns["arm"],
        columns.get("metric"),
        *conditions,
    ):
        extra["experiment"] = table.column(name, "where")
    tests: set[str] = set()
    arms_parts: dict[str | None, str] = {}
    is_told = table.parts_are_chosen or table.part_column in conditions
    found = False
    for batch in table.batches({**columns, **extra}, bad, characters):
        for position, group in conditions.items():
            batch = batch.filter(_meets(batch[f"where{position}"], group))
        if name and "experiment" in extra:
            tests.update(batch["experiment"].drop_nulls().unique().head(100))
            _check_one_test(name, tests)
        if batch.height and not is_told:
            _check_parts_differ(table, batch, arms_parts)
        if batch.height:
            found = True
            yield batch.drop(*extra)
    if where and not found:
        raise FileError(f"No row has {' and '.join(map(quoted, where))}. Check --where.", "where")


def _meets(cells: pl.Series, conditions: list[Condition]) -> pl.Series:
    """A cell cannot equal two values, so several for one column mean any of them."""
    kept = ~equals(cells, [each.value for each in conditions if each.is_negated])
    wanted = [each.value for each in conditions if not each.is_negated]
    return kept & equals(cells, wanted) if wanted else kept


def _check_one_test(column: str, tests: set[str]) -> None:
    folded = set(map(fold, tests))
    if len(folded) > 1 and not (simplify(column) == "test" and folded <= _NOT_TESTS):
        raise FileError(
            f"Column {quoted(column)} names several experiments: {listed(sorted(tests), 5)}. "
            f"Which one is meant? Set --where, as in {quoted(f'{column}={min(tests)}')}.",
            "where",
        )


def _check_parts_differ(table: Table, batch: pl.DataFrame, parts: dict[str | None, str]) -> None:
    """Sheets with the same arm may be two months of a test, or its raw and its cleaned rows."""
    part = batch["part"][0]
    arms = batch["arm"].drop_nulls().unique().head(100) if "arm" in batch.columns else [None]
    if any(parts.setdefault(arm and fold(arm), part) != part for arm in arms):
        example = quoted(f"{table.names[-1]}={part}")
        raise FileError(
            f"The {table.noun}s {listed(table.parts)} could each be the data. Do they belong "
            f"together? If so, set --sheet to {ALL_SHEETS}. If not, set --where, as in {example}.",
            "sheet",
        )
