"""A user's file as batches of text cells with their line numbers, in flat memory."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import chardet
import numpy as np
import polars as pl

from . import unpacking
from .errors import MAX_LISTED, BadRow, BadRows, FileError, listed, plural, quoted
from .header import USUAL_NAMES, find_header, rank_sheet, simplify
from .options import Reading

BLOCK_CHARACTERS = 2**23
MAX_LINE_CHARACTERS = 2**20
MAX_COLUMNS = 2_000
ENCODING_SAMPLE_BYTES = 2**24
# Rows of ids and figures hold too little language to tell one code page from another.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]

TOTAL_LABEL = r"(?i)(?:grand |sub-?)?totals?:?|sum|summe|gesamt"
_FOOTER = re.compile(rf"(?i)[\s\",;|]*({TOTAL_LABEL[4:]})\"?\s*[,;|\t]|```\s*$")


@contextmanager
def open_table(path: Path, reading: Reading, wanted: Collection[str] = ()) -> Iterator["Table"]:
    """Opens CSV, TSV, gzip or a workbook, by content. `wanted` columns help to find the header."""
    with TemporaryDirectory(prefix="manyarm-") as folder:
        if _start(path).startswith(unpacking.GZIP):
            unpacking.inflate(path, path := Path(folder, "inflated"))
        sheets: list[str] = []
        if _start(path).startswith((unpacking.ZIP, unpacking.OLD_EXCEL)):
            rank = partial(rank_sheet, wanted=wanted)
            sheet, sheets = unpacking.copy_sheet(
                path, path := Path(folder, "sheet"), reading.sheet, rank
            )
            reading = replace(reading, sheet=sheet, encoding="utf-8", separator="comma")
        yield Table(path, reading, wanted, sheets)


def _start(path: Path, size: int = 8) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise FileError(f"{quoted(path)} is a folder or a pipe. Give a file.")
        unpacking.check_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise FileError(f"Cannot open {quoted(path.name)}: {error.strerror}.") from None


def _detect_encoding(path: Path) -> str:
    sample = _start(path, ENCODING_SAMPLE_BYTES)
    name = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=ENCODINGS)[
        "encoding"
    ]
    if name is None:
        raise FileError(
            "The file is not CSV, TSV, gzipped CSV or xlsx. If it is text, name its --encoding."
        )
    return "utf-8" if name == "ascii" else name


class Table:
    def __init__(
        self, path: Path, reading: Reading, wanted: Collection[str], sheets: list[str]
    ) -> None:
        self.path, self.reading, self.sheets = path, reading, sheets
        self.encoding = reading.encoding or _detect_encoding(path)
        with self._open() as stream:
            header = find_header(stream.read(2**18), wanted, reading)
        self.separator, self.names, self.header_line = header.separator, header.names, header.line
        if len(self.names) > MAX_COLUMNS:
            raise FileError(f"The file has over {MAX_COLUMNS:,} columns, which is the limit.")
        self.share_read = 0.0
        self.total_line: int | None = None

    def column(self, name: str, option: str) -> int:
        """The position of the column that the user named with `option`."""
        found = [i for i, each in enumerate(self.names) if each == name] or [
            i for i, each in enumerate(self.names) if simplify(each) == simplify(name)
        ]
        if len(found) > 1:
            raise FileError(f"{len(found)} columns are called {quoted(name)}. Rename all but one.")
        if not found:
            raise FileError(
                f"There is no column {quoted(name)}. Set {option} to one of those on line "
                f"{self.header_line}: {listed(filter(None, self.names), 30)}."
            )
        return found[0]

    def usual_column(self, role: str) -> str | None:
        names = {simplify(name): name for name in self.names}
        usual_names = USUAL_NAMES.get(role, [simplify(role)])
        return next((names[usual] for usual in usual_names if usual in names), None)

    def head(self, rows: int) -> pl.DataFrame:
        """The first rows, with each column named by its position."""
        columns = {str(index): index for index in range(len(self.names))}
        for batch in self.batches(columns, BadRows(), 2**16):
            return batch.head(rows)
        raise self.no_rows()

    def notes(self) -> list[str]:
        """The choices made in reading that a person may want to check."""
        notes = []
        if len(self.sheets) > 1:
            notes.append(f"Read sheet {quoted(self.reading.sheet)}; --sheet names another.")
        if not self.reading.encoding and not self.encoding.lower().startswith("utf"):
            notes.append(f"Read as {self.encoding}. If letters look wrong, set --encoding.")
        if self.total_line:
            notes.append(f"Left out the totals on line {self.total_line}.")
        return notes

    def no_rows(self) -> FileError:
        return FileError(f"There are no rows below the column names on line {self.header_line}.")

    def batches(
        self, columns: Mapping[str, int], bad: BadRows, characters: int | None = None
    ) -> Iterator[pl.DataFrame]:
        """`line`, and the given columns under new names: trimmed, and null where empty.

        Empty rows, repeats of the header and a closing row of totals are left out.
        """
        width, size = len(self.names), self.path.stat().st_size
        positions = sorted({*columns.values(), width})
        with self._open() as stream:
            for _ in range(self.header_line):
                stream.readline()
            line = self.header_line + 1
            while block := self._read_block(stream, characters or BLOCK_CHARACTERS, line):
                done = stream.buffer.tell()
                if done == size:
                    block = self._without_footer(block, line)
                cells, line = self._parse(block, stream, line, positions)
                self.share_read = done / size
                named = (pl.col(str(position)).alias(name) for name, position in columns.items())
                batch = cells.select("line", *named, extra=str(width))
                if (batch := self._tidy(batch, columns, bad)).height:
                    yield batch

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding) as stream:
                yield stream
        except UnicodeError:
            raise FileError(
                f"Part of the file is not {self.encoding} text. Save it as UTF-8, or name its "
                "encoding with --encoding, such as cp1252."
            ) from None

    def _read_block(self, stream: TextIO, characters: int, line: int) -> str:
        block = stream.read(characters)
        rest = stream.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS:
            line += block.count("\n")
            raise FileError(f"Line {line} is over the limit of {len(rest):,} characters.")
        block += rest
        return block if not block or block.endswith("\n") else block + "\n"

    def _without_footer(self, block: str, line: int) -> str:
        body, newline, last = block.rstrip("\n \t,;|").rpartition("\n")
        footer = _FOOTER.match(last)
        # A label that also starts other rows is data, such as an arm called Total.
        if not footer or f"\n{footer[0]}" in f"\n{body}":
            return block
        if footer[1]:
            self.total_line = line + body.count("\n") + len(newline)
        return body + "\n"

    def _parse(
        self, block: str, stream: TextIO, line: int, positions: list[int]
    ) -> tuple[pl.DataFrame, int]:
        """The block's cells at `positions`, and the number of the next line."""
        names = self.separator.join(map(str, range(positions[-1] + 1)))
        data = f"{names}\n{block}".encode()
        if _simply_quoted(data, self.separator):
            cells = pl.read_csv(
                data,
                separator=self.separator,
                columns=positions,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            padding = " " if self.separator == "\t" else " \t"
            if not block.isascii() or any(mark in block for mark in (*padding, '"', "\0")):
                cells = cells.select(_trimmed(pl.all()))
            return cells.with_row_index("line", line), line + cells.height
        return self._parse_by_row(block, stream, line, positions)

    def _parse_by_row(
        self, block: str, stream: TextIO, line: int, positions: list[int]
    ) -> tuple[pl.DataFrame, int]:
        """For stray quotes, and cells that span lines and may run on past the block."""
        more = iter(partial(stream.readline, MAX_LINE_CHARACTERS), "")
        reader = csv.reader(
            chain(io.StringIO(block), more),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        end, start, rows = line + block.count("\n"), line, []
        try:
            for row in reader:
                rows.append([start, *(row[i] if i < len(row) else None for i in positions)])
                if (start := line + reader.line_num) >= end:
                    break
        except csv.Error as error:
            raise FileError(
                f"Line {start} has a quotation mark that is not closed at the end of its cell "
                f"({error}). Close it, and double any that is part of the text."
            ) from None
        schema = {"line": pl.UInt32, **{str(position): pl.String for position in positions}}
        cells = pl.DataFrame(rows, schema=schema, orient="row")
        return cells.with_columns(_trimmed(pl.exclude("line"))), start

    def _tidy(self, batch: pl.DataFrame, columns: Mapping[str, int], bad: BadRows) -> pl.DataFrame:
        cause = (
            f"the row has more cells than the {len(self.names)} that the header names. "
            "Put quotes around a cell that holds the separator."
        )
        batch = reject(batch, batch["extra"].is_not_null(), bad, cause).drop("extra")
        if all(batch[name].has_nulls() for name in columns):
            batch = batch.filter(pl.any_horizontal(pl.col(*columns).is_not_null()))
        repeats = [pl.col(name).eq_missing(self.names[index]) for name, index in columns.items()]
        if len(repeats) > 1 and batch.select(repeats[0].any()).item():
            batch = batch.filter(~pl.all_horizontal(repeats))
        return batch


def reject(
    batch: pl.DataFrame,
    faulty: pl.Series,
    bad: BadRows,
    cause: str | Callable[[dict[str, Any]], str],
) -> pl.DataFrame:
    """Moves the faulty rows to `bad`, and returns the rest."""
    if not faulty.any():
        return batch
    faulty = faulty.fill_null(False)
    rows = batch.filter(faulty)
    found = []
    for row in rows.head(MAX_LISTED).iter_rows(named=True):
        text = cause(row) if callable(cause) else cause
        if repeats := row.get("repeats", 1) - 1:
            text += f" It recurs in {plural(repeats, 'later row')}."
        found.append(BadRow(row["line"], text))
    bad.add(found, count_rows(rows))
    return batch.filter(~faulty)


def count_rows(batch: pl.DataFrame) -> int:
    """In a batch with a column `repeats`, each row stands for that many equal ones."""
    return int(batch["repeats"].sum()) if "repeats" in batch.columns else batch.height


def by_distinct(cells: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`read(cells)`, reading each spelling once."""
    distinct = cells.drop_nulls().unique()
    if distinct.is_empty() or distinct.len() > cells.len() // 2:
        return read(cells)
    if distinct.len() == 1 and not cells.has_nulls():
        return read(distinct).new_from_index(0, cells.len())
    return read(distinct).gather(cells.cast(pl.Enum(distinct)).to_physical())


def _trimmed(cells: pl.Expr) -> pl.Expr:
    trimmed = cells.str.strip_chars(" \t\n\0\xa0\u202f\u3000\u200b\ufeff")
    return pl.when(trimmed != "").then(trimmed)


def _simply_quoted(data: bytes, separator: str) -> bool:
    """Whether quotes only wrap whole cells within one line, as the fast parser assumes."""
    if b'"' not in data:
        return True
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    edge = np.zeros(256, bool)
    edge[[ord(separator), ord("\n"), ord('"')]] = True
    return bool(
        edge[text[quotes[::2] - 1]].all()
        and edge[text[quotes[1::2] + 1]].all()
        and not (np.searchsorted(quotes, np.flatnonzero(text == ord("\n"))) & 1).any()
    )
