import threading

import pytest
from django.db import connection
from django.utils import timezone

from experiments.events.erasure import erase
from experiments.events.expiry import expire
from experiments.events.removal import remove_observations, undo_observations
from experiments.events.store import Correction, Row, store_observations
from experiments.metrics.tallies import refresh
from experiments.models import Observation
from tests.events.sending import order, send
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, enrol, figures, link, named, update, us

pytestmark = pytest.mark.django_db


@pytest.fixture
def shop():
    make_metric(kind="sum")
    experiment = make_running()
    enrol(experiment, ["ann", *named("idle", 9)], 0)
    enrol(experiment, ["bob"], 1)
    return experiment


def values():
    return sorted(Observation.objects.values_list("value", flat=True))


def test_a_refund_may_share_the_id_of_its_order(api):
    both = [order(9, id=n, event=event) for n in range(30) for event in ("purchase", "refund")]
    assert send(api, *both[::2])["accepted"] == 30
    assert send(api, *both, *both) == {"accepted": 30, "duplicates": 90, "rejected": []}
    assert Observation.objects.filter(event="refund").count() == 30


def test_a_correction_counts_in_place_of_the_first_form_with_no_recount(api, shop, monkeypatch):
    send(api, order(100))
    assert figures(update(shop, 48)) == [(10, 100), (1, 0)]
    monkeypatch.delattr(refresh, "tally_afresh")
    assert send(api, order(60))["duplicates"] == 1
    assert send(api, order(60, replace=True))["accepted"] == 1
    assert figures(update(shop, 49)) == [(10, 60), (1, 0)]
    send(api, order(60, unit="bob", replace=True))
    assert figures(update(shop, 50)) == [(10, 0), (1, 60)]
    assert remove_observations(Observation.objects.all()) == 1
    assert figures(update(shop, 51)) == [(10, 0), (1, 0)]
    send(api, order(5))
    assert figures(update(shop, 52)) == [(10, 5), (1, 0)]


def test_a_correction_with_no_timestamp_keeps_the_time(api):
    send(api, order(100), order(60, None, replace=True))
    assert [(one.value, one.occurred_at) for one in Observation.objects.all()] == [(60, at(2))]


def test_corrections_in_any_order_leave_the_last(api):
    assert send(api, order(60, replace=True), order(100))["accepted"] == 1
    assert send(api, order(60, replace=True)) == {"accepted": 0, "duplicates": 1, "rejected": []}
    assert send(api, *(order(value, replace=True) for value in (50, 60, 40)))["accepted"] == 3
    assert values() == [40]


def test_a_correction_needs_an_id(api):
    (rejection,) = send(api, order(60, id=None, replace=True))["rejected"]
    assert "needs the id" in rejection["error"]


def test_a_client_key_corrects_only_what_one_sent_for_the_same_person(api_as):
    page, server = api_as("client"), api_as("server")
    send(server, order(100))
    send(page, order(200, id=2))
    receipt = send(
        page, order(0, replace=True), "bad", order(0, id=2, unit="eve", replace=True), order(1)
    )
    assert [one["index"] for one in receipt["rejected"]] == [0, 1, 2]
    assert "server key" in receipt["rejected"][0]["error"]
    assert (receipt["accepted"], receipt["duplicates"], values()) == (0, 1, [100, 200])
    link("ann", "user-7")
    send(page, order(150, id=2, unit="user-7", replace=True))
    assert values() == [100, 150]
    send(server, order(140, id=2, replace=True))
    send(page, order(0, id=2, replace=True))
    assert values() == [100, 140]


def test_a_track_call_corrects_and_names_its_experiment_in_its_context(api, shop):
    def track(value, hours, context):
        message = {"userId": "ann", "event": "purchase", "messageId": "1", "context": context}
        message |= {"timestamp": at(hours).isoformat(), "properties": {"revenue": value}}
        return api.post("/v1/batch", {"batch": [message]}).json()["accepted"]

    assert track(100, 2, "anything")
    assert not track(60, 99, {"library": {"name": "analytics-python"}})
    assert track(60, 99, {"manyarm": {"replace": True, "experiment": "checkout"}})
    stored = Observation.objects.get()
    assert (stored.value, stored.occurred_at, stored.experiment) == (60, at(2), shop)


@pytest.mark.parametrize(
    ("undone", "left"),
    [([3], [[2]]), ([2, 3], [[3], [1]]), ([3, 2, 1], [[2], [1], []]), ([1, 2, 3], [[3], [3], []])],
)
def test_undoing_imports_in_any_order_leaves_the_latest_of_the_others(undone, left):
    for number in (1, 2, 3):
        row = Row("1", "ann", "purchase", number, us(2), None, imported_by_id=number)
        row.correction = Correction()
        store_observations([row])
    for number, expected in zip(undone, left, strict=True):
        undo_observations(number)
        assert undo_observations(number) == 0
        assert values() == expected


@pytest.mark.parametrize("delete", [lambda now: erase("ann", "", now), lambda now: expire(1, now)])
def test_erasure_and_expiry_take_the_earlier_forms_too(api, delete):
    send(api, order(100), order(60, replace=True))
    delete(timezone.now())
    assert not Observation.with_removed.exists()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_corrections_that_race_leave_one_form():
    if connection.vendor != "postgresql":
        pytest.skip("needs DATABASE_URL to name PostgreSQL")

    def correct(sender):
        for value in range(sender, 60, 3):
            rows = [Row(key, "ann", "purchase", value, 1, None) for key in "abcd"[sender:]]
            for row in rows:
                row.correction = Correction()
            store_observations(rows)
        connection.close()

    threads = [threading.Thread(target=correct, args=[sender]) for sender in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(Observation.objects.values_list("key", flat=True)) == list("abcd")
    assert Observation.with_removed.count() == 20 * (4 + 3 + 2)
