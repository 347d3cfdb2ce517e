"""What each kind of file must do to be imported."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from experiments.durations import DAY_US
from experiments.serving.inputs import check_time
from experiments.transfer.reading.errors import BadRows
from experiments.transfer.reading.records import Record


class Loader(ABC):
    """Records are prepared, sorted by key, sifted for new rows, and at last written."""

    kind: str
    batch_rows = 1_000
    import_id: int | None = None
    superseded: Sequence[int] = ()  # imports whose rows are about to go, and so are not known
    zero_rows = 0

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

    @abstractmethod
    def ids_in(self, row: Any) -> Sequence[str]:
        """The units that a sifted row names."""

    def notes(self) -> Iterable[str]:
        """What a person should know before the rows are written."""
        return []


def check_past(time_us: int, now_us: int) -> int:
    """A file tells what has happened. A day's grace covers clocks and bare dates."""
    if time_us > now_us + DAY_US:
        raise ValueError("the time is in the future. Check the cell, and --date-order.")
    return check_time(time_us, now_us, "the time")
