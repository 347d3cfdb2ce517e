"""One file or sheet of a table, as batches of text cells. Columns are named by their position."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

import polars as pl

from experiments.wording import quoted

from .errors import FileError
from .header import find_header, without_footer, without_top_totals
from .options import MAX_BYTES, Reading
from .parsing import parse_block, read_block, trimmed
from .unpacking import detect_encoding

# As many as the largest CSV file can hold.
MAX_PARQUET_ROWS = MAX_BYTES // 4
_CHARACTERS_A_ROW = 64


class TextPart:
    def __init__(self, path: Path, reading: Reading, wanted: Collection[str]) -> None:
        self.path = path
        self.encoding = reading.encoding or detect_encoding(path)
        with self._open() as stream:
            header = find_header(stream.read(2**18), wanted, reading)
        self.separator, self.names, self.header_line = header.separator, header.names, header.line
        self.left_out: dict[int, str] = {}
        self.is_guessed = not (reading.encoding or self.encoding.lower().startswith("utf"))

    def blocks(self, positions: list[int], characters: int) -> Iterator[tuple[pl.DataFrame, float]]:
        """Each with the share of the file read. `extra` is a row's cell beyond the header."""
        width, size = len(self.names), self.path.stat().st_size
        with self._open() as stream:
            for _ in range(self.header_line):
                stream.readline()
            line = self.header_line + 1
            while block := read_block(stream, characters, line):
                done = stream.buffer.tell()
                if done == size and width > 1 and _is_at_end(stream):
                    block = without_footer(block, line, self.separator, self.left_out)
                if line == self.header_line + 1:
                    block = without_top_totals(block, line, self.left_out)
                cells, line = parse_block(block, stream, line, [*positions, width], self.separator)
                yield cells.rename({str(width): "extra"}), done / size

    def notes(self) -> Iterator[str]:
        if self.is_guessed:
            yield f"Read as {self.encoding}. If letters look wrong, set --encoding."
        for line, what in sorted(self.left_out.items()):
            yield f"Left out {what} on line {line}."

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


def _is_at_end(stream: TextIO) -> bool:
    position = stream.tell()
    following = stream.read(1)
    stream.seek(position)
    return not following


class ResultPart:
    """A query's rows, saved as CSV with no header. Unlike a person's file, it holds only rows."""

    separator, header_line = ",", 0

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path, self.names = path, names

    def blocks(self, positions: list[int], characters: int) -> Iterator[tuple[pl.DataFrame, float]]:
        line, size = 1, self.path.stat().st_size
        with self.path.open("rb") as file, TextIOWrapper(file, "utf-8") as stream:
            while block := read_block(stream, characters, line):
                cells, line = parse_block(block, stream, line, positions, self.separator)
                yield cells.with_columns(extra=None), file.tell() / size

    def notes(self) -> Iterator[str]:
        return iter(())


class ParquetPart:
    """Its values are spelled as a CSV file would spell them, and its first row is line 1."""

    separator, header_line = ",", 0

    def __init__(self, path: Path) -> None:
        with _parquet_faults():
            self.frame = pl.scan_parquet(path.resolve(), glob=False, low_memory=True)
            self.names = [name.strip() for name in self.frame.collect_schema()]
            self.height = self.frame.select(pl.len().cast(pl.Int64)).collect().item()
        if self.height > MAX_PARQUET_ROWS:
            raise FileError(f"The file is over the limit of {MAX_PARQUET_ROWS:,} rows. Split it.")

    def blocks(self, positions: list[int], characters: int) -> Iterator[tuple[pl.DataFrame, float]]:
        size = max(1, characters // _CHARACTERS_A_ROW)
        columns = self.frame.select(pl.nth(at).alias(str(at)) for at in positions)
        # A slice decodes every row group that it touches, so small ones are cut from larger.
        for start in range(0, self.height, stride := 8 * size):
            with _parquet_faults():
                rows = columns.slice(start, stride).collect().with_row_index("line", start + 1)
                for block in rows.iter_slices(size):
                    cells = block.with_columns(map(_as_text, block.drop("line")))
                    yield cells.with_columns(extra=None), block["line"][-1] / self.height

    def notes(self) -> Iterator[str]:
        return iter(())


@contextmanager
def _parquet_faults() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise FileError(f"The Parquet file is damaged or cut short: {quoted(error)}.") from None


def _as_text(values: pl.Series) -> pl.Series:
    match values.dtype:
        case pl.Datetime(time_zone=zone):
            return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if zone else ""))
        case pl.Duration():
            return _as_text(values.dt.total_seconds(fractional=True))
        case pl.Binary():
            try:
                return values.cast(pl.String)
            except pl.exceptions.PolarsError:
                return values.bin.encode("hex")
        case pl.Struct():
            return values.struct.json_encode().set(values.is_null(), None)
        case nested if nested.is_nested():
            return _as_text(values.to_frame().to_struct(values.name))
        case number if number.is_float():  # as ids become in a column with gaps
            return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        case number if number.is_numeric():
            return values.cast(pl.String)
    return pl.select(trimmed(pl.lit(values.cast(pl.String))).alias(values.name)).to_series()


Part = TextPart | ResultPart | ParquetPart
