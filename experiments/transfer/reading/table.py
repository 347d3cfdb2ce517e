"""A user's files as batches of text cells with their line numbers, in flat memory."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from experiments.wording import listed, quoted

from . import unpacking
from .batches import reject
from .errors import BadRows, FileError
from .header import USUAL_NAMES, simplify
from .options import Reading, flag
from .parts import ParquetPart, Part, TextPart
from .workbooks import ALL_SHEETS, copy_sheets

BLOCK_CHARACTERS = 2**23
SAMPLE_CHARACTERS = 2**17
MAX_COLUMNS = 2_000


@contextmanager
def open_table(
    paths: Path | Sequence[Path], reading: Reading, wanted: Collection[str] = ()
) -> Iterator["Table"]:
    """Opens files or pipes of any format, by content. `wanted` columns help to find the header."""
    given = [paths] if isinstance(paths, Path) else paths
    with TemporaryDirectory(prefix="manyarm-") as name:
        folder, notes = Path(name), []
        parts: dict[str, Part] = {}
        files = unpacking.unpack_files(given, folder)
        for label, path in files.items():
            start = unpacking.start(path)
            if start.startswith((unpacking.ZIP, unpacking.OLD_EXCEL)):
                sheets, visible = copy_sheets(path, folder, reading.sheet, wanted)
                as_copied = replace(reading, encoding="utf-8", separator="comma")
                for sheet, copy in sheets.items():
                    both = f"{label} {sheet}" if len(sheets) > 1 else label
                    parts[both if len(files) > 1 else sheet] = TextPart(copy, as_copied, wanted)
                if len(visible) > len(sheets):
                    notes.append(f"Read sheet {listed(sheets)}; --sheet names another.")
            elif start.startswith(unpacking.PARQUET):
                parts[label] = ParquetPart(path)
            else:
                parts[label] = TextPart(path, reading, wanted)
        table = Table(parts, "file" if len(files) > 1 else "sheet", reading, notes)
        table.parts_are_chosen = len(parts) == len(given) or reading.sheet == ALL_SHEETS
        yield table


class Table:
    """Several files or sheets are read one after another, by the columns that they share.

    Their names then make one more column, at `part_column`.
    """

    def __init__(
        self, parts: dict[str, Part], noun: str, reading: Reading, notes: list[str]
    ) -> None:
        self.parts, self.noun, self.reading, self._notes = parts, noun, reading, notes
        self.parts_are_chosen = True
        first, *others = parts.values()
        if max(len(part.names) for part in parts.values()) > MAX_COLUMNS:
            raise FileError(f"The file has over {MAX_COLUMNS:,} columns, which is the limit.")
        self.separator = next((p.separator for p in parts.values() if p.separator != ","), ",")
        self._written = first.names
        self.part_column: int | None = None
        self._places = [list(range(len(first.names)))]
        if others:
            self._share_columns()
        self.names = _numbered(self._written)
        self.share_read = 0.0
        self._alike: dict[tuple[int, ...], bool] = {}

    def _share_columns(self) -> None:
        keys = [_numbered(list(map(simplify, part.names))) for part in self.parts.values()]
        shared = [key for key in keys[0] if key and all(key in each for each in keys)]
        if not shared:
            raise FileError(
                f"The {self.noun}s {listed(self.parts)} have no column name in common. "
                "Give each a header with the same names."
            )
        self._places = [[each.index(key) for key in shared] for each in keys]
        own_name = f"{self.noun} name" if self.noun in shared else self.noun
        self._written = [*(self._written[at] for at in self._places[0]), own_name]
        self.part_column = len(shared)

    def column(self, name: str, option: str) -> int:
        """The position of the column that the user named with `option`."""
        found = self._called(name)
        if not found:
            whose = f"those that the {self.noun}s share" if len(self.parts) > 1 else "the file's"
            raise FileError(
                f"There is no column {quoted(name)}. Set {flag(option)} to one of {whose}: "
                f"{listed(filter(None, self.names), 30)}.",
                option,
            )
        if not self._are_alike(found):
            raise FileError(
                f"{len(found)} columns are called {quoted(name)}, and they differ. Which is meant? "
                f"Set {flag(option)} to one of {listed(self.names[at] for at in found)}.",
                option,
            )
        return found[0]

    def usual_column(self, role: str) -> str | None:
        """For columns that share a name and differ, that name: `column` then asks about it."""
        for usual in USUAL_NAMES.get(role, [simplify(role)]):
            if found := [at for at, name in enumerate(self._written) if simplify(name) == usual]:
                return (self.names if self._are_alike(found) else self._written)[found[0]]
        return None

    def _called(self, name: str) -> list[int]:
        both = list(enumerate(zip(self.names, self._written, strict=True)))
        return [at for at, names in both if name in names] or [
            at for at, names in both if simplify(name) in map(simplify, names)
        ]

    def _are_alike(self, positions: list[int]) -> bool:
        if len(positions) > 1 and tuple(positions) not in self._alike:
            columns = {str(at): at for at in positions}
            self._alike[tuple(positions)] = all(
                batch[name].equals(batch[str(positions[0])])
                for batch in self.batches(columns, BadRows())
                for name in columns
            )
        return self._alike.get(tuple(positions), True)

    @cached_property
    def sample(self) -> pl.DataFrame:
        """`line` and the first rows of each part, with each column named by its position."""
        columns = {str(at): at for at in range(len(self.names))}
        firsts = [
            batch.select("line", *columns)
            for index in range(len(self.parts))
            for batch in islice(self._read_part(index, columns, BadRows(), SAMPLE_CHARACTERS), 1)
        ]
        if not firsts:
            raise self.no_rows()
        return pl.concat(firsts)

    def head(self, rows: int) -> pl.DataFrame:
        return self.sample.head(rows)

    def notes(self) -> list[str]:
        """The choices made in reading that a person may want to check."""
        if len(self.parts) == 1:
            return [*self._notes, *(note for part in self.parts.values() for note in part.notes())]
        own = (f"{quoted(label)}: {n}" for label, part in self.parts.items() for n in part.notes())
        return [f"Read the {self.noun}s {listed(self.parts)} together.", *self._notes, *own]

    def no_rows(self) -> FileError:
        line = next(iter(self.parts.values())).header_line
        return FileError(
            f"There are no rows below the column names{f' on line {line}' * (line > 0)}."
        )

    def batches(
        self, columns: Mapping[str, int], bad: BadRows, characters: int | None = None
    ) -> Iterator[pl.DataFrame]:
        """`line`, and the given columns under new names: trimmed, and null where empty.

        Of several parts, `part` names each row's. Empty rows, repeats of the header, and the
        totals and remarks above or below the rows are left out.
        """
        for index in range(len(self.parts)):
            yield from self._read_part(index, columns, bad, characters or BLOCK_CHARACTERS)

    def _read_part(
        self, index: int, columns: Mapping[str, int], bad: BadRows, characters: int
    ) -> Iterator[pl.DataFrame]:
        label, part = list(self.parts.items())[index]
        places = self._places[index]
        positions = {places[at] for at in columns.values() if at != self.part_column}
        if self.part_column in columns.values():
            # Where the arm is the part's name, only other cells tell a blank outcome from no row.
            positions.update(places[:20])
        named = [
            (pl.lit(label) if at == self.part_column else pl.col(str(places[at]))).alias(name)
            for name, at in columns.items()
        ]
        kept = ["line"] if self.part_column is None else ["line", "part"]
        for cells, share in part.blocks(sorted(positions), characters):
            self.share_read = (index + share) / len(self.parts)
            if self.part_column is not None:
                cells = cells.with_columns(part=pl.lit(label))
            if (cells := _tidy(cells, part.names, positions, bad)).height:
                yield cells.select(*kept, *named)


def _numbered(names: list[str]) -> list[str]:
    """A name that is there twice becomes `name (1)` and `name (2)`."""
    counts, seen, result = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        result.append(f"{name} ({seen[name]})" if name and counts[name] > 1 else name)
    return result


def _tidy(cells: pl.DataFrame, names: list[str], positions: set[int], bad: BadRows) -> pl.DataFrame:
    cause = (
        f"the row has more cells than the {len(names)} that the header names. "
        "Put quotes around a cell that holds the separator."
    )
    cells = reject(cells, cells["extra"].is_not_null(), bad, cause)
    if all(cells[str(at)].has_nulls() for at in positions):
        cells = cells.filter(pl.any_horizontal(pl.col(str(at)).is_not_null() for at in positions))
    repeats = [pl.col(str(at)).eq_missing(names[at]) for at in positions]
    if len(repeats) > 1 and cells.select(repeats[0].any()).item():
        cells = cells.filter(~pl.all_horizontal(repeats))
    return cells
