"""What each kind of file must do to be imported."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.records import Record


class Loader(ABC):
    """Records are prepared, sorted by key, sifted for new rows, and at last written."""

    kind: str
    batch_rows = 1_000

    def __init__(self) -> None:
        self.bad = BadRows()

    @abstractmethod
    def prepare(self, record: Record) -> tuple[str, int, tuple]:
        """A key, a rank within it, and a plain tuple. Raises ValueError for a bad row."""

    @abstractmethod
    def sift(self, items: Iterator[Any]) -> Iterator[list[tuple]]:
        """Batches of the rows that are new, noting any that clash in `bad`. Writes nothing."""

    @abstractmethod
    def store_rows(self, rows: list[Any]) -> None: ...

    def notes(self) -> Iterable[str]:
        """What a person should know before the rows are written."""
        return []
