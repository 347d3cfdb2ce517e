"""What is wrong with a file: as a whole, or row by row."""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, field

from experiments.wording import plural

MAX_LISTED = 1_000


class FileError(ValueError):
    """The file cannot be used as asked. The message names the cause and what to change.

    Where two readings would give different figures, the message is a question. `option` is the
    field of `options` that answers it or mends the fault, such as `date_order`.
    """

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


@dataclass(frozen=True, order=True)
class BadRow:
    line: int
    cause: str

    def __str__(self) -> str:
        return f"Line {self.line}: {self.cause}"


@dataclass
class BadRows:
    """Counts every bad row, and keeps the first `MAX_LISTED`."""

    count: int = 0
    listed: list[BadRow] = field(default_factory=list)

    def add(self, rows: Iterable[BadRow], count: int) -> None:
        self.count += count
        self.listed = sorted([*self.listed, *rows])[:MAX_LISTED]

    def note(self, line: int, cause: str) -> None:
        self.count += 1
        insort(self.listed, BadRow(line, cause))
        del self.listed[MAX_LISTED:]

    def describe_rows(self, limit: int = 20) -> str:
        lines = [str(row) for row in self.listed[:limit]]
        if len(self.listed) > limit:
            lines.append(f"... and more: {self.count:,} in all.")
        return "\n".join(lines)


class BadRowsError(FileError):
    def __init__(self, rows: BadRows) -> None:
        self.rows = rows
        super().__init__(f"{bad_rows_advice(rows.count)}\n{rows.describe_rows()}", "skip_bad_rows")


def bad_rows_advice(count: int) -> str:
    return (
        f"{plural(count, 'row')} cannot be used. Correct the file, or set --skip-bad-rows to go "
        f"on without {'it' if count == 1 else 'them'}."
    )
