"""Sheets of a workbook as CSV, within limits that are checked before it is loaded."""

import csv
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from string import ascii_uppercase, digits
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from experiments.wording import listed, quoted

from .errors import FileError
from .header import rank_sheet
from .unpacking import check_inflation, new_file

ALL_SHEETS = "*"
MAX_WORKBOOK_BYTES = 512 * 2**20
MAX_SPARSENESS = 5
SPARE_CELLS = 5_000_000
# A cell that is only formatted closes its own tag, and is not loaded.
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3}\d{1,10})"[^>/]{0,200}+>')


def copy_sheets(
    source: Path, folder: Path, name: str | None, wanted: Collection[str]
) -> tuple[dict[str, Path], list[str]]:
    """Writes as CSV the named sheet, or those that are most like a table of the wanted columns.

    Returns the copies by name, and the names of all. Lines keep the sheet's row numbers.
    """
    try:
        with source.open("rb") as file:
            _check_archive(file, source.stat().st_size)
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if name and name != ALL_SHEETS:
            chosen = [_find_sheet(name, book.sheet_names)]
        elif len(names) == 1:
            chosen = names
        else:
            tops = {each: list(islice(_rows(_load(book, each)), 100)) for each in names}
            chosen = _best_sheets(tops, wanted, name == ALL_SHEETS)
        copies = {each: new_file(folder) for each in chosen}
        for each, copy in copies.items():
            with copy.open("w", encoding="utf-8", newline="") as out:
                csv.writer(out, lineterminator="\n").writerows(_rows(_load(book, each)))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FileError(
            f"The file cannot be read as a workbook ({error}). Save it as xlsx with no password, "
            "or as CSV."
        ) from None
    return copies, names


def _check_archive(file: IO[bytes], size: int) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            inflated = sum(member.file_size for member in archive.infolist())
            check_inflation(size, inflated)
            if inflated > MAX_WORKBOOK_BYTES:
                raise FileError(
                    f"The workbook inflates to over the limit of {MAX_WORKBOOK_BYTES // 2**20} MB. "
                    "Save the sheet as CSV."
                )
            # A member that understates its size fails its checksum as it is read.
            for member in archive.infolist():
                with archive.open(member) as content:
                    _check_extent(content)
    file.seek(0)


def _check_extent(xml: IO[bytes]) -> None:
    """A sheet is loaded as a full grid, at 32 bytes a cell, out to its furthest value."""
    filled, height, letters, rest = 0, 0, {""}, b""
    while block := xml.read(2**20):
        whole, mark, rest = (rest[-1_000:] + block).rpartition(b">")
        if found := _FILLED_CELL.findall(whole + mark):
            cells = pl.Series(found).cast(pl.String).str
            rows = cells.strip_chars_start(ascii_uppercase).cast(pl.Int64)
            filled, height = filled + len(found), max(height, rows.to_numpy().max().item())
            letters.update(cells.strip_chars_end(digits).unique())
    last = max(letters, key=lambda column: (len(column), column))
    width = sum((ord(letter) - ord("@")) * 26**place for place, letter in enumerate(last[::-1]))
    if width * height > SPARE_CELLS + MAX_SPARSENESS * filled:
        raise FileError(
            f"A sheet reaches column {last} and row {height:,}, but is mostly empty. "
            "Delete the stray cells beyond the data, or save the data as CSV."
        )


def _find_sheet(wanted: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise FileError(
        f"There is no sheet {quoted(wanted)}. Set --sheet to one of {listed(names)}.", "sheet"
    )


def _best_sheets(
    tops: dict[str, list[list[str]]], wanted: Collection[str], take_all: bool
) -> list[str]:
    if not tops:
        raise FileError(
            "The workbook has no visible sheet. Name a hidden one with --sheet.", "sheet"
        )
    headers = {name: rank_sheet(rows, wanted) for name, rows in tops.items()}

    def likeliest(signs: int) -> list[str]:
        ranks = {name: rank[:signs] for name, (rank, _) in headers.items()}
        return [name for name, rank in ranks.items() if rank == max(ranks.values())]

    best = likeliest(4)
    # Where the data is spread over sheets, one with fewer usual names may be part of it too.
    if take_all or (wanted and len(best) > 1):
        best = likeliest(3)
    if not take_all and len({headers[name][1] for name in best}) > 1:
        raise FileError(
            f"Several sheets could be the data: {listed(best)}. Which is? Set --sheet to its "
            f"name, or to {ALL_SHEETS} for all.",
            "sheet",
        )
    return best


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=True)


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    if sheet.start is None:
        return
    # A label merged down a column, as an arm over its days, belongs to each of those rows.
    merged = {
        (top, left - sheet.start[1]): bottom
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
        if left == right and sheet.start[1] <= left < sheet.start[1] + sheet.width
    }
    tops = {top for top, _ in merged}
    carried: dict[int, tuple[int, str]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows):
        row = [_text(cell) for cell in cells]
        if number in tops:
            for column, text in enumerate(row):
                if (number, column) in merged and isinstance(cells[column], str):
                    carried[column] = merged[number, column], text
        for column, (bottom, text) in carried.items():
            if number <= bottom:
                row[column] = text
        yield row


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.replace("\r", "").replace("\n", " ")
    # From 1e15 a workbook has lost digits: the exponent lets an id be seen as damaged.
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.16E}"
    return str(getattr(cell, "value", cell))
