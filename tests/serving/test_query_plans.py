"""The wrong index gives the right answer, hundreds of times more slowly."""

from itertools import pairwise

import pytest
from django.db import connection

from experiments.metrics import tallies
from experiments.metrics.tallies import queries
from experiments.models import Assignment
from experiments.serving import assignment_store
from tests.factories import make_running

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _as_if_the_table_were_large(db):
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET LOCAL enable_seqscan = off")


def test_recent_exposures_are_found_by_time():
    recent = Assignment.objects.filter(experiment=1, exposed_us__gt=5).order_by("exposed_us")
    assert "assignment_by_time" in recent.explain()


def test_a_unit_is_never_looked_for_by_time():
    plan = Assignment.objects.filter(experiment=1, unit="ann", round=0).explain()
    assert "index" in plan.lower()
    assert "assignment_by_time" not in plan


@pytest.mark.postgres
def test_serving_probes_by_unit_when_the_statistics_say_that_the_table_is_empty():
    """As they do once the demo is removed."""
    rows = (Assignment(experiment_id=1, unit=n, arm=0, period=1, exposed_us=n) for n in range(5000))
    Assignment.objects.bulk_create(rows)
    Assignment.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE experiments_assignment, experiments_linkedid")
        cursor.execute(f"EXPLAIN {assignment_store._READ.postgresql}", ["[]"])
        plan = [line for (line,) in cursor.fetchall()]
    for table, keys in [("assignment", ("unit",)), ("linkedid", ("unit", "person"))]:
        probes = [after for line, after in pairwise(plan) if f"on experiments_{table}" in line]
        assert len(probes) >= 2
        for line in probes:
            assert "Index Cond" in line, "\n".join(plan)
            assert any(f"({key} = " in line for key in keys), "\n".join(plan)


@pytest.mark.postgres
def test_a_tally_probes_for_a_persons_earlier_enrolment_whatever_the_statistics_say():
    experiment = make_running()
    definition = tallies.specify_tally(experiment, experiment.metric, [], [])
    sql, parameters = queries.outcomes(definition, tallies.Marks(9, 9, 9, 9))
    with connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN {sql}", parameters)
        plan = "\n".join(line for (line,) in cursor.fetchall())
    assert "Anti Join" not in plan
    assert plan.count("hashed SubPlan") == 2
    assert "Index Cond: (person = $" in plan or "Index Cond: (person = (InitPlan" in plan, plan
