"""Comparing the rows that a query gives with those that are stored, a part at a time."""

import math
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import polars as pl

PART_ROWS = 200_000


class Spool:
    """Frames that wait on disk. Use as a context manager."""

    def __init__(self, folder: Path, schema: Mapping[str, Any]) -> None:
        self.folder, self.schema, self.rows = folder, schema, 0

    def __enter__(self) -> "Spool":
        self._file: IO[bytes] = TemporaryFile(dir=self.folder)
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, frame: pl.DataFrame) -> None:
        pickle.dump(frame.select(*self.schema).cast(pl.Schema(self.schema)), self._file)
        self.rows += frame.height

    def parts(self, count: int, by: pl.Expr) -> Iterator[pl.DataFrame]:
        """Rows that agree in `by` fall in the same part, here and in any other spool."""
        places: list[list[int]] = [[] for _ in range(count)]
        with TemporaryFile(dir=self.folder) as sorted_out:
            end = self._file.tell()
            self._file.seek(0)
            while self._file.tell() < end:
                frame = pickle.load(self._file).with_columns(part=by.hash() % count)
                for (part,), rows in frame.partition_by("part", as_dict=True).items():
                    places[part].append(sorted_out.tell())
                    pickle.dump(rows.drop("part"), sorted_out)
            for offsets in places:
                frames = [pl.DataFrame(schema=self.schema)]
                for offset in offsets:
                    sorted_out.seek(offset)
                    frames.append(pickle.load(sorted_out))
                yield pl.concat(frames)


def count_parts(*spools: Spool) -> int:
    return math.ceil(max(spool.rows for spool in spools) / PART_ROWS)


def differences(
    wanted: pl.DataFrame, stored: pl.DataFrame, content: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The wanted rows that are not stored, and the stored ones that are not wanted.

    Equal rows are told apart by number, so two equal orders with no ids are two orders.
    """
    if wanted.is_empty() or stored.is_empty():
        return wanted, stored
    number = pl.int_range(pl.len()).over(content)
    wanted, stored = wanted.with_columns(copy=number), stored.with_columns(copy=number)
    on = [*content, "copy"]
    return (
        wanted.join(stored, on, how="anti", nulls_equal=True).drop("copy"),
        stored.join(wanted, on, how="anti", nulls_equal=True).drop("copy"),
    )
