import io

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from experiments.access import roles
from experiments.design import editing, lifecycle
from experiments.events import erasure
from experiments.models import Conflict, Observation
from experiments.models.imports import Import
from experiments.results.latest import current_results
from experiments.serving import links
from experiments.serving.assignments import explain
from experiments.wording import quoted
from tests.factories import ACTOR, make_running
from tests.metrics.rows import at, enrol, figures, fill, named, observe, update

ADA, DEVICE = 'zoë"@example.com', "device-of-hers"


def tables_holding(text):
    def holds(value):
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if isinstance(value, list | tuple):
            return any(map(holds, value))
        return isinstance(value, str) and text in value

    return {m.__name__ for m in apps.get_models() if holds(list(m._base_manager.values_list()))}


@pytest.fixture
def experiment(db):
    experiment = make_running()
    fill(experiment, [10, 20])
    enrol(experiment, [DEVICE], 1)
    enrol(experiment, [ADA], 0, hours=1.5)
    observe([ADA, DEVICE])
    links.link(DEVICE, ADA)
    Conflict.objects.create(experiment=experiment, unit=ADA)
    return experiment


def test_nothing_is_left_under_any_linked_id(experiment):
    other = make_running("other")
    testers = [{"unit": unit, "arm": "green"} for unit in (ADA, "bob")]
    editing.edit_experiment(other.pk, {"testers": testers}, ACTOR, at(1))
    pool = make_running("pool", members=[ADA, "a", "b", "c"])
    assert explain("other", ADA, None).reason == "tester"
    assert Conflict.objects.exists()
    assert {"Activity", "LinkedId", "Experiment", "Tester"} < tables_holding(ADA)

    found = erasure.erase(DEVICE, ACTOR, at(3))

    assert (found.assignments, found.observations, found.testers) == (2, 2, 1)
    assert found.experiments == ["checkout", "other", "pool"]
    assert tables_holding(ADA) == tables_holding(DEVICE) == set()
    assert tables_holding("bob") == {"Activity", "Tester"}
    assert explain("other", ADA, None).reason == "preview"
    pool.refresh_from_db()
    assert pool.members[1:] == ["a", "b", "c"]


def test_a_live_experiment_drops_the_unit_at_its_next_update(experiment):
    assert figures(update(experiment, 48)) == [(200, 10), (201, 21)]
    observe(["someone else"], 49)
    links.link("another", "pair")
    enrol(make_running("later"), ["newer"], 0)
    erasure.erase(ADA, ACTOR, at(49))
    assert figures(update(experiment, 72)) == [(200, 10), (200, 20)]


def test_finished_results_stay(experiment):
    lifecycle.ship(experiment.pk, "green", ACTOR, at(48))
    update(experiment, 48)
    before = current_results(experiment)
    erasure.erase(ADA, ACTOR, at(49))
    assert update(experiment, 72) is None
    assert current_results(experiment) == before


def test_an_id_that_a_health_problem_quoted_is_erased_from_it(db):
    experiment = make_running()
    enrol(experiment, named("user", 60), 0)
    observe([ADA, *named("zz", 60)])
    update(experiment, 48)
    assert "Snapshot" in tables_holding(ADA)
    erasure.erase(ADA, ACTOR, at(49))
    assert tables_holding(ADA) == set()


def test_an_id_among_an_imports_bad_rows_is_erased_from_them(db):
    long_id = ADA + "x" * 100
    faults = [{"line": 2, "cause": f"unit {quoted(long_id)} is in two arms"}]
    Import.objects.create(created_at=at(0), updated_at=at(0), faults=faults)
    erasure.erase(long_id, ACTOR, at(1))
    assert Import.objects.get().faults == [{"line": 2, "cause": "unit “[erased]” is in two arms"}]


def test_targeting_that_names_the_id_is_reported_and_left(db):
    rule = {"attribute": "email", "operator": "in", "value": [ADA]}
    make_running(targeting={"match": "all", "conditions": [{"match": "any", "conditions": [rule]}]})
    assert erasure.erase(ADA, ACTOR, at(1)).still_in_targeting == ["checkout"]
    assert erasure.survey("email").still_in_targeting == []
    assert explain("checkout", "bob", {}).reason == "not_targeted"


def test_the_api_erases_after_a_dry_run_that_does_not(experiment, api):
    for dry_run, left in ((True, 32), (False, 30)):
        reply = api.post("/api/v1/erasures", {"unit": ADA, "dry_run": dry_run}).json()
        assert (reply["ids"], reply["observations"]) == ([DEVICE, ADA], 2)
        assert Observation.objects.count() == left
    assert api.post("/api/v1/erasures", {"unit": "a\0"}).status_code == 400


def test_the_command_says_what_it_erased(experiment):
    out = io.StringIO()
    call_command("erase", ADA, stdout=out)
    assert out.getvalue() == "Erased: ids 2, assignments 2, observations 2, tester entries 0.\n"
    with pytest.raises(CommandError, match="1 to 255"):
        call_command("erase", "")


def test_the_page_asks_first_and_is_for_administrators_alone(experiment, client):
    user = User.objects.create_user("pat")
    roles.give_role(user, roles.PRODUCT_MANAGER)
    client.force_login(user)
    assert client.post("/admin/erase/", {"unit": ADA, "confirm": ""}).status_code == 403
    roles.give_role(user, roles.ADMINISTRATOR)
    assert DEVICE in client.post("/admin/erase/", {"unit": ADA}).text
    assert Observation.objects.count() == 32
    assert "Erased." in client.post("/admin/erase/", {"unit": ADA, "confirm": ""}, follow=True).text
    assert Observation.objects.count() == 30
