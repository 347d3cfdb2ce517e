"""A user's file as batches of text cells with their line numbers, in flat memory."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import polars as pl

from experiments.wording import listed, quoted

from . import unpacking
from .batches import reject
from .errors import BadRows, FileError
from .header import USUAL_NAMES, find_header, rank_sheet, simplify
from .options import Reading, flag
from .parsing import parse_block, read_block
from .workbooks import copy_sheet

BLOCK_CHARACTERS = 2**23
MAX_COLUMNS = 2_000

TOTAL_LABEL = r"(?i)(?:grand |sub-?)?totals?:?|sum|summe|gesamt"
_FOOTER = re.compile(rf"(?i)[\s\",;|]*({TOTAL_LABEL[4:]})\"?\s*[,;|\t]|```\s*$")


@contextmanager
def open_table(path: Path, reading: Reading, wanted: Collection[str] = ()) -> Iterator["Table"]:
    """Opens CSV, TSV, gzip or a workbook, by content. `wanted` columns help to find the header."""
    with TemporaryDirectory(prefix="manyarm-") as folder:
        if unpacking.start(path).startswith(unpacking.GZIP):
            unpacking.inflate(path, path := Path(folder, "inflated"))
        sheets: list[str] = []
        if unpacking.start(path).startswith((unpacking.ZIP, unpacking.OLD_EXCEL)):
            rank = partial(rank_sheet, wanted=wanted)
            sheet, sheets = copy_sheet(path, path := Path(folder, "sheet"), reading.sheet, rank)
            reading = replace(reading, sheet=sheet, encoding="utf-8", separator="comma")
        yield Table(path, reading, wanted, sheets)


class Table:
    def __init__(
        self, path: Path, reading: Reading, wanted: Collection[str], sheets: list[str]
    ) -> None:
        self.path, self.reading, self.sheets = path, reading, sheets
        self.encoding = reading.encoding or unpacking.detect_encoding(path)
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
                f"There is no column {quoted(name)}. Set {flag(option)} to one of those on line "
                f"{self.header_line}: {listed(filter(None, self.names), 30)}.",
                option,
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
            while block := read_block(stream, characters or BLOCK_CHARACTERS, line):
                done = stream.buffer.tell()
                if done == size:
                    block = self._without_footer(block, line)
                cells, line = parse_block(block, stream, line, positions, self.separator)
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
                "encoding with --encoding, such as cp1252.",
                "encoding",
            ) from None

    def _without_footer(self, block: str, line: int) -> str:
        body, newline, last = block.rstrip("\n \t,;|").rpartition("\n")
        footer = _FOOTER.match(last)
        # A label that also starts other rows is data, such as an arm called Total.
        if not footer or f"\n{footer[0]}" in f"\n{body}":
            return block
        if footer[1]:
            self.total_line = line + body.count("\n") + len(newline)
        return body + "\n"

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
