"""Arm names and ids: the text columns."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import polars as pl

from experiments.limits import MAX_ARMS
from experiments.transfer.writing import GUARDED, NULLS
from experiments.wording import quoted
from manyarm_rules import ids

from .batches import reject
from .errors import BadRows, FileError


def fold(label: str) -> str:
    """`Green`, `green` and `GREEN.` are one label, and so are `1` and `1.0`."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"(?<=\d)\.0$|(?<=\w)\.$", "", text)


def finder(names: Sequence[str]) -> Callable[[str], int | None]:
    """Gives a label's place among `names`: as it is spelled, or else folded if only one fits."""
    folded = list(map(fold, names))

    @lru_cache(maxsize=1_024)
    def find(label: str) -> int | None:
        if label in names:
            return names.index(label)
        return folded.index(fold(label)) if folded.count(fold(label)) == 1 else None

    return find


def equals(cells: pl.Series, labels: Sequence[str]) -> pl.Series:
    """Whether each cell is one of the labels, once folded. An empty label is an empty cell."""
    if not labels:
        return pl.repeat(False, cells.len(), eager=True)
    wanted = set(map(fold, labels))
    spellings = [cell for cell in cells.drop_nulls().unique() if fold(cell) in wanted]
    return cells.is_in(spellings).fill_null("" in wanted)


def unguard(cells: pl.Series) -> pl.Series:
    """Takes off the apostrophe that an export puts before text that looks like a formula."""
    if not cells.str.starts_with("'").any():
        return cells
    return cells.str.replace(f"^'({GUARDED})", "${1}")


def read_ids(
    batch: pl.DataFrame, name: str, column: str, bad: BadRows, *, required: bool = True
) -> pl.DataFrame:
    """Ids stay text. One that a spreadsheet has rounded would merge units, so it is refused."""
    missing = batch[name].is_null() | batch[name].is_in(NULLS)
    if required:
        batch = reject(batch, missing, bad, f"column {quoted(column)} has no id.")
    else:
        batch = batch.with_columns(pl.when(~missing).then(pl.col(name)).alias(name))
    if batch[name].str.contains("+", literal=True).any():
        batch = reject(
            batch,
            batch[name].str.contains(r"^\d(?:[.,]\d+)?[eE]\+\d+$"),
            bad,
            lambda row: (
                f"the id {quoted(row[name])} was rounded by a spreadsheet. Export again, with "
                f"column {quoted(column)} as text."
            ),
        )
    return batch.with_columns(unguard(batch[name]))


def reject_placeholders(batch: pl.DataFrame, name: str, column: str, bad: BadRows) -> pl.DataFrame:
    text = batch[name].str.strip_chars(ids.PADDING)
    faulty = text.str.to_lowercase().is_in(list(ids.ANY_CASE)) | text.is_in(list(ids.EXACTLY))
    return reject(
        batch,
        faulty.fill_null(False),
        bad,
        lambda row: f"column {quoted(column)} has the placeholder {quoted(row[name])}, and no id.",
    )


class Arms:
    """Numbers the arms of a file as they are met."""

    def __init__(self, column: str) -> None:
        self.column = column
        self._codes: dict[str, int] = {}
        self._spellings: dict[str, int | None] = {}
        self._rows: dict[str, int] = {}

    def read(self, batch: pl.DataFrame) -> pl.Series:
        """Each row's arm number, or null."""
        cells = batch["arm"]
        known = cells.cast(pl.Enum(list(self._spellings)), strict=False)
        if known.null_count() > cells.null_count():
            size = pl.col("repeats").sum() if "repeats" in batch.columns else pl.len()
            new = batch.filter(known.is_null() & cells.is_not_null()).group_by("arm").agg(size)
            for spelling, rows in new.sort("arm").iter_rows():
                self._add(spelling, rows)
            known = cells.cast(pl.Enum(list(self._spellings)), strict=False)
        return pl.Series(list(self._spellings.values()), dtype=pl.UInt8).gather(known.to_physical())

    def _add(self, spelling: str, rows: int) -> None:
        if spelling in NULLS:
            self._spellings[spelling] = None
            return
        code = self._codes.setdefault(fold(spelling), len(self._codes))
        self._spellings[spelling], self._rows[spelling] = code, rows
        if len(self._codes) > MAX_ARMS:
            raise FileError(
                f"Column {quoted(self.column)} has over {MAX_ARMS} different values, which is the "
                "limit for arms. Check --arm.",
                "arm",
            )

    def spellings(self, code: int) -> list[str]:
        """The commonest first."""
        found = (spelling for spelling, each in self._spellings.items() if each == code)
        return sorted(found, key=self._rows.__getitem__, reverse=True)

    def name(self, code: int) -> str:
        return unicodedata.normalize("NFC", unguard(pl.Series(self.spellings(code)))[0])
