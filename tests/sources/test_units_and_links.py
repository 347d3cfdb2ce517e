"""Sources of another tool's assignments, and of links between ids."""

import pytest

from experiments.design import lifecycle
from experiments.events import erasure
from experiments.models import Assignment
from experiments.serving.links import linked_ids
from experiments.serving.unlinking import unlink
from experiments.transfer.sources import editing, jobs
from experiments.transfer.sources.trial import try_source
from tests.factories import ACTOR, make_draft
from tests.sources.shops import NOW, ago, counts, make_source, pull
from tests.transfer.importing import fresh, undo

DAY = 24
EXPOSURES = """
    SELECT customer AS unit, CASE total WHEN 0 THEN 'Control' WHEN 1 THEN 'green' ELSE 'blue' END
    AS arm, placed AS time, 'web' AS device FROM orders"""
PAIRS = "SELECT 'device-' || id AS anonymous, customer AS unit FROM orders"


def arms():
    return dict(Assignment.objects.values_list("unit", "arm"))


@pytest.fixture
def exposures(shop):
    make_draft()
    return make_source(EXPOSURES, kind="assignments", experiment="checkout")


def test_first_exposures_follow_the_table(shop, exposures):
    shop.add((1, "ann", 100 * DAY, 0), (2, "ann", 5, 0), (3, "bob", 30, 1), (4, "cy", 2, 1))
    shop.add((5, "dee", 2, 0), (6, "eve", 1, 2))
    assert try_source(exposures, NOW).faults[0].startswith("there is no arm “blue”")
    assert counts(pull(exposures)) == (4, 0, 0)
    experiment = fresh(exposures.experiment)
    assert (experiment.status, f"{experiment.started_at:%F %T}") == ("closed", ago(100 * DAY))
    assert Assignment.objects.first().attributes == {"device": "web"}
    assert counts(pull(exposures)) == (0, 0, 0)
    assert fresh(experiment).revision == experiment.revision

    shop.add((7, "bob", 60, 1), (8, "fay", 0, 0))
    shop.run("UPDATE orders SET total = 0 WHERE customer = 'cy'")
    shop.run("DELETE FROM orders WHERE customer = 'dee'")
    assert counts(pull(exposures, 1)) == (1, 2, 1)
    assert arms() == {"ann": 0, "bob": 1, "cy": 0, "fay": 0}
    assert f"{Assignment.objects.get(unit='bob').exposed_at:%F %T}" == ago(60)


def test_a_unit_in_two_arms_stays_in_its_first_and_an_erased_one_stays_out(shop, exposures):
    shop.add((1, "ann", 20 * DAY, 0), (2, "bob", 1, 1))
    pull(exposures)
    erasure.erase("bob", ACTOR, NOW)
    shop.add((3, "ann", 2, 1), (4, "bob", 0.5, 0))
    [fault] = pull(exposures).faults
    assert "“ann” is in two arms" in fault
    assert arms() == {"ann": 0}


def test_undoing_a_deleted_source_gives_the_draft_back(shop, exposures):
    shop.add((1, "ann", 20, 0))
    pull(exposures)
    editing.delete_source(exposures, ACTOR, NOW)
    undo(exposures.record)
    assert (arms(), fresh(exposures.experiment).status) == ({}, "draft")


def test_a_concluded_experiment_is_pulled_no_more(shop, exposures):
    shop.add((1, "ann", 20, 0))
    pull(exposures)
    lifecycle.roll_back(exposures.experiment_id, ACTOR, NOW)
    assert not jobs.active_sources().exists()


@pytest.mark.parametrize("query", [PAIRS, PAIRS.replace(" FROM", ", placed AS time FROM")])
def test_links_follow_the_table(shop, query):
    shop.add((1, "ann", 200 * DAY, 0), (2, "ann", 1, 0), (2, "ann", 2, 0), (3, "bob", 1, 0))
    shop.add((4, "cy", 1, 0), (5, "dee", 1, 0))
    source = make_source(query, kind="links")
    assert try_source(source, NOW).read_rows == 6
    assert counts(pull(source)) == (5, 0, 0)
    assert linked_ids("ann") == {"ann", "device-1", "device-2"}

    shop.run("UPDATE orders SET customer = 'bob' WHERE id = 2")
    shop.run("DELETE FROM orders WHERE id = 3")
    unlink("device-4", "cy")
    erasure.erase("device-5", ACTOR, NOW)
    assert counts(pull(source)) == (1, 0, 2)
    persons = [linked_ids(unit) - {unit} for unit in ("ann", "bob", "cy", "dee")]
    assert persons == [{"device-1"}, {"device-2"}, set(), set()]


def test_a_source_that_moves_a_whole_account_moves_its_arm(shop):
    make_draft(randomise_by="device")
    source = make_source(EXPOSURES, kind="assignments", experiment="checkout")
    shop.add((1, "ann", 30, 0), (2, "bob", 5, 0))
    pull(source)

    shop.run("UPDATE orders SET total = 1")
    pull(source)

    assert list(Assignment.objects.values_list("arm", "account__arm")) == [(1, 1), (1, 1)]
