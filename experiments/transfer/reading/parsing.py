"""Blocks of delimited text as trimmed cells, each row with its line number."""

import csv
import io
from functools import partial
from itertools import chain
from typing import TextIO

import numpy as np
import polars as pl

from .errors import FileError

MAX_LINE_CHARACTERS = 2**20


def read_block(stream: TextIO, characters: int, line: int) -> str:
    block = stream.read(characters)
    rest = stream.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        line += block.count("\n")
        raise FileError(f"Line {line} is over the limit of {len(rest):,} characters.")
    block += rest
    return block if not block or block.endswith("\n") else block + "\n"


def parse_block(
    block: str, stream: TextIO, line: int, positions: list[int], separator: str
) -> tuple[pl.DataFrame, int]:
    """The block's cells at `positions`, and the number of the next line."""
    names = separator.join(map(str, range(positions[-1] + 1)))
    data = f"{names}\n{block}".encode()
    if _simply_quoted(data, separator):
        cells = pl.read_csv(
            data,
            separator=separator,
            columns=positions,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        padding = " " if separator == "\t" else " \t"
        if not block.isascii() or any(mark in block for mark in (*padding, '"', "\0")):
            cells = cells.select(trimmed(pl.all()))
        return cells.with_row_index("line", line), line + cells.height
    return _parse_by_row(block, stream, line, positions, separator)


def _parse_by_row(
    block: str, stream: TextIO, line: int, positions: list[int], separator: str
) -> tuple[pl.DataFrame, int]:
    """For stray quotes, and cells that span lines and may run on past the block."""
    more = iter(partial(stream.readline, MAX_LINE_CHARACTERS), "")
    reader = csv.reader(
        chain(io.StringIO(block), more),
        delimiter=separator,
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
    return cells.with_columns(trimmed(pl.exclude("line"))), start


def trimmed(cells: pl.Expr) -> pl.Expr:
    bare = cells.str.strip_chars(" \t\n\0\xa0\u202f\u3000\u200b\ufeff")
    return pl.when(bare != "").then(bare)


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
