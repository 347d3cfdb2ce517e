from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from experiments.access import roles
from experiments.design import lifecycle
from experiments.models import Experiment, Run
from tests.admin import scenes
from tests.admin.people import signed_in, url, words
from tests.factories import make_draft, make_running
from tests.metrics.rows import at, update

pytestmark = pytest.mark.django_db


def listed(client, **query):
    rows = client.get("/admin/", query).context["rows"]
    return [(row["section"], row["experiment"].key) for row in rows]


def test_an_empty_installation_leads_to_the_first_experiment():
    assert "Create your first experiment" in words(signed_in().get("/admin/"))
    assert "Create your" not in words(signed_in(roles.VIEWER, "viewer").get("/admin/"))


def test_a_person_with_no_role_sees_no_experiments():
    experiment = scenes.decided()
    client = signed_in(None)
    assert "Checkout" not in words(client.get("/admin/"))
    for name, address in scenes.pages_of(experiment).items():
        assert name == "home" or client.get(address).status_code == 403


def test_decisions_come_first_then_problems_each_with_its_verdict():
    winner, _ = scenes.decided(), scenes.skewed()
    make_draft("idea")
    make_running("fresh", timezone.now())
    client = signed_in()
    assert listed(client) == [
        ("Needs a decision", "checkout"),
        ("Unhealthy", "skewed"),
        ("Running", "fresh"),
        ("Drafts", "idea"),
    ]
    assert winner.snapshot.verdict_text in words(client.get("/admin/"))
    assert listed(client, show="unhealthy") == [("Unhealthy", "skewed")]


def test_search_and_filters_narrow_the_list_and_only_a_search_reaches_the_archive():
    client = signed_in()
    make_draft("one", hypothesis="Free delivery sells", tags=["growth", "grocery"], owner="manager")
    lifecycle.archive(make_draft("two", hypothesis="Fast delivery sells").pk, "test", at(1))
    one, two = ("Drafts", "one"), ("Archived", "two")
    assert listed(client) == [one]
    assert listed(client, q="SELLS delivery") == [one, two]
    assert listed(client, q="gro") == listed(client, q="sells", tag="growth") == [one]
    assert listed(client, q="sells", owner="manager") == [one]
    assert listed(client, show="archived") == [two]
    assert "clear the filters" in words(client.get("/admin/", {"q": "nothing like it"}))
    assert listed(client, q="\0", show="nonsense", page="x") == [one]


def test_a_problem_that_does_not_block_the_verdict_is_named_too():
    update(make_running(), 50)
    assert "No traffic" in words(signed_in().get("/admin/", {"show": "unhealthy"}))


def test_a_missed_update_shows_although_no_scheduler_is_alive():
    experiment, client = make_running(now=timezone.now() - timedelta(days=2)), signed_in()
    assert "Updates are overdue for 1 experiment" in words(client.get("/admin/"))
    assert "has not run" in words(client.get(url("experiment_results", experiment.pk)))
    assert listed(client) == [("Unhealthy", "checkout")]


def test_a_failed_update_shows_until_a_later_one_succeeds():
    experiment, client = make_running(), signed_in()
    times = {"due_at": at(20), "available_at": at(20)}
    Run.objects.create(
        job="update", subject=experiment.pk, state="failed", error="No disk", **times
    )
    assert "Update failed" in words(client.get("/admin/"))
    assert "No disk" in words(client.get(url("experiment_results", experiment.pk)))
    update(experiment, 21)
    assert "Update failed" not in words(client.get("/admin/"))


def test_the_demo_is_marked_and_removed_without_touching_real_experiments():
    make_draft("real")
    Experiment.objects.filter(pk=make_draft("pretend").pk).update(simulated=True)
    client = signed_in()
    assert "Pretend Simulated" in words(client.get("/admin/"))
    assert "Pretend" in words(client.get(url("remove_demo")))
    assert signed_in(roles.VIEWER, "viewer").post(url("remove_demo")).status_code == 403
    assert Experiment.objects.count() == 2
    assert "Simulated" not in words(client.post(url("remove_demo"), follow=True))
    assert Experiment.objects.get().key == "real"


def test_pages_do_not_load_a_snapshots_packed_sums():
    experiment, client = make_running(), signed_in()
    update(experiment, 1)
    with CaptureQueriesContext(connection) as queries:
        for address in ("/admin/", url("experiment_results", experiment.pk)):
            assert client.get(address).status_code == 200
    assert any('"verdict_text"' in query["sql"] for query in queries)
    assert not any('"cells"' in query["sql"] for query in queries)
