import csv
import io
import random

import pytest
from django.db import connection

from experiments.errors import Refused
from experiments.events import erasure
from experiments.metrics import tallies
from experiments.metrics.tallies import queries
from experiments.models import Activity, LinkedId
from experiments.serving.links import link, linked_ids
from experiments.serving.unlinking import unlink
from experiments.transfer.exports import export
from tests.admin.people import url, words
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, figures, named, observe, update

pytestmark = pytest.mark.django_db

UNDO = "/api/v1/links/undo"


def exported(experiment, kind, hours=100):
    text = b"".join(export(experiment, kind, at(hours)).chunks).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_undoing_a_link_parts_two_people_and_frees_the_anonymous_id(api_as):
    server, experiment = api_as("server"), make_running()
    enrol(experiment, [*named("idle", 10), "kiosk"], 0)
    enrol(experiment, named("still", 10), 1)
    observe(enrol(experiment, ["ann"], 1, hours=1.5))
    link("kiosk", "ann")
    link("phone", "ann")
    assert figures(update(experiment, 48)) == [(11, 1), (10, 0)]
    wrong = {"anonymous": "kiosk", "unit": "ann"}
    assert [server.post(UNDO, wrong).json()["undone"] for _ in range(2)] == [1, 0]
    snapshot = update(experiment, 49)
    assert (figures(snapshot), snapshot.results.health) == ([(11, 0), (11, 1)], ())
    assert exported(experiment, "links") == [{"anonymous": "phone", "unit": "ann"}]
    assert Activity.objects.get(kind="unlinked").text == "Undid 1 link between ids."
    assert link("kiosk", "bob")


def test_only_a_link_that_was_made_is_undone_in_either_order(api):
    link("phone", "ann")
    link("laptop", "ann")
    assert unlink("phone", "laptop") == unlink("ann", "ann") == unlink("phone", "nobody") == 0
    for body in ({"unit": "ann"}, {"unit": "ann", "anonymous": "phone", "all": True}):
        assert "either anonymous or" in api.post(UNDO, body).json()["error"]
    assert unlink("ann", "phone") == 1
    assert linked_ids("ann") == {"ann", "laptop"}


def test_all_the_links_of_a_shared_id_are_undone_at_once(api):
    for visitor in named("visitor", 5):
        link(visitor, "undefined")  # as 0.1.0 allowed
    assert api.post(UNDO, {"unit": "undefined", "all": True}).json() == {"undone": 5}
    assert not LinkedId.objects.exists()


def test_a_manager_undoes_a_link_from_the_lookup(manager, viewer):
    make_running()
    link("<phone>", "ann")
    link("laptop", "ann")
    address = url("undo_link", LinkedId.objects.get(unit="<phone>").pk)
    assert address in manager.get(url("unit_lookup"), {"unit": "ann"}).text
    assert viewer.get(url("unit_lookup"), {"unit": "ann"}).status_code == 403
    assert "from “&lt;phone&gt;” to “ann”" in manager.get(address).text
    assert "These 2 ids are one person" in words(manager.post(address, follow=True))
    manager.post(url("undo_link", LinkedId.objects.get(unit="ann").pk) + "?all")
    assert not LinkedId.objects.exists()


def person_of(unit, made):
    ids = {unit}
    while more := {one for pair in made if ids & set(pair) for one in pair} - ids:
        ids |= more
    return ids


def recount(enrolled, orders, made):
    """Each person's first enrolled id, and their revenue."""
    counted = {}
    for unit in enrolled:
        ids = person_of(unit, made)
        if not ids & counted.keys():
            counted[unit] = sum(value for buyer, value in orders if buyer in ids)
    return counted


@pytest.mark.parametrize("seed", range(3))
def test_tallies_and_exports_equal_a_recount_as_links_come_and_go(seed):
    rng, ids = random.Random(seed), named("id", 12)
    metric = make_metric(kind="sum", cap_outliers=False)
    experiment = make_running()
    # Enough closed units that carrying the tally forward is always the cheaper way.
    enrol(experiment, named("idle", 40), 0)
    enrolled, orders, made, readings = [], [], [], []

    def listed(marks):
        with connection.cursor() as cursor:
            cursor.execute(*queries.unit_outcomes(definition, marks))
            return {row[0]: row[5] for row in cursor.fetchall() if row[0] in ids}

    for step in range(70):
        unit, other, draw = rng.choice(ids), rng.choice(ids), rng.random()
        if draw < 0.15 and unit not in enrolled:
            enrolled += enrol(experiment, [unit], 1)
        elif draw < 0.35:
            orders.append((unit, rng.randint(1, 99)))
            observe([unit], values=orders[-1][1])
        elif draw < 0.85:
            try:
                made += [(unit, other)] if link(unit, other) else []
            except Refused:
                assert unit in dict(made)
        elif draw < 0.97 and made:
            pair = made.pop(rng.randrange(len(made)))
            assert unlink(*pair) == 1
            readings = [(*rest, [p for p in then if p != pair]) for *rest, then in readings]
        elif draw >= 0.97:
            gone = person_of(unit, made)
            erasure.erase(unit, ACTOR, at(48))
            assert not LinkedId.objects.filter(person__in=gone).exists()
            enrolled, readings = [one for one in enrolled if one not in gone], []
            orders = [order for order in orders if order[0] not in gone]
            made = [pair for pair in made if pair[0] not in gone]
        if step % 2:
            experiment.refresh_from_db()
            definition = tallies.specify_tally(experiment, metric, [], [])
            marks, expected = tallies.read_marks(at(48 + step)), recount(enrolled, orders, made)
            revenue, *_, units = tallies.tally(definition, marks).about(0.0).sum(axis=1)
            assert (units - 40, revenue) == (len(expected), pytest.approx(sum(expected.values())))
            readings.append((marks, enrolled.copy(), orders.copy(), made.copy()))
    for marks, *then in readings:
        assert listed(marks) == recount(*then)
    inside = {pair for pair in made if person_of(pair[0], made) & set(enrolled)}
    assert {tuple(row.values()) for row in exported(experiment, "links")} == inside
    assert all(linked_ids(unit) == person_of(unit, made) for unit in ids)
