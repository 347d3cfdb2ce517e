"""What surrounds the rows: a title, the row of column names, and totals or remarks."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from experiments.wording import quoted

from .errors import FileError
from .options import SEPARATORS, Reading

SEARCHED_ROWS = 60
_FIGURE = re.compile(r"[-+(]?[$€£]?\d[\d\s.,:/%)TZ+-]*")
MAX_FOOTER_LINES = 10
TOTAL_LABEL = r"(?:grand |sub-?)?totals?:?|sum|summe|gesamt"
_TOTALS = re.compile(rf'(?i)^[\s",;|]*(?:{TOTAL_LABEL})"?\s*[,;|\t]|[,;|\t]"?grand total"?\s*$')
_REMARK = re.compile(
    r'(?i)[\s",;|]*(?:(?:data )?(?:sources?|notes?|quelle|fuente) ?:|[#*©] |```|'
    r"(?:exported|generated|downloaded) |\(\d+ rows?\))"
)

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
        "scope": "experiment,experimentkey",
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


def rank_sheet(rows: list[list[str]], wanted: Collection[str]) -> tuple[tuple, frozenset[str]]:
    """A rank, higher for a sheet with the wanted columns or failing that any table; its names."""
    if not rows:
        return (), frozenset()
    searched = range(min(len(rows), SEARCHED_ROWS))
    index = max(searched, key=lambda each: _likeness(rows, each, wanted))
    return _likeness(rows, index, wanted), frozenset(map(simplify, _filled(rows[index])))


def without_top_totals(block: str, line: int, left_out: dict[int, str]) -> str:
    """Blanks a row of totals that opens the block, which starts at `line`."""
    start = len(block) - len(block.lstrip("\n"))
    end = block.find("\n", start)
    if not _is_only(_TOTALS.search(block[start:end]), block[start:]):
        return block
    left_out[line + start] = "the totals"
    return block[:start] + block[end:]


def without_footer(block: str, line: int, separator: str, left_out: dict[int, str]) -> str:
    """Cuts the remarks and the row of totals that close the block."""
    for _ in range(MAX_FOOTER_LINES):
        body, newline, last = block.rstrip("\n \t,;|").rpartition("\n")
        cells = _filled(next(iter(_first_rows(last, separator, 1)[1]), []))
        if not cells or last.count('"') % 2:
            break
        is_prose = len(cells) == 1 and (": " in cells[0] or len(cells[0].split()) > 3)
        if _is_only(_TOTALS.search(last + separator) or _TOTALS.search(last), body.lstrip("\n")):
            what = "the totals"
        elif (is_prose and cells[0] not in body) or (
            _REMARK.match(last) and body.count(last[:5]) < MAX_FOOTER_LINES and not _is_row(cells)
        ):
            what = f"the remark {quoted(last)}"
        else:
            break
        left_out[line + body.count("\n") + len(newline)] = what
        block = body + "\n"
    return block


def _is_only(label: re.Match[str] | None, block: str) -> bool:
    """A label that starts rows below the first too is data, such as an arm called Total."""
    return label is not None and f"\n{label[0]}" not in block


def _is_row(cells: list[str]) -> bool:
    """Whether a figure stands alone in the last cell, as in "Note: none,1" and in no remark."""
    return len(cells) > 1 and re.fullmatch(r"\d{1,3}|\d+[.,]\d+", cells[-1]) is not None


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
