"""A query as people type it, which must still be one SELECT."""

import re

_COMMENT = r"--(?=\s)[^\r\n]*+(?![^\n])|/\*(?!M?!)(?:(?!/\*|\*/).)*+\*/"
# What every database reads alike. They disagree on where anything else ends, such as a string
# with a backslash or in dollars, a nested comment or a name in brackets.
_PLAIN = rf"""{_COMMENT}|(?!'''|\"\"\")(?:'[^'\\]*+'|"[^"\\]*+")|(?!--|//|/\*)[^;'"\\$#`\[‘“]"""
_PLAIN_START = re.compile(rf"(?:{_PLAIN})*+", re.DOTALL).match
_IS_ENDING = re.compile(r";(?:[;\s]|--[^\n]*+|/\*.*?\*/)*+", re.DOTALL).fullmatch
_IS_SELECT = re.compile(
    r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(?:select|with|from)\b", re.IGNORECASE | re.DOTALL
).match
_BOUND = re.compile(r"('?)\{\{ *(since|until) *\}\}\1")


def tidy_query(text: str) -> str:
    """Drops a closing semicolon, with any comment after it."""
    text = text.replace("\r\n", "\n").strip()
    at = text.find(";", _plain_length(text))
    return text[:at].rstrip() if at >= 0 and _IS_ENDING(text, at) else text


def fault_in_query(text: str) -> str | None:
    if ";" in text[_plain_length(text) :]:
        return "Give one SELECT, with no semicolon in it."
    return None if _IS_SELECT(text) else "The query must be a SELECT."


def with_bounds(text: str, since: str, until: str) -> str:
    """The bounds come quoted, so `{{since}}` and `'{{since}}'` mean the same."""
    return _BOUND.sub(lambda found: since if found[2] == "since" else until, text)


def _plain_length(text: str) -> int:
    """Before this, any semicolon is surely inside a string or a comment."""
    start = _PLAIN_START(text)
    return start.end() if start else 0
