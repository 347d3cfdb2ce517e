"""An experiment has the same verdict after it is moved in a bundle."""

import io
import json
import zipfile

import pytest
from django.utils import timezone

from experiments.design import editing, lifecycle
from experiments.models import Conflict, Event, Experiment, Metric, Observation
from experiments.results import health
from experiments.transfer import exports, imports
from tests.factories import ACTOR, make_metric, make_running
from tests.metrics.rows import at, enrol, fill, named, observe, update
from tests.results.test_harmed_segments import make_split, send

pytestmark = pytest.mark.django_db
DAY = 24


@pytest.fixture
def move(tmp_path):
    def move(experiment, edit=lambda manifest: manifest):
        """Exports it, empties the installation, and gives the import."""
        experiment.refresh_from_db()
        chunks = exports.export(experiment, "bundle", timezone.now()).chunks
        bundle = zipfile.ZipFile(io.BytesIO(b"".join(chunks)))
        members = {name: bundle.read(name) for name in bundle.namelist()}
        members["experiment.json"] = json.dumps(edit(json.loads(members["experiment.json"])))
        with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as copy:
            for name, content in members.items():
                copy.writestr(name, content)
        for model in (Experiment, Metric, Observation, Event):
            model.objects.all().delete()
        job = imports.new_import("bundle.zip", "bundle", {}, ACTOR, timezone.now())
        imports.perform(job, tmp_path / "bundle.zip")
        return job

    return move


def standing(experiment, hours):
    results = update(experiment, hours).results
    problems = [(one.check, one.serious, one.dismissed) for one in results.health]
    return results.verdict, problems, results.metric.cut_short_units


def as_format_1(manifest):
    for name in ("pauses", "dismissals", "earlier_updates"):
        del manifest[name]
    return manifest | {"format": 1}


def make_interrupted():
    """An arm is added on day 7, and five days' pause leave it too young on day 15."""
    experiment = make_running(ask_first=True)
    fill(experiment, [20, 20])
    editing.add_arm(experiment.pk, {"key": "blue"}, ACTOR, at(7 * DAY))
    fill(experiment, [20, 20, 120], hours=7 * DAY + 1, period=2)
    fill(experiment, [20, 20, 20], hours=9 * DAY - 2, period=2)
    lifecycle.pause(experiment.pk, ACTOR, at(9 * DAY))
    lifecycle.resume(experiment.pk, ACTOR, at(14 * DAY))
    return experiment


def test_pauses_are_carried(move):
    experiment = make_interrupted()
    before = standing(experiment, 15 * DAY)
    assert (before[0].kind, before[2]) == ("collecting", 600)
    assert standing(move(experiment).experiment, 15 * DAY) == before


def test_format_1_does_not_age_an_added_arm(move):
    moved = move(make_interrupted(), as_format_1).experiment
    assert update(moved, 15 * DAY).verdict == "collecting"


def test_a_dismissal_is_carried_as_far_as_it_reached_even_through_two_moves(move):
    experiment = make_running(ask_first=True, method="fixed", required_units=200)
    fill(experiment, [20, 80])
    enrol(experiment, named("extra", 150), 0)
    update(experiment, 8 * DAY)
    health.dismiss(experiment, "sample_ratio", "A known bot.", ACTOR, at(8 * DAY))
    moved = move(move(experiment).experiment).experiment
    assert update(moved, 8 * DAY).verdict == "winner"
    assert "A known bot." in moved.activities.get(kind="dismissed").text
    enrol(moved, named("more", 300), 0)
    assert update(moved, 8 * DAY).unhealthy


def see_units_in_two_arms(experiment):
    units = fill(experiment, [20, 80])[0][:60]
    Conflict.objects.bulk_create(Conflict(experiment=experiment, unit=unit) for unit in units)


def misspell_ids(experiment):
    observe([unit.upper() for unit in fill(experiment, [10, 40])[0][20:120]])


def break_tracking(experiment):
    for day in range(4):
        fill(experiment, [20, 40], units=60, hours=DAY * day + 1)
        update(experiment, DAY * day + DAY)
    fill(experiment, [1, 1], units=60, hours=4 * DAY + 1)


@pytest.mark.parametrize("spoil", [see_units_in_two_arms, misspell_ids, break_tracking])
def test_a_hold_that_the_rows_alone_would_not_show_is_carried(move, spoil):
    experiment = make_running(method="fixed")
    spoil(experiment)
    before = standing(experiment, 5 * DAY)
    assert experiment.snapshot.unhealthy
    assert standing(move(experiment).experiment, 5 * DAY) == before


def test_a_confirmed_guardrail_stays_confirmed(move):
    make_metric("crash", higher_is_better=False)
    guardrails = [{"metric": "crash", "tolerance": 0.2}]
    experiment = make_running(method="fixed", required_units=400, guardrails=guardrails)
    fill(experiment, [40, 160], units=400)
    update(experiment, 8 * DAY)
    health.dismiss(experiment, "silent_guardrail", "It is rare.", ACTOR, at(8 * DAY))
    before = standing(experiment, 8 * DAY)
    assert experiment.chosen_arm.key == "green"
    assert standing(move(experiment).experiment, 9 * DAY) == before


@pytest.mark.parametrize("edit", [as_format_1, lambda manifest: manifest])
def test_shares_that_the_method_ignores_still_import(move, edit):
    experiment = make_running()
    experiment.arms.filter(index=1).update(share=0.01)
    assert [arm.share for arm in move(experiment, edit).experiment.arms.all()] == [1, 0.01]


def test_pauses_that_cannot_be_are_refused(move):
    pauses = [{"started_at": at(1).isoformat(), "ended_at": None}]
    job = move(make_running(), lambda manifest: manifest | {"pauses": pauses})
    assert "its status and pauses do not agree" in job.message


def test_harm_that_was_shown_in_a_segment_is_carried(move):
    experiment = make_split(segment_by=["device"])
    update(experiment, 8 * DAY)
    send(experiment, "desktop", (100, 125), batch=1)
    assert update(move(experiment).experiment, 9 * DAY).results.harms_segment
