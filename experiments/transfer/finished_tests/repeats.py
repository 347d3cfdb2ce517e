"""Ids and rows that a file holds more than once, found in flat memory."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Self

import numpy as np
import polars as pl

from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.header import simplify
from experiments.wording import plural

from .columns import Columns

_RANGES = 32
_EDGES = np.arange(1, _RANGES, dtype=np.uint64) * np.uint64(2**64 // _RANGES)
_NUMBERS_AN_EVENT = re.compile(r".*(?:id|no|nr|number|order|transaction|invoice|ref)")

Batches = Callable[[], Iterable[pl.DataFrame]]


class Hashes(ExitStack):
    """64-bit hashes, kept on disk by range. Among ten million, two collide 3 times in a million."""

    def __enter__(self) -> Self:
        self.files = [self.enter_context(TemporaryFile()) for _ in range(_RANGES)]  # noqa: SIM115
        return self

    def add(self, hashes: pl.Series) -> None:
        ordered = np.sort(hashes.to_numpy())
        for file, part in zip(
            self.files, np.split(ordered, ordered.searchsorted(_EDGES)), strict=True
        ):
            file.write(part.data)

    def repeats(self) -> np.ndarray:
        """In order, each hash once for every time that it came again."""
        found = []
        for file in self.files:
            file.seek(0)
            hashes = np.sort(np.frombuffer(file.read(), np.uint64))
            found.append(hashes[1:][hashes[1:] == hashes[:-1]])
        return np.concatenate(found)


def telling_columns(columns: Columns, are_totals: bool) -> dict[str, int]:
    """Those that tell two rows apart, beside the ones analysed: an event's own id or time."""
    names = {at: simplify(name) for at, name in enumerate(columns.table.names[:100])}
    return {
        f"other{at}": at
        for at, name in names.items()
        if at != columns.table.part_column
        and not columns.numbers_rows(at)
        and (are_totals or _NUMBERS_AN_EVENT.fullmatch(name) or columns.holds_dates(at))
    }


class Copies:
    """The rows that equal an earlier one, among those that `read` gives each time it is called."""

    def __init__(self, read: Batches) -> None:
        self.read = read
        with Hashes() as hashes:
            for batch in read():
                hashes.add(_fingerprints(batch))
            repeats = hashes.repeats()
        self.count, self._copied = len(repeats), np.unique(repeats)

    def _marked(self, read: Batches) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        seen = np.zeros(len(self._copied) + 1, bool)
        copied = np.append(self._copied, np.uint64(2**64 - 1))
        for batch in read():
            hashes = _fingerprints(batch)
            places = copied.searchsorted(hashes.to_numpy())
            is_copied = copied[places] == hashes.to_numpy()
            came_before = seen[places] | ~hashes.is_first_distinct().to_numpy()
            seen[places[is_copied]] = True
            yield batch, pl.Series(is_copied & came_before)

    def left_out_of(self, read: Batches) -> Iterator[pl.DataFrame]:
        return (batch.filter(~is_copy) for batch, is_copy in self._marked(read))

    def question(self, if_not: str) -> FileError:
        copies = (batch["line"].filter(is_copy) for batch, is_copy in self._marked(self.read))
        line = next(lines[0] for lines in copies if lines.len())
        more = (
            f", and so {'does' if self.count == 2 else 'do'} {plural(self.count - 1, 'more row')}"
        )
        return FileError(
            f"Line {line} repeats an earlier row{more * (self.count > 1)}. Are they copies made "
            f"by mistake? Then set --copies to drop. If {if_not}.",
            "copies",
        )


def _fingerprints(batch: pl.DataFrame) -> pl.Series:
    return batch.drop("line", "part", strict=False).hash_rows()
