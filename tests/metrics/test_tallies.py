from collections import defaultdict

import numpy as np
import pytest
from django.db import connection, connections, transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from experiments.metrics import tallies
from experiments.metrics.tallies import marks as marks_module
from experiments.metrics.tallies import queries, refresh
from experiments.models import Assignment, Observation, Tally
from experiments.serving.links import linked_ids
from experiments.stats.aggregates.moments import ARM, COUNT, PERIOD, SEGMENT, WINDOW, X, Y
from experiments.stats.aggregates.segments import Split
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, enrol, figures, link, named, observe, update, us

pytestmark = pytest.mark.django_db

HOUR = 3_600_000_000
units = st.sampled_from("abcdefgh")
hours = st.integers(-3, 20)
steps = st.one_of(
    st.tuples(st.just("enrol"), units, hours, st.integers(0, 1), st.sampled_from(["web", "app"])),
    st.tuples(st.just("observe"), units, hours, st.sampled_from([None, -3, 1, 2.5, 8, 1e9])),
    st.tuples(st.just("observe"), units, hours, st.just(1)),
    st.tuples(st.just("link"), units, units),
    st.tuples(st.just("update"), st.integers(0, 6)),
)


def by_cell(moments):
    cells = defaultdict(lambda: np.zeros(6))
    keys = moments.keys[[SEGMENT, PERIOD, ARM, WINDOW]].T.tolist()
    for key, sums in zip(keys, moments.about(0.0).T, strict=True):
        cells[tuple(key)] += sums
    return {key: pytest.approx(sums.tolist()) for key, sums in cells.items()}


def unit_by_unit(now):
    """The same sums with no SQL: a window from 1 to 5 hours, and tester "h" left out."""
    cells = defaultdict(lambda: np.zeros(6))
    assignments = list(Assignment.objects.order_by("exposed_us", "id"))
    observations = list(Observation.objects.all())
    seen = set()
    for row in assignments:
        ids = linked_ids(row.unit)
        counted, seen = row.unit in seen, seen | ids
        if counted or row.unit == "h" or row.exposed_us > now:
            continue
        own = [
            ((one.occurred_us - row.exposed_us) / HOUR, one.value or 0, one.unit)
            for one in observations
            if one.unit in ids and one.occurred_us <= now
        ]
        y = sum(value for age, value, _ in own if 1 <= age < 5)
        history = sum(value for age, value, unit in own if age < 0 and unit == row.unit)
        closed = int(row.exposed_us + 5 * HOUR <= now)
        for segment, x in ((0, history), (1 if row.attributes["via"] == "web" else 2, 0)):
            cells[segment, 0, row.arm, closed] += [y, x, y * y, x * x, x * y, 1]
    return {key: sums.tolist() for key, sums in cells.items()}


def test_a_kept_tally_equals_a_fresh_one_and_a_count_unit_by_unit():
    metric = make_metric(kind="sum", delay_hours=1, window_hours=4)
    experiment = make_running(testers=[{"unit": "h", "arm": "green"}])
    definition = tallies.specify_tally(experiment, metric, [], ["h"], (Split("via", ("web",)),))
    # Enough closed units that carrying the tally forward is always the cheaper way.
    enrol(experiment, named("idle", 20), 0, -10, attributes={"via": "web"})

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(steps, min_size=25, max_size=50))
    def check(story):
        now = 0
        with transaction.atomic():
            for action, *values in [*story, ("update", 3)]:
                if action == "enrol" and not Assignment.objects.filter(unit=values[0]).exists():
                    unit, hour, arm, via = values
                    enrol(experiment, [unit], arm, hour, attributes={"via": via})
                elif action == "observe":
                    observe([values[0]], values[1], values=values[2])
                elif action == "link":
                    link(*values)
                elif action == "update":
                    now += values[0]
                    marks = tallies.read_marks(at(now))
                    expected = unit_by_unit(us(now))
                    assert by_cell(tallies.tally(definition, marks)) == expected
                    assert by_cell(refresh.tally_afresh(definition, marks)) == expected
            transaction.set_rollback(True)

    check()


def test_the_next_update_does_not_read_history_again(monkeypatch):
    experiment = make_running()
    old = enrol(experiment, named("old", 30), 0)
    # An empty table's mark is 0, so the ids that earlier tests used up would count as new rows.
    observe(["outsider"])
    update(experiment, 48)
    enrol(experiment, ["new"], 1, 50)
    observe([old[0]], 3)
    monkeypatch.delattr(refresh, "tally_afresh")
    assert figures(update(experiment, 72)) == [(30, 1), (1, 0)]


def test_units_are_listed_one_by_one_as_an_update_counted_them():
    experiment = make_running()
    observe(enrol(experiment, ["a", "b"], 1)[:1])
    marks = tallies.Marks(**update(experiment, 48).marks)
    observe(["b"])
    definition = tallies.specify_tally(experiment, experiment.metric, [], [])
    with connection.cursor() as cursor:
        cursor.execute(*queries.unit_outcomes(definition, marks))
        assert sorted(cursor) == [("a", us(1), 1, 1, 1, 1, 0), ("b", us(1), 1, 1, 1, 0, 0)]


def test_a_changed_definition_is_tallied_afresh():
    experiment = make_running()
    observe(enrol(experiment, named("a", 30), 0)[:2])
    assert figures(update(experiment, 48))[0] == (30, 2)
    experiment.testers.create(unit="a-0", arm=experiment.arms.last())
    assert figures(update(experiment, 49))[0] == (29, 1)


PROPERTIES = [
    {"v": "pro"},
    {"v": 'Zoë\'s "%s"'},
    {"v": True},
    {"v": 1},
    {"v": 25.5},
    {"v": "30"},
    {"v": "30 eggs"},
    {"v": None},
    {"v": [1]},
    None,
]


@pytest.mark.parametrize("name", ["v", "größe.\"%s'[0]"])
@pytest.mark.parametrize(
    ("operator", "value", "passing"),
    [
        ("equals", "pro", {0}),
        ("equals", 'Zoë\'s "%s"', {1}),
        ("equals", True, {2}),
        ("equals", 1, {3, 8}),
        ("equals", "1", {3, 8}),
        ("not_equals", "pro", set(range(1, 10))),
        ("in", ["pro", 30, False], {0, 5}),
        ("greater_than", 25.5, {5}),
        ("at_least", 25.5, {4, 5}),
        ("less_than", 25.5, {3, 8}),
        ("at_most", 1e300, {3, 4, 5, 8}),
    ],
)
def test_filters_read_properties_alike_on_both_databases(name, operator, value, passing):
    filters = [{"property": name, "operator": operator, "value": value}]
    metric = make_metric(kind="sum", filters=filters)
    experiment = make_running()
    enrol(experiment, ["a"], 0)
    for index, properties in enumerate(PROPERTIES):
        observe(["a"], values=2**index, properties=properties and {name: properties["v"]})
    moments = tallies.tally(
        tallies.specify_tally(experiment, metric, [], []), tallies.read_marks(at(3))
    )
    assert moments.about(0.0)[[Y, X, COUNT], 0].tolist() == [sum(2**n for n in passing), 0, 1]


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_row_that_commits_after_a_higher_id_is_not_lost(monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("needs DATABASE_URL to name PostgreSQL")
    experiment = make_running()
    enrol(experiment, named("a", 30), 0)
    slow = connections.create_connection("default")
    slow.set_autocommit(False)
    insert = "INSERT INTO experiments_observation (unit, event, occurred_us) VALUES (%s, %s, %s)"
    try:
        slow.cursor().execute(insert, ["a-0", "purchase", us(2)])
        observe(["a-1"])
        monkeypatch.setattr(marks_module, "WRITERS_WAIT_SECONDS", 0.01)
        assert figures(update(experiment, 48))[0] == (30, 1)
        assert not Tally.objects.exists()

        monkeypatch.undo()
        monkeypatch.setattr(marks_module.time, "sleep", lambda seconds: slow.commit())
        assert figures(update(experiment, 49))[0] == (30, 2)
        assert Tally.objects.exists()
    finally:
        slow.close()
