"""The wrong index gives the right answer, hundreds of times more slowly."""

import pytest
from django.db import connection

from experiments.models import Assignment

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
