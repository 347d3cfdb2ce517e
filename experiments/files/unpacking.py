"""Gzip files and workbooks become plain text on disk, within limits checked before parsing."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from .errors import FileError, listed, quoted
from .options import MAX_BYTES

MAX_WORKBOOK_BYTES = 512 * 2**20
MAX_INFLATION = 200
# Sorted 0/1 rows compress a thousandfold, so the ratio is held only against larger results.
ANY_RATIO_BYTES = 256 * 2**20

GZIP, ZIP, OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FileError(
            f"The file is over the limit of {MAX_BYTES // 2**30} GB. Split it, or drop the columns "
            "that are not needed."
        )


def _check_inflation(packed: int, inflated: int) -> None:
    check_size(inflated)
    if inflated > max(ANY_RATIO_BYTES, packed * MAX_INFLATION):
        raise FileError(
            f"The file inflates to over {MAX_INFLATION} times its size, which is the limit. If it "
            "is real data, give it uncompressed."
        )


def inflate(source: Path, target: Path) -> None:
    try:
        with source.open("rb") as packed, gzip.open(packed) as data, target.open("wb") as out:
            while block := data.read(2**22):
                _check_inflation(packed.tell(), out.tell() + len(block))
                out.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FileError(f"The gzip file is damaged or cut short ({error}).") from None


def extract(source: Path, folder: Path, names: list[str]) -> None:
    """The named members of a zip archive. None is read past the size that it declares."""
    try:
        with zipfile.ZipFile(source) as archive:
            for name in names:
                _check_inflation(source.stat().st_size, archive.getinfo(name).file_size)
            archive.extractall(folder, names)
    except KeyError:
        raise FileError(f"The zip file has no {name}, so it is not an export.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise FileError(f"The file cannot be read as an exported zip ({error}).") from None


def copy_sheet(
    source: Path, target: Path, name: str | None, rank: Callable[[list[list[str]]], tuple]
) -> tuple[str, list[str]]:
    """Writes as CSV the named sheet, or the one whose first rows `rank` highest.

    Returns its name and the names of all. Lines keep the sheet's row numbers.
    """
    try:
        with source.open("rb") as file:
            _check_archive(file, source.stat().st_size)
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if name:
            name = _find_sheet(name, book.sheet_names)
        elif len(names) == 1:
            name = names[0]
        else:
            ranks = {each: rank(list(islice(_rows(_load(book, each)), 100))) for each in names}
            name = _best_sheet(ranks)
        with target.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out, lineterminator="\n").writerows(_rows(_load(book, name)))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FileError(
            f"The file cannot be read as a workbook ({error}). Save it as xlsx with no password, "
            "or as CSV. Unpack a zip archive first."
        ) from None
    return name, names


def _check_archive(file: IO[bytes], size: int) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            inflated = sum(member.file_size for member in archive.infolist())
            _check_inflation(size, inflated)
            if inflated > MAX_WORKBOOK_BYTES:
                raise FileError(
                    f"The workbook inflates to over the limit of {MAX_WORKBOOK_BYTES // 2**20} MB. "
                    "Save the sheet as CSV."
                )
            # A member that understates its size fails its checksum here.
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{quoted(damaged)} is damaged")
    file.seek(0)


def _find_sheet(wanted: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise FileError(f"There is no sheet {quoted(wanted)}. Set --sheet to one of {listed(names)}.")


def _best_sheet(ranks: dict[str, tuple]) -> str:
    if not ranks:
        raise FileError("The workbook has no visible sheet. Name a hidden one with --sheet.")
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise FileError(f"Several sheets could be the data: {listed(best)}. Choose with --sheet.")
    return best[0]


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
