"""Every list is searched in the same way."""

import pytest

from experiments.admin.lists import search
from experiments.models import Tag


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", {"big sale", "sale big", "bob's"}),
        ("SALE  big", {"big sale", "sale big"}),
        ('"big sale"', {"big sale"}),
        ("bob's\0", {"bob's"}),
        ("sale bob", set()),
        ("%", set()),
    ],
)
def test_a_search_finds_the_rows_with_every_word_or_quoted_phrase(db, rf, query, names):
    Tag.objects.bulk_create(Tag(name=name) for name in ("big sale", "sale big", "bob's"))
    found = search(rf.get("/", {"q": query}), Tag.objects.all(), ["name"])
    assert {tag.name for tag in found} == names
