"""What a pull stores, whatever has happened to the table, the source or the pull."""

from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from experiments.errors import Refused
from experiments.events import bulk, erasure, expiry
from experiments.events.ingest import record_observations
from experiments.models import Observation
from experiments.models.fields import to_microseconds
from experiments.models.imports import Import
from experiments.models.sources import ErasedId, Pull, Source
from experiments.serving.links import link
from experiments.transfer.sources import differences, editing, fetching
from experiments.transfer.sources.trial import try_source
from tests.factories import ACTOR, make_metric, make_running
from tests.sources.shops import NOW, ORDERS, WITHOUT_IDS, ago, counts, make_source, pull, stored
from tests.transfer.importing import load, undo

DAY = 24
either_query = pytest.mark.parametrize("query", [ORDERS, WITHOUT_IDS], ids=["ids", "no ids"])
ORDER = st.tuples(st.sampled_from("ab"), st.sampled_from([1, 2, 90]), st.sampled_from([0, 5]))


class Killed(BaseException):
    pass


def send(**item):
    assert record_observations([{"event": "purchase"} | item], to_microseconds(NOW)).accepted


@either_query
@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables=st.lists(st.dictionaries(st.integers(1, 6), ORDER), min_size=2, max_size=3))
def test_any_change_within_the_look_back_comes_out_right(shop, monkeypatch, query, tables):
    monkeypatch.setattr(differences, "PART_ROWS", 3)
    source = Source.objects.first() or make_source(query, live=True)
    for table in tables:
        shop.reset().add((0, "always", 3, 1), *((id, *order) for id, order in table.items()))
        pull(source)
        assert stored() == shop.totals()
    assert counts(pull(source)) == (0, 0, 0)


def test_a_later_pull_asks_only_for_the_look_back(shop, monkeypatch):
    shop.add((1, "old", 20 * DAY, 1), (2, "new", 1, 2), (3, "ancient", 90 * DAY, 3))
    source = make_source(ORDERS + " WHERE placed >= {{since}}", look_back_days=2)
    pull(source)
    asked, write = [], fetching._write_rows
    monkeypatch.setattr(fetching, "_write_rows", lambda *a: (asked.append(a[1]), write(*a)))
    shop.run("UPDATE orders SET total = 9")
    assert pull(source).read_rows == 1
    assert [sql.count(">= '2026-03-09'") for sql in asked] == [2]
    assert stored() == [("new", 9), ("old", 1)]
    editing.read_again(source.pk)
    pull(source)
    assert stored() == [("new", 9), ("old", 9)]


def test_an_outage_longer_than_the_look_back_leaves_no_gap(shop):
    shop.add((0, "first", 1, 1))
    pull(source := make_source())
    shop.add(*((day, f"u{day}", -day * DAY, day) for day in range(1, 40)))
    pull(source, 40 * DAY)
    assert stored() == shop.totals()


def test_it_reaches_back_for_the_history_of_an_experiment_that_comes_later(shop):
    shop.add((1, "now", 1, 1), (2, "history", 87 * DAY, 2), (3, "older", 89 * DAY, 3))
    pull(source := make_source())
    assert stored() == [("now", 1)]
    make_running(now=NOW - timedelta(days=60))
    pull(source)
    assert stored() == [("history", 2), ("now", 1)]


def test_a_row_whose_time_moves_into_the_look_back_counts_once(shop):
    shop.add((1, "ann", 20 * DAY, 1), (2, "bob", 1, 2))
    pull(source := make_source())
    shop.run(f"UPDATE orders SET placed = '{ago(2)}', total = 5 WHERE id = 1")
    pull(source)
    assert stored() == shop.totals()


@either_query
@pytest.mark.parametrize("writes", [3, 6, 9, 14, 20])
def test_a_pull_that_is_cut_short_is_finished_by_the_next(shop, monkeypatch, query, writes):
    monkeypatch.setattr(bulk, "rows_at_once", lambda: 4)
    shop.add(*((n, f"u{n % 5}", n // 2 * 2 * DAY, 3) for n in range(30)))
    source, steps = make_source(query), iter(range(writes))

    def die(pull):
        if next(steps, None) is None:
            raise Killed

    with pytest.raises(Killed):
        pull(source, watch=die)
    before = Observation.objects.count()
    assert counts(pull(source)) == (30 - before, 0, 0)
    assert stored() == shop.totals()


@either_query
def test_of_two_pulls_at_once_the_later_goes_on(shop, monkeypatch, query):
    monkeypatch.setattr(bulk, "rows_at_once", lambda: 2)
    shop.add(*((n, "ann", 1, 3) for n in range(6)))
    source = make_source(query)

    def overtake(first):
        if first.new_rows == 2:
            pull(source)

    assert pull(source, watch=overtake) is None
    assert stored() == shop.totals()
    assert [one.state for one in source.pulls.all()] == ["done", "cut_short"]


@either_query
def test_a_changed_query_replaces_all_that_the_old_one_gave(shop, query):
    shop.add((1, "ann", 30 * DAY, 100), (2, "bob", 1, 200), (3, "test", 2, 1))
    pull(source := make_source(query))
    in_euros = query.replace("total", "total / 100").replace("purchase", "order")
    editing.edit_source(source.pk, {"query": f"{in_euros} WHERE total > 1;"}, ACTOR, NOW)
    pull(source, 30 * DAY)
    assert stored("event", "unit", "value") == [("order", "ann", 1), ("order", "bob", 2)]
    assert source.events == ["order"]


@either_query
def test_a_deleted_sources_rows_stay_until_they_are_undone(shop, query):
    shop.add((1, "ann", 1, 1), (2, "bob", 2, 2))
    pull(source := make_source(query))
    with pytest.raises(Refused, match="Delete that first"):
        undo(source.record)
    editing.delete_source(source, ACTOR, NOW)
    assert stored() == shop.totals()

    shop.run("DELETE FROM orders WHERE id = 2")
    again = make_source(query)
    assert counts(pull(again)) == (0, 0, 1)
    editing.delete_source(again, ACTOR, NOW)
    assert counts(pull(make_source(query, "renamed"))) == (0, 0, 0)
    undo(Import.objects.get(name="Source orders"))
    assert stored() == []


def test_bad_rows_are_left_out_and_told_of(shop):
    shop.add((1, "ann", 1, 1), (2, None, 1, 2), (3, "undefined", 1, 3), (4, "x" * 256, 1, 4))
    shop.add((5, "rich", 1, 1e17), (6, "two", 3, 1), (6, "two", 2, 6), (1, "ann", 1, 1))
    outcome = pull(make_source())
    assert stored() == [("ann", 1), ("two", 6)]
    assert outcome.bad_rows == len(outcome.faults) == 5
    for cause in ("has no id", "placeholder", "1 to 255", "finite number", "rows that differ"):
        assert cause in " ".join(outcome.faults)


def test_a_query_whose_rows_have_all_gone_bad_removes_nothing(shop):
    shop.add(*((n, f"u{n}", 1, 1) for n in range(20)))
    pull(source := make_source())
    shop.run("UPDATE orders SET customer = NULL")
    assert "None of 20 rows" in pull(source).error
    assert len(stored()) == 20


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT customer AS unit, placed AS time FROM orders", "'purchase' AS event"),
        (ORDERS.replace("placed", "1772452800"), "Make it a timestamp"),
        (ORDERS.replace("placed", "'11/03/2026'"), "Make it a timestamp"),
    ],
)
def test_a_query_of_the_wrong_shape_says_what_to_change(shop, query, cause):
    shop.add((1, "ann", 1, 1))
    assert cause in pull(make_source(query)).error


def test_properties_scopes_and_a_metrics_spelling(shop):
    make_metric("Purchase")
    experiment = make_running(metric="Purchase")
    shop.add((1, "checkout", 1, 1), (2, "unknown-test", 1, 2))
    extra = (
        """SELECT '{"b": [1.0], "a": "é"}' AS properties, total AS size, customer AS experiment,"""
    )
    source = make_source(ORDERS.replace("SELECT", extra))
    assert pull(source).faults == ["no experiment has the key “unknown-test”."]
    properties = {"a": "é", "b": [1], "size": "1"}
    assert stored("event", "experiment", "properties") == [("Purchase", experiment.pk, properties)]
    assert counts(pull(source)) == (0, 0, 0)


def test_an_order_that_is_also_sent_counts_once(shop):
    send(id="1", unit="device", value=9, timestamp=ago(1), properties={"page": "cart"})
    link("device", "ann")
    shop.add((1, "ann", 1, 10), (2, "bob", 2, 20))
    assert counts(pull(source := make_source())) == (1, 1, 0)
    assert counts(pull(source)) == (0, 0, 0)
    item = {"id": "2", "unit": "bob", "event": "purchase"}
    assert record_observations([item], to_microseconds(NOW)).duplicates == 1
    assert stored("unit", "value", "properties") == [
        ("bob", 20, None),
        ("device", 10, {"page": "cart"}),
    ]


def test_an_application_that_begins_to_send_later_is_matched_too(shop):
    shop.add((1, "ann", 2, 10))
    pull(source := make_source())
    send(id="2", unit="bob", value=20, timestamp=ago(1))
    shop.add((2, "bob", 1, 20), (3, "cy", 1, 30))
    assert counts(pull(source)) == (1, 0, 0)
    assert stored() == shop.totals()


def test_rows_that_a_file_gave_without_ids_count_once(shop):
    load(f"unit,event,time,value\nann,purchase,{ago(1)},10\n")
    shop.add((1, "ann", 1, 10), (2, "ann", 1, 10))
    source = make_source(WITHOUT_IDS)
    pull(source)
    pull(source)
    assert stored() == shop.totals()


def test_two_sources_with_the_same_ids_do_not_overwrite_each_other(shop):
    shop.add((1, "ann", 1, 10))
    pull(make_source())
    other = pull(make_source(ORDERS.replace("customer", "'bob'"), "other"))
    assert "belongs to a stored observation" in other.faults[0]
    assert counts(pull(make_source(ORDERS.replace("total", "11"), "third"))) == (0, 0, 0)
    assert stored() == [("ann", 10)]


def test_two_tables_that_number_their_orders_alike_both_count(shop):
    shop.add((1, "ann", 1, 10))
    web = make_source(f"{ORDERS} WHERE total = 10")
    store = make_source(f"{ORDERS} WHERE total > 10", "store")
    pull(web)
    shop.add((1, "bob", 2, 20), (2, "cy", 3, 30))
    assert counts(pull(store)) == (2, 0, 0)
    shop.add((2, "dee", 4, 10))
    assert counts(pull(web)) == (1, 0, 0)
    assert counts(pull(web)) == counts(pull(store)) == (0, 0, 0)
    shop.run("UPDATE orders SET total = 25 WHERE customer = 'bob'")
    shop.run("DELETE FROM orders WHERE customer = 'dee'")
    pull(web)
    pull(store)
    assert stored() == shop.totals()


@either_query
def test_two_experiments_may_each_have_a_source_on_one_table(shop, query):
    shop.add((1, "ann", 1, 10))
    keys = [make_running(key).key for key in ("first", "second")]
    sources = [make_source(query, key, experiment=key) for key in keys]
    assert [counts(pull(one)) for one in sources * 2] == [(1, 0, 0)] * 2 + [(0, 0, 0)] * 2
    assert stored("experiment__key", "value") == [("first", 10), ("second", 10)]


def test_one_experiments_source_takes_no_row_from_the_others(shop):
    make_running()
    send(id="1", unit="ann", value=10, timestamp=ago(1))
    shop.add((1, "ann", 1, 10), (2, "bob", 1, 20))
    sources = [make_source(experiment="checkout"), make_source(key="everyone")]
    for source in sources:
        pull(source)
    assert [counts(pull(one)) for one in sources] == [(0, 0, 0)] * 2
    assert stored("unit", "experiment") == [("ann", None), ("bob", None)]


@either_query
def test_an_erased_unit_is_never_pulled_again(shop, settings, query):
    shop.add((1, "ann@example.com", 1, 1), (2, "bob", 1, 2), (3, "cy", 30 * DAY, 3))
    source = make_source(query)

    def erase_meanwhile(pull):
        if pull.read_rows == 3 and ErasedId.objects.count() == 1:
            erasure.erase("cy", ACTOR, NOW)

    erasure.erase("ann@example.com", ACTOR, NOW)
    settings.SECRET_KEY = "another key"
    pull(source, watch=erase_meanwhile)
    editing.read_again(source.pk)
    pull(source)
    assert stored() == [("bob", 2)]
    assert "ann" not in str(try_source(source, NOW)) + str(list(ErasedId.objects.values()))


def test_expired_rows_are_not_pulled_again(shop, settings):
    settings.MANYARM_RETENTION_DAYS = 30
    shop.add((1, "old", 25 * DAY, 1), (2, "new", 1, 2))
    pull(source := make_source(look_back_days=90))
    expiry.expire(30, NOW + timedelta(days=10))
    assert counts(pull(source, 10 * DAY)) == (0, 0, 0)
    assert stored() == [("new", 2)]


def test_only_the_last_pulls_are_kept(shop, monkeypatch):
    monkeypatch.setattr("experiments.transfer.sources.progress.KEPT_PULLS", 2)
    source = make_source()
    last = [pull(source) for _ in range(3)][:0:-1]
    assert list(Pull.objects.all()) == last
