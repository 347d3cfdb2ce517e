"""Links, corrections, scopes, pauses, undos and erasures, where two or more of them meet."""

import pytest
from django.utils import timezone

from experiments.design import lifecycle
from experiments.events.erasure import erase
from experiments.models import Assignment, Event, Experiment, LinkedId, Metric, Observation
from experiments.results.rulings import store_ruling
from experiments.results.updates import update_experiment
from experiments.transfer.imports import jobs
from tests.events.sending import order, send
from tests.events.test_erasure_leaves_nothing import columns_holding
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, figures, named, observe, update
from tests.metrics.test_recount import ACTIONS, Story
from tests.transfer.importing import exported, fresh, load, stored, totals, undo

pytestmark = pytest.mark.django_db


def post(api, route, **body):
    response = api.post(f"/api/v1/{route}", body)
    assert response.status_code == 200, response.content
    return response.json()


def empty_the_installation():
    Experiment.objects.all().delete()
    Metric.objects.filter(kind="ratio").delete()
    for model in (Assignment, Metric, LinkedId, Event):
        model.objects.all().delete()
    Observation.with_removed.all().delete()


@pytest.fixture
def spend():
    make_metric("spend", kind="sum", event="purchase")
    experiment = make_running(metric="spend", ask_first=True)
    enrol(experiment, ["ann"], 0)
    enrol(experiment, ["bob"], 1)
    return experiment


@pytest.mark.parametrize("seed", range(10, 12))
def test_the_bundles_of_a_random_story_give_its_figures_elsewhere(seed, monkeypatch):
    monkeypatch.setattr(jobs, "follow", lambda job: [])
    story = Story(seed)
    story.tell(90, ACTIONS | {"update": 1, "link": 12, "unlink": 3})
    bundles = {key: exported(one, "bundle") for key, one in story.experiments.items()}
    empty_the_installation()
    moved = {key: load(bundle, "bundle") for key, bundle in bundles.items()}
    for key, job in moved.items():
        assert job.state == "done", (job.message, job.faults)
        assert figures(update_experiment(job.experiment_id, story.moment)) == story.totals(key)


@pytest.mark.parametrize(("corrected_as", "left"), [("phone", 0), ("ann", 60)])
def test_a_correction_stays_with_the_id_that_sent_it_when_a_link_is_undone(
    api, spend, corrected_as, left
):
    post(api, "links", anonymous="phone", unit="ann")
    send(api, order(100, unit="phone", experiment="checkout"))
    send(api, order(60, unit=corrected_as, experiment="checkout", replace=True))
    assert totals(spend) == [(1, 60), (1, 0)]
    post(api, "links/undo", anonymous="phone", unit="ann")
    assert totals(spend) == [(1, left), (1, 0)]
    bundle = exported(spend, "bundle")
    empty_the_installation()
    assert totals(load(bundle, "bundle").experiment) == [(1, left), (1, 0)]


def test_a_file_corrects_an_order_under_another_id_of_the_same_person(api, spend):
    post(api, "links", anonymous="phone", unit="ann")
    send(api, order(100, unit="phone"))
    job = load(f"id,unit,event,time,value\n1,ann,purchase,{at(2).isoformat()},60\n")
    assert (job.state, totals(spend)) == ("done", [(1, 60), (1, 0)])
    undo(job)
    assert stored("unit", "value") == [("phone", 100)]


@pytest.mark.parametrize("step", [lifecycle.pause, lifecycle.roll_back])
def test_an_import_is_undone_after_a_link_and_a_pause_or_a_conclusion(api, spend, step):
    send(api, order(5, id=9))
    job = load(f"unit,event,time,value\nphone,purchase,{at(2).isoformat()},60\n")
    units = load(f"unit,arm,time\ncy,green,{at(1).isoformat()}\n", "assignments", spend)
    post(api, "links", anonymous="phone", unit="ann")
    post(api, "links", anonymous="tablet", unit="cy")
    step(spend.pk, ACTOR, timezone.now())
    assert totals(spend) == [(1, 65), (2, 0)]
    undo(job)
    undo(units)
    assert totals(spend) == [(1, 5), (1, 0)]


def test_erasure_reaches_a_rulings_note_and_what_a_bundle_carried(api, spend):
    hers = "ada@example.com"
    enrol(spend, [hers], 1)
    send(api, order(1e12, unit=hers), order(2e12, unit=hers, replace=True))
    for device in named("device", 60):
        enrol(spend, [device], 0)
        post(api, "links", anonymous=device, unit=hers)
    update(spend, 400)
    store_ruling(fresh(spend), "spend", "bots", 1024, f"{hers} is our bot", ACTOR, at(400))
    for problem in fresh(spend).snapshot.results.health:
        api.post("/api/v1/experiments/checkout/dismiss", {"check": problem.check, "note": hers})
    bundle = exported(spend, "bundle")
    empty_the_installation()
    totals(load(bundle, "bundle").experiment)
    erase(hers, ACTOR, timezone.now())
    assert columns_holding(hers) == set()


def test_a_pools_members_stay_apart_though_they_are_linked(api):
    members = named("shop", 8)
    pool = make_running("pool", members=members)
    for member in members[1:4]:
        post(api, "links", anonymous=member, unit=members[0])
    for member in members:
        post(api, "assign", experiment="pool", unit=member)
        send(api, order(1, None, unit=member, id=member))
    assert totals(pool) == [(4, 4), (4, 4)]


def test_a_tester_is_left_out_under_every_id_until_the_link_is_undone(api):
    make_metric("spend", kind="sum", event="purchase")
    experiment = make_running(
        metric="spend", ask_first=True, testers=[{"unit": "tess", "arm": "green"}]
    )
    enrol(experiment, ["phone", "ann"], 0)
    observe(["phone", "ann"], values=[100, 5])
    assert totals(experiment)[0] == (2, 105)
    post(api, "links", anonymous="phone", unit="tess")
    assert totals(experiment)[0] == (1, 5)
    bundle = exported(experiment, "bundle")
    post(api, "links/undo", anonymous="phone", unit="tess")
    assert totals(experiment)[0] == (2, 105)
    empty_the_installation()
    assert totals(load(bundle, "bundle").experiment)[0] == (1, 5)
