"""Searches and look-ups find what people type."""

import pytest

from tests.admin.people import url, words
from tests.factories import make_draft, make_running
from tests.metrics.rows import enrol, observe


@pytest.mark.parametrize(
    ("query", "match"),
    [
        ("österreich", "Österreich"),
        ("O\u0308STERREICH", "Österreich"),
        ('"free shipping"', "Free\nshipping"),
        ("“free shipping”", "Free\nshipping"),
        ('"shipping', "shipping"),
        ("doesn't", "doesn\u2019t"),
        ("(50%+)", "(50%+)"),
        ("<B>", "&lt;b&gt;"),
    ],
)
def test_home_finds_the_text_and_shows_where(viewer, query, match):
    text = "Free\nshipping doesn\u2019t pay in Österreich (50%+) <b>."
    make_draft("wanted", learnings=f"{'Long ago. ' * 30}{text}")
    make_draft("other", hypothesis="Returns are free")
    page = viewer.get("/admin/", {"q": query})
    assert [row["experiment"].key for row in page.context["rows"]] == ["wanted"]
    assert f"<mark>{match}</mark>" in page.text
    assert "Learned: …" in words(page)


def test_other_lists_search_alike(manager):
    make_draft(tags=["Élan", "plain"])
    rows = manager.get(url("experiments_tag_changelist"), {"q": "éLAN"}).context["rows"]
    assert [tag.name for tag in rows] == ["Élan"]


def test_spaces_around_an_id_count_only_if_it_was_sent_with_them(manager):
    experiment = make_running()
    enrol(experiment, ["ann", "bob"], 1)
    enrol(experiment, ["bob "], 0)
    for typed, arm in [(" ann ", "green"), ("bob ", "control")]:
        assert f"Enrolled in {arm}" in words(manager.get(url("unit_lookup"), {"unit": typed}))


def test_every_observation_of_a_unit_can_be_reached(manager):
    observe(["ann"] * 21)
    pages = [words(manager.get(url("unit_lookup"), {"unit": "ann", "page": n})) for n in (1, 2)]
    assert [page.count("purchase") for page in pages] == [20, 1]
    assert "1 to 20 of 21" in pages[0]
