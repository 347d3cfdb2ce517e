import csv
import gzip
import io
import os
import zipfile
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.transfer.reading import table as tables
from experiments.transfer.reading import unpacking
from experiments.transfer.reading.dates import Dates
from experiments.transfer.reading.errors import BadRows, FileError
from experiments.transfer.reading.labels import unguard
from experiments.transfer.reading.numbers import Numbers
from experiments.transfer.reading.options import MAX_BYTES, Reading
from experiments.transfer.reading.table import open_table
from experiments.transfer.writing import csv_chunks

CLEAN = "user_id,arm,spend\n007,Café,1\n12345678901234567890,B,2\n"
ROWS = [("007", "Café", "1"), ("12345678901234567890", "B", "2")]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "file"


def read(path, content, wanted=("user_id", "arm", "spend"), **reading):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    bad = BadRows()
    with open_table(path, Reading(**reading), wanted) as table:
        columns = {name: table.column(name, "--x") for name in wanted}
        return pl.concat(table.batches(columns, bad)), bad


def column(path, cells, reader, separator=";", **reading):
    path.write_text(f"k{separator}x\n" + "".join(f'k{separator}"{cell}"\n' for cell in cells))
    bad = BadRows()
    with open_table(path, Reading(**reading), ["x"]) as table:
        typed = Numbers(table, {"x": 1}) if reader is Numbers else Dates(table, 1)
        batches = [typed.read(batch, "x", bad) for batch in table.batches({"k": 0, "x": 1}, bad)]
    return pl.concat(batches)["x"].to_list(), bad


FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Spring test, final,,\nExported,2027-01-02\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n  \n\n"),
    "header words": CLEAN.replace("user_id,arm", "User ID, ARM "),
    "spaces and quotes": CLEAN.replace(",Café", ', "Café"'),
    "totals": CLEAN + "Total,,3\n\n",
    "totals on top": CLEAN.replace("spend\n", "spend\nTotal,,3\n"),
    "totals at both ends": CLEAN.replace("spend\n", "spend\n\nTotal,,3\n") + "Total,,3\n",
    "totals named last": CLEAN.replace("spend\n", "spend\n,,3,Grand total\n"),
    "source": CLEAN + "Source: the warehouse, 2 January, 2027, by Ada\n",
    "totals and remarks": CLEAN + 'Total,,3\n\n"All amounts are net, in euros",,\n(2 rows)\n',
    "a column twice": "user_id,arm,arm,spend\n" + "".join(f"{u},{a},{a},{y}\n" for u, a, y in ROWS),
    "two files joined": CLEAN.replace("\n123", "\nuser_id,arm,spend\n123"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_rows(path, form):
    rows, bad = read(path, FORMS[form])
    assert rows.drop("line").rows() == ROWS
    assert not bad.count


def test_the_header_is_found_below_a_title_with_no_hint(path):
    path.write_text("Report;Spring\nBy;Marketing\n\nhed;won\nred;yes\nred;no\nblue;no\n")
    with open_table(path, Reading()) as table:
        assert (table.names, table.head(1)["line"][0]) == (["hed", "won"], 5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text('ab,"\n;é', max_size=4).map("x{}x".format)] * 2), min_size=1),
    st.integers(1, 60),
)
def test_cells_and_lines_are_the_same_wherever_blocks_end(path, rows, block):
    text, expected = io.StringIO("p,q\n"), []
    text.seek(0, io.SEEK_END)
    for row in rows:
        expected.append((text.getvalue().count("\n") + 1, *row))
        csv.writer(text, lineterminator="\n").writerow(row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "BLOCK_CHARACTERS", block)
        assert read(path, text.getvalue(), ("p", "q"))[0].rows() == expected


def test_a_stray_quote_is_text_and_an_unclosed_one_is_named(path):
    assert read(path, 'a,b\n5" screen,1\n7" screen,2\n', ("a", "b"))[0].height == 2
    with pytest.raises(FileError, match="Line 3 has a quotation mark"):
        read(path, 'a,b\nx,1\n"y,2\nz,3\n', ("a", "b"))


def test_a_row_with_too_many_cells_is_reported_not_cut(path):
    rows, bad = read(path, "a,b\nx,1\ny,1,234.50\n", ("a", "b"))
    assert (rows.height, bad.listed[0].line) == (1, 3)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "$2,000", "-$3", "($4.50)", "1,23,456"], [1234.5, 2000, -3, -4.5, 123456]),
        (["1.234", "12,5 €", "1\xa0234,5", "−2"], [1234, 12.5, 1234.5, -2]),
        (["1.234", "0.5", "1e3", "1'000"], [1.234, 0.5, 1000, 1000]),
        (["TRUE", "no", "Yes", "１２", "5%", "n/a", ""], [1, 0, 1, 12, 0.05, None, None]),
    ],
)
def test_numbers_are_read_as_people_write_them(path, cells, values):
    assert column(path, cells, Numbers) == (values, BadRows())


@pytest.mark.parametrize(
    "cell", ["about 3", "1.2k", "#DIV/0!", "inf", "1e300", "12,5", "€3", "1 2"]
)
def test_what_is_not_a_number_of_the_column_is_reported(path, cell):
    values, bad = column(path, ["$1.5", "$2.5", cell], Numbers)
    assert (values, [row.line for row in bad.listed]) == ([1.5, 2.5], [4])


def test_an_ambiguous_number_asks_for_the_option_that_settles_it(path):
    with pytest.raises(FileError, match=r"“1.234” in column “x” \(line 3\).*--decimal"):
        column(path, ["7", "1.234"], Numbers)
    assert column(path, ["7", "1.234"], Numbers, decimal="comma")[0] == [7, 1234]
    assert column(path, ["1,234", "1.234"], Numbers, separator=",")[0] == [1234, 1.234]


def test_a_late_cell_settles_the_early_ones(path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 20)
    assert column(path, ["1.234"] * 9 + ["0,5"], Numbers)[0][0] == 1234
    dates, _ = column(path, ["03/04/2027"] * 9 + ["03/24/2027"], Dates)
    assert dates[0] == datetime(2027, 3, 4, tzinfo=UTC).timestamp() * 1e6


@pytest.mark.parametrize(
    "cell",
    [
        "2027-03-14 18:00:00",
        "2027-03-14T18:00:00.000Z",
        "2027-03-14T20:00+02:00",
        "2027-03-14 13:00:00-05",
        "2027-03-14 18:00:00 UTC",
        "2027/3/14 18:00",
        "14/03/2027 18:00",
        "3/14/27 6:00 PM",
        "14.03.2027, 18:00",
        "14-Mar-27 18:00",
        "Sunday, March 14th, 2027 at 6:00pm",
        "Sun, 14 Mar 2027 18:00:00 GMT",
        "46460.75",
        "1805047200",
        "1805047200000",
    ],
)
def test_dates_are_read_as_people_write_them(path, cell):
    assert column(path, [cell], Dates)[0] == [
        datetime(2027, 3, 14, 18, tzinfo=UTC).timestamp() * 1e6
    ]


def test_times_with_no_zone_are_in_the_given_one(path):
    cells = ["2027-03-14 14:00:00", "2027-03-14T18:00:00Z", "31/02/2027", "soon"]
    instants, bad = column(path, cells, Dates, timezone="America/New_York")
    assert instants == [1805047200e6] * 2
    assert [row.line for row in bad.listed] == [4, 5]


def test_dates_that_are_ambiguous_throughout_name_the_column_and_option(path):
    with pytest.raises(FileError, match=r"column “x”.*03/04/2027.*--date-order"):
        column(path, ["03/04/2027", "04/04/2027"], Dates)
    instants, _ = column(path, ["03/04/2027"], Dates, date_order="day-first")
    assert instants == [datetime(2027, 4, 3, tzinfo=UTC).timestamp() * 1e6]


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write(0, 0, "Notes")
        sheet = book.add_worksheet("Data")
        sheet.write_row(2, 1, ["user_id", "arm", "spend"])
        sheet.merge_range(3, 2, 4, 2, "A")
        sheet.write_column(3, 1, ["007", 42])
        sheet.write(3, 3, True)
        sheet.write_datetime(4, 3, date(2027, 3, 4), book.add_format({"num_format": "dd/mm/yy"}))
    assert read(path, None)[0].rows() == [(4, "007", "A", "True"), (5, "42", "A", "2027-03-04")]


def test_oversized_and_inflating_files_are_refused(path, monkeypatch):
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(FileError, match="over the limit of 2 GB"):
        read(path, None)
    monkeypatch.setattr(unpacking, "ANY_RATIO_BYTES", 2**20)
    with pytest.raises(FileError, match="inflates"):
        read(path, gzip.compress(b"a,1\n" * 2**20))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", b" " * 2**22)
    with pytest.raises(FileError, match="inflates"):
        read(path, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (b"PAR1\x15 and no more", "Parquet file is damaged"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (b"%PDF-1.7\n" + bytes(range(256)) * 9, "not CSV"),
        (b"user_id,arm,arm,spend\n1,2,3,4\n", "2 columns are called “arm”"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_names_the_cause(path, content, message):
    with pytest.raises(FileError, match=message):
        read(path, content)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("=+-@'\t a,\"é", max_size=4).map("{}z".format), min_size=1, max_size=8))
def test_written_text_is_never_a_formula_and_reads_back_whole(path, texts):
    content = b"".join(csv_chunks([("text", "n"), *((text, -1.5) for text in texts)]))
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))[1:]
    assert all(text[0] not in "=+-@\t " and number == "-1.5" for text, number in rows)
    assert unguard(read(path, content, ("text", "n"))[0]["text"]).to_list() == texts


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("rows", [1_020, 3_000])
def test_a_first_accent_far_into_the_file_settles_its_encoding(path, monkeypatch, encoding, rows):
    # After 1,020 rows, the sample ends between the two bytes of a UTF-8 letter.
    monkeypatch.setattr(unpacking, "SAMPLE_BYTES", 4_096)
    text = "arm,spend\n" + "a,1\n" * rows + "LeCafé,2\n"
    assert read(path, text.encode(encoding), ("arm", "spend"))[0]["arm"][-1] == "LeCafé"


def test_a_stray_far_cell_is_named_before_the_sheet_is_loaded_and_mere_formatting_is_not(path):
    def save(value):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["arm", "spend"])
            sheet.write_row(1, 0, ["a", 1])
            sheet.write("ZZ10000", value, book.add_format({"bold": True}))

    save("x")
    with pytest.raises(FileError, match=r"column ZZ and row 10,000.*stray cells"):
        read(path, None, ("arm", "spend"))
    save(None)
    assert read(path, None, ("arm", "spend"))[0].rows() == [(2, "a", "1")]


@pytest.mark.parametrize("last", ["Ann Lee,,", "Note: late,B,3", "Variant B: the new one,,"])
def test_a_last_row_that_is_data_is_no_remark(path, last):
    text = f"{CLEAN}Variant B: the new one,B,1\n9,B,1\n{last}\n"
    assert read(path, text)[0].height == 5


def test_columns_that_share_a_name_and_differ_are_chosen_by_number(path):
    assert read(path, "a,y,y\nk,1,2\n", ("a", "y (2)"))[0].rows() == [(2, "k", "2")]


def test_parquet_values_are_spelled_as_in_a_text_file(path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 64)
    moment = datetime(2027, 3, 14, 18, tzinfo=UTC)
    frame = pl.DataFrame(
        {
            "id": [7.0, 1.234, float("nan")],
            "arm": pl.Series([" a", "", None], dtype=pl.Categorical),
            "at": pl.Series([moment] * 3).dt.convert_time_zone("Europe/Paris"),
            "won": [True, False, None],
            "about": [{"plan": "pro"}, None, None],
            "bytes": [b"u1", None, None],
            "list": [[1], None, None],
        }
    )
    pl.concat([frame] * 4).write_parquet(path, row_group_size=5)
    rows = read(path, None, frame.columns)[0]
    at = "2027-03-14 19:00:00+01:00"
    assert rows["line"].to_list() == list(range(1, 13))
    assert rows.drop("line", "list").tail(3).rows() == [
        ("7", "a", at, "true", '{"plan":"pro"}', "u1"),
        ("1.234", None, at, "false", None, None),
        (None, None, at, None, None, None),
    ]


def test_a_pipe_is_read_like_a_file():
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(CLEAN.encode()))
    os.close(writer)
    assert read(Path(f"/dev/fd/{reader}"), None)[0].drop("line").rows() == ROWS
    os.close(reader)


def test_files_in_a_zip_are_read_together_by_their_columns_names(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("out/old.csv", "user_id,spend\n1,5\n2,\n")
        archive.writestr("__MACOSX/out/._old.csv", "\0\5")
        archive.writestr("out/new.csv.gz", gzip.compress(b"Spend;Note;User ID\n7;x;3\n8;x;4;5\n"))
    rows, bad = read(path, None, ("file", "spend"))
    assert rows.drop("part").rows() == [(2, "old", "5"), (3, "old", None), (2, "new", "7")]
    assert str(bad.listed[0]).startswith("Line 3: in “new”, the row has more cells")
