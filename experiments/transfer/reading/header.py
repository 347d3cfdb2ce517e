"""Finds the separator and the row of column names, below any title."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .errors import FileError
from .options import SEPARATORS, Reading

SEARCHED_ROWS = 60
_FIGURE = re.compile(r"[-+(]?[$€£]?\d[\d\s.,:/%)TZ+-]*")

# What columns are usually called, the likeliest first, as `simplify` spells them.
USUAL_NAMES = {
    role: names.split(",")
    for role, names in {
        "arm": "arm,variant,variation,variationid,variantid,variantname,group,testgroup,"
        "treatment,bucket,version",
        "unit": "unit,unitid,userid,visitorid,customerid,distinctid,user,visitor,customer,"
        "anonymousid,deviceid",
        "date": "exposedat,assignedat,exposuredate,firstexposure,date,day,timestamp,datetime,"
        "eventdate,eventtime,eventtimestamp,time,datum,fecha,ds,dt,ts",
        "count": "units,users,visitors,impressions,sessions,n,count",
        "metric": "outcome,converted,conversion,conversions,click,clicked,clicks,revenue,value",
        "experiment": "experiment,experimentid,experimentkey,experimentname,testid,testname,"
        "testkey,test,abtest,expid,flagkey,featureflag",
        "anonymous": "anonymous,anonymousid,deviceid",
        "event": "event,eventname,eventtype,action",
        "value": "value,amount,revenue",
        "id": "id,eventid,messageid,observationid,insertid",
        "time": "timestamp,occurredat,exposedat,assignedat,datetime,eventtimestamp,eventtime,"
        "createdat,date,time,day",
    }.items()
}
_USUAL = {name for names in USUAL_NAMES.values() for name in names}


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    line: int


def simplify(name: str) -> str:
    """`User ID`, `user_id` and `userId` are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.\-\ufeff]+", "", folded)


def find_header(text: str, wanted: Collection[str], reading: Reading) -> Header:
    """`text` is the start of the file, and `wanted` the columns that the user named."""
    candidates = []
    for separator in [SEPARATORS[reading.separator]] if reading.separator else SEPARATORS.values():
        lines, rows = _first_rows(text, separator, SEARCHED_ROWS + (reading.header_line or 0))
        for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
            is_new = reading.header_line or row not in rows[:index]
            if _filled(row) and is_new and reading.header_line in (None, line):
                header = Header(separator, [name.strip() for name in row], line)
                candidates.append((_likeness(rows, index, wanted), header))
    if not candidates:
        if reading.header_line is not None:
            raise FileError(
                f"Line {reading.header_line} is empty. Check --header-line.", "header_line"
            )
        raise FileError("The file is empty.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def rank_sheet(rows: list[list[str]], wanted: Collection[str]) -> tuple:
    """Higher for a sheet that has the wanted columns, or failing that any table."""
    ranks = (_likeness(rows, index, wanted)[:4] for index in range(min(len(rows), SEARCHED_ROWS)))
    return max(ranks, default=())


def _first_rows(text: str, separator: str, limit: int) -> tuple[list[int], list[list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines, rows = [], []
    try:
        for row in reader:
            lines.append(reader.line_num)
            rows.append(row)
            if len(rows) >= limit:
                break
    except csv.Error:
        pass  # The wrong separator, or a fault that reading the rows will report with its line.
    return lines, rows


def _filled(row: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _likeness(rows: list[list[str]], index: int, wanted: Collection[str]) -> tuple:
    """How like a header a row is: the signs, strongest first."""
    row = rows[index]
    below = [other for other in rows[index + 1 : index + 11] if any(other) and other != row]
    cells = _filled(row)
    names = {simplify(cell) for cell in cells}
    return (
        len(names & {simplify(name) for name in wanted}),
        len(cells) > 1 and bool(below),
        not any(_FIGURE.fullmatch(cell) for cell in cells),
        len(names & _USUAL),
        len(cells),
        not any(a and a == b for other in below for a, b in zip(row, other, strict=False)),
        bool(below) and any(_FIGURE.fullmatch(cell) for cell in _filled(below[0])),
        index > 0 and not any(rows[index - 1]),
    )
