import pytest

from experiments.transfer.sources.query_text import fault_in_query, tidy_query


@pytest.mark.parametrize(
    "start",
    [
        "SELECT 1",
        "SELECT ';'",
        r"SELECT E'\''",
        "SELECT $$'$$",
        "SELECT 1 /* /* */ ' */",
        "SELECT 1 --'\n",
        "SELECT 1 # '\n",
        "SELECT `'`",
        "SELECT ['\"]",
        "SELECT ''' ' '''",
        "SELECT 1 -- a\r",
    ],
)
def test_a_second_statement_is_refused_however_the_first_is_quoted(start):
    assert "no semicolon" in fault_in_query(tidy_query(f"{start}; DELETE FROM orders -- '"))


def test_a_closing_semicolon_goes_even_after_unusual_quoting():
    assert tidy_query("SELECT `a`, '\\n';\r\n-- done") == "SELECT `a`, '\\n'"
