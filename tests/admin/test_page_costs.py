"""No page's queries grow with the number of experiments, arms or updates."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.admin import scenes
from tests.admin.people import signed_in
from tests.factories import make_draft
from tests.metrics.rows import update

QUERIES = {
    "home": 14,
    "results": 16,
    "earlier results": 14,
    "timeline": 12,
    "history": 9,
    "all history": 7,
    "ship": 6,
    "lookup": 14,
}


def count_queries(client, experiment):
    counts = {}
    for name, address in scenes.pages_of(experiment).items():
        client.get(address)  # fills the cache of served experiments
        with CaptureQueriesContext(connection) as queries:
            assert client.get(address).status_code == 200
        counts[name] = len(queries)
    return counts


@pytest.mark.django_db
@pytest.mark.parametrize(("arms", "others"), [(3, 0), (12, 5)])
def test_each_page_makes_a_fixed_number_of_queries(arms, others):
    client, experiment = signed_in(), scenes.rich(arms=arms)
    for number in range(others):
        make_draft(f"other-{number}", tags=[f"tag-{number}"], owner="manager")
        update(experiment, 51 + number)
    assert count_queries(client, experiment) == QUERIES
