"""What programs write where they have no id. Taken for one, it would make everyone one unit."""

PADDING = " \t\r\n\"'"
ANY_CASE = frozenset(
    {
        *("", "undefined", "null", "none", "(null)", "<null>", "<nil>", "<na>", "n/a", "#n/a"),
        *("\\n", "[object object]", "[object promise]", "{}", "[]", "true", "false"),
        *("anonymous", "anonymoususer", "guest", "unknown", "(not set)"),
        "00000000-0000-0000-0000-000000000000",
    }
)
# Spelled otherwise, these are names and tickers. "0" and "-1" are ids, as any integer is.
EXACTLY = frozenset({"NaN", "nan", "nil"})


def is_placeholder(unit: str) -> bool:
    text = unit.strip(PADDING)
    return text.lower() in ANY_CASE or text in EXACTLY
