"""What a search finds, alike on SQLite and PostgreSQL, and the text that it matched."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Q
from django.utils.text import smart_split

# Phones and word processors curl quotation marks as they are typed.
STRAIGHT_QUOTES = str.maketrans("“”„«»‘’", '"""""\'\'')
APOSTROPHE = "(?:'|’)"
CONTEXT = 60


class Excerpt(NamedTuple):
    before: str
    match: str
    after: str


def search_terms(text: str) -> list[str]:
    """Words, and phrases in quotes. A row must hold them all."""
    terms = smart_split(unicodedata.normalize("NFC", text).translate(STRAIGHT_QUOTES))
    return [bare for term in terms if (bare := term.strip("\"' "))]


def holding(term: str, fields: Sequence[str]) -> Q:
    is_plain = term.isascii() and term.isalnum()
    lookup, value = ("icontains", term) if is_plain else ("iregex", _pattern(term))
    return Q(*((f"{field}__{lookup}", value) for field in fields), _connector=Q.OR)


def excerpt(text: str, terms: Sequence[str]) -> Excerpt | None:
    """The first place where the text holds any of the terms."""
    found = re.search("|".join(map(_pattern, terms)), text, re.IGNORECASE) if terms else None
    if found is None:
        return None
    before, after = text[: found.start()], text[found.end() :]
    if len(before) > CONTEXT:
        before = f"…{before[-CONTEXT:].split(' ', 1)[-1]}"
    if len(after) > CONTEXT:
        after = f"{after[:CONTEXT].rsplit(' ', 1)[0]}…"
    return Excerpt(before, found[0], after)


def _pattern(term: str) -> str:
    """A phrase may run over the end of a line."""
    return r"\s+".join("".join(map(_spellings, word)) for word in term.split())


def _spellings(letter: str) -> str:
    """SQLite's LIKE, and PostgreSQL in the C locale, know the two cases of ASCII alone."""
    if letter.isascii():
        return APOSTROPHE if letter == "'" else re.escape(letter)
    return f"(?:{'|'.join(sorted({letter, letter.lower(), letter.upper()}))})"
