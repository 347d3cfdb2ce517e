"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (3), 4%, TRUE and yes."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from experiments.wording import quoted

from .batches import by_distinct, reject
from .errors import MAX_LISTED, BadRows, FileError
from .table import Table

LARGEST = 1e18
BLANKS = ["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<na>"]
TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso"], 0.0),
}
_CURRENCY = (
    r"[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|cny|cad|aud|nzd|inr|brl|mxn|sek|nok|dkk|pln|czk|"
    r"kr\.?|zł|kč|円|元"
)


class Numbers:
    """Reads a file's numeric columns, which share one decimal mark.

    A cell like 1.234 fits either mark, so it is read by the cells that fit only one.
    """

    def __init__(self, table: Table, columns: Mapping[str, int], whole: Collection[str] = ()):
        self.table, self.columns, self.whole = table, columns, whole
        self.mark = table.reading.decimal
        self.currencies: dict[str, str] = {}

    def read(self, batch: pl.DataFrame, name: str, bad: BadRows) -> pl.DataFrame:
        """The batch with column `name` as floats, null where blank, less the unreadable rows."""
        cells = batch[name]
        bare = cells.str.replace(",", ".", literal=True) if self.mark == "comma" else cells
        values = bare.cast(pl.Float64, strict=False)
        if not self._plain(name, cells, values):
            values = by_distinct(cells, lambda distinct: self._read_written(name, distinct))
        batch, faulty = batch.with_columns(number=values), ~(values.abs() <= LARGEST)
        if faulty.any():
            texts = cells.filter(faulty).head(MAX_LISTED)
            readings = _readings(texts, name in self.whole).iter_rows(named=True)
            causes = {t: self._cause(name, t, r) for t, r in zip(texts, readings, strict=True)}
            batch = reject(batch, faulty, bad, lambda row: causes[row[name]])
        return batch.drop(name).rename({"number": name})

    def _plain(self, name: str, cells: pl.Series, values: pl.Series) -> bool:
        if values.null_count() != cells.null_count() or values.is_nan().any():
            return False
        if name in self.whole:
            return cells.cast(pl.Int64, strict=False).null_count() == cells.null_count()
        if self.mark == "point" or not cells.str.contains(".", literal=True).any():
            return True
        if self.mark is None and self.table.separator == ",":
            self.mark = "point"
        return self.mark == "point"

    def _read_written(self, name: str, cells: pl.Series) -> pl.Series:
        """NaN marks a cell that is neither blank nor a number."""
        readings = _readings(cells, name in self.whole)
        if self.mark is None and readings["point"].ne_missing(readings["comma"]).any():
            self.mark = self._find_mark()
        if name not in self.currencies and (signs := readings["currency"].drop_nulls()).len():
            self.currencies[name] = signs.mode().sort()[0]
        alike = pl.col("currency").is_null() | (pl.col("currency") == self.currencies.get(name, ""))
        value = pl.when(alike).then(self.mark or "point").fill_null(float("nan"))
        return readings.select(pl.when(~pl.col("blank")).then(value)).to_series()

    def _find_mark(self) -> str:
        doubt = None
        for batch in self.table.batches(self.columns, BadRows(), 2**19):
            lead = 0
            for name in self.columns:
                readings = _readings(batch[name], name in self.whole)
                lead += readings["comma"].null_count() - readings["point"].null_count()
                if (
                    not doubt
                    and (rows := batch.filter(readings["point"] != readings["comma"])).height
                ):
                    doubt = f"{self._cell(name, rows[name][0])} (line {rows['line'][0]})"
            if lead:
                return "point" if lead > 0 else "comma"
        if doubt is None or self.table.separator == ",":
            return "point"
        raise FileError(
            f"{doubt} could have decimals or thousands, and no other cell settles it. "
            "Set --decimal to point or comma.",
            "decimal",
        )

    def _cell(self, name: str, text: str) -> str:
        return f"{quoted(text)} in column {quoted(self.table.names[self.columns[name]])}"

    def _cause(self, name: str, text: str, reading: dict[str, Any]) -> str:
        value, cell = reading[self.mark or "point"], self._cell(name, text)
        if reading["point"] is None and reading["comma"] is None:
            return f"{cell} is not a {'whole ' if name in self.whole else ''}number."
        if value is None:
            return f"{cell} does not fit a decimal {self.mark}. Correct it, or set --decimal."
        if abs(value) > LARGEST:
            return f"{cell} is over the limit of {LARGEST:g}."
        return f"{cell} is not in {quoted(self.currencies[name].upper())}, as the others are."


def likely_numbers(cells: pl.Series) -> pl.Series:
    """For judging a column, with either decimal mark: null where blank, NaN for other text."""
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() == cells.null_count():
        return values.fill_nan(None)
    value = pl.coalesce("point", "comma", float("nan"))
    return by_distinct(
        cells,
        lambda each: _readings(each, False).select(pl.when(~pl.col("blank")).then(value))[:, 0],
    )


def _readings(cells: pl.Series, whole: bool) -> pl.DataFrame:
    """Each cell's value with a decimal `point` and with a decimal `comma`, or null."""
    text, digits = pl.col("text"), pl.col("digits")
    frame = pl.DataFrame({"text": cells.str.normalize("NFKC").str.to_lowercase()}).with_columns(
        blank=text.is_null() | text.is_in(BLANKS),
        currency=text.str.extract(f"({_CURRENCY})"),
        scale=pl.when(text.str.ends_with("%")).then(100.0).otherwise(1.0),
        digits=text.str.replace(rf"\s*(?:{_CURRENCY}|%$)\s*", "")
        .str.replace(r"^-$", "0")
        .str.replace(r"^\((.*)\)$|^[−–](.*)", "-${1}${2}")
        .str.strip_prefix("'"),
    )

    def reading(mark: str, other: str) -> pl.Expr:
        group = rf"[{other} '’]"
        grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
        pattern = rf"^[-+]?(?:{grouped}|\d*)(?:[{mark}]\d*)?(?:e[-+]?\d+)?$"
        bare = digits.str.replace_all(group, "").str.replace(mark, ".", literal=True)
        value = pl.when(digits.str.contains(pattern)).then(bare.cast(pl.Float64, strict=False))
        if whole:
            return pl.when(value % pl.col("scale") == 0).then(value / pl.col("scale"))
        return (value / pl.col("scale")).fill_null(text.replace_strict(TRUTHS, default=None))

    return frame.select("blank", "currency", point=reading(".", ","), comma=reading(",", "."))
