"""What 0.1.0 kept only in its log is in columns and rows after the upgrade."""

import json

import pytest

from tests.servers import ROOT
from tests.upgrade import stored
from tests.upgrade.installation import moment


@pytest.mark.parametrize(
    "database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)]
)
def test_state_is_filled_from_the_releases_log(database):
    folder = stored.DATA / "0.1.0" / database
    with stored.empty_place(ROOT, database) as place:
        place.lay_out(folder)
        state = place.run("read state", folder)
    three_days = [moment(6, 8).isoformat(), moment(9, 8).isoformat()]
    links = json.loads((folder / "known.json").read_text())["links"]
    assert state == {
        "linked ids": sorted({unit for link in links for unit in link.values()}),
        "conflicts of links": 0,
        "pauses": [
            ["checkout", *three_days],
            ["late-arm", *three_days],
            ["paused", moment(5, 8).isoformat(), None],
        ],
        "erasures": {"checkout": 1, "sibling": 1},
        "expired": [["expired", moment(-1, 12).isoformat()]],
        "password requests": [["vic", moment(12, 10, 59).isoformat()]],
        "unfinished": [],
        "an import says why it cannot be undone": [True],
        "demo added": [moment(-60).isoformat()],
        "arms that an update retired": ["red", "red"],
        "arms that an update shipped": ["green", "green"],
    }


@pytest.mark.parametrize(
    "database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)]
)
def test_an_order_that_the_release_stored_is_corrected_but_not_by_a_client_key(database):
    folder = stored.DATA / "0.1.0" / database
    with stored.empty_place(ROOT, database) as place:
        place.lay_out(folder)
        assert place.run("correct", folder) == {
            "accepted": {"purchase by client": 0, "purchase by admin": 1, "refund by admin": 1},
            "stored": [["purchase", 1, True], ["refund", 1, False]],
        }


def test_folding_and_thinning_leave_what_the_release_stored():
    folder = stored.DATA / "0.1.0" / "sqlite"
    with stored.empty_place(ROOT, "sqlite") as place:
        place.lay_out(folder)
        outcome = place.run("go on by the minute", folder)
    assert outcome == {"lost or changed": 0, "thinned": True, "folded": True}
