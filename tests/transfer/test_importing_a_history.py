from datetime import timedelta
from itertools import chain

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from experiments.design import lifecycle
from experiments.jobs import runs
from experiments.models import Assignment, Observation, Run
from experiments.models.imports import Import
from experiments.models.reports import Message
from experiments.results import cadence
from experiments.results.updates import update_experiment
from experiments.transfer import imports
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running
from tests.metrics import rows

from .importing import fresh, load, stored, totals, undo, work

pytestmark = pytest.mark.django_db

DAY = timedelta(days=1)
CONVERTED = "user_id,timestamp,group,converted\n" + "".join(
    f"u{n},2026-03-03 10:00:00,{'control' if n < 4 else 'green'},{converted}\n"
    for n, converted in enumerate([1, 0, 0, 0, 1, 1, 1, 0])
)


def old_test(green_shares, rates=0.1, units=100):
    """Files of assignments and purchases. The arms are alike; `rates` may differ by day."""
    assigned, bought = ["user,variant,date"], ["user,event,time"]
    for day, (share, rate) in enumerate(np.broadcast(green_shares, rates)):
        date, greens = (LAUNCH + day * DAY).date(), round(share * units)
        for arm, count in (("control", units - greens), ("green", greens)):
            assigned += [f"{arm}{day}-{n},{arm},{date}" for n in range(count)]
            bought += [f"{arm}{day}-{n},purchase,{date} 10:00" for n in range(round(rate * count))]
    return "\n".join(assigned), "\n".join(bought)


def problems(experiment):
    snapshot = update_experiment(experiment.pk, timezone.now())
    return {problem.check: problem.serious for problem in snapshot.results.health}


def test_an_exposure_file_of_two_experiments_is_asked_about():
    text = "user,variant,time,experiment_id\na,control,2026-03-03,t1\nb,green,2026-03-03,t2\n"
    experiment = make_draft()
    job = load(text, "assignments", experiment)
    assert (job.question, Assignment.objects.count()) == ("where", 0)
    load(text, "assignments", experiment, where=["experiment_id=t2"])
    assert Assignment.objects.get().unit == "b"


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("yes", "no"), ("1", "")])
def test_a_column_that_says_whether_a_unit_converted_gives_its_rate(yes, no):
    experiment = make_draft(metric="conv")
    text = CONVERTED.replace(",1\n", f",{yes}\n").replace(",0\n", f",{no}\n")
    load(text, "assignments", experiment)
    job = load(text, event_name="conv", value="converted")
    assert (job.new_rows, job.zero_rows, job.duplicate_rows) == (4, 4, 0)
    assert totals(experiment) == [(4, 1), (4, 3)]


@pytest.mark.parametrize(
    ("kind", "text", "options", "question"),
    [
        ("conversion", CONVERTED, {"event_name": "conv"}, "value"),
        ("count", CONVERTED, {"event_name": "conv", "value": "converted"}, "zeros"),
        (
            "conversion",
            "unit,time,revenue\na,2026-03-03,0\nb,2026-03-03,9\n",
            {"event_name": "conv"},
            "zeros",
        ),
        (
            "conversion",
            "unit,time,event,value\na,2026-03-03,conv,0\nb,2026-03-03,conv,1\n",
            {},
            "zeros",
        ),
    ],
)
def test_zeros_that_could_be_events_are_asked_about(kind, text, options, question):
    make_metric("conv", kind=kind)
    assert (load(text, **options).question, Observation.objects.count()) == (question, 0)
    assert load(text, zeros="keep", **options).written_rows == text.count("\n") - 1


def test_a_free_order_in_a_log_of_events_is_an_event():
    make_metric("purchase")
    load("unit,time,event,value\na,2026-03-03,purchase,0\nb,2026-03-03,purchase,9\n")
    assert stored("value") == [(0,), (9,)]


@pytest.mark.parametrize("assignments_first", [True, False])
def test_results_follow_the_two_files_with_no_alarm_between_them(assignments_first):
    experiment = make_draft()
    assigned, bought = old_test([0.5] * 14)
    files = [(assigned, "assignments", experiment), (bought,)]
    for arguments in files if assignments_first else files[::-1]:
        imports.update_results(load(*arguments))
        work()
        assert not cadence.overdue_updates(timezone.now())
    [snapshot] = experiment.snapshots.all()
    assert (rows.figures(snapshot), snapshot.problems, snapshot.days) == ([(700, 70)] * 2, [], 14)
    assert not Message.objects.exists()


def test_observations_that_never_come_are_alerted_on_later():
    load(old_test([0.5] * 14)[0], "assignments", make_draft())
    work(timezone.now() + 1.1 * DAY)
    assert Message.objects.filter(kind="alert.health_problem").exists()


def test_an_import_ships_nothing_before_the_scheduled_update():
    experiment = make_running(now=timezone.now() - 30 * DAY)
    hours = (timezone.now() - LAUNCH) / timedelta(hours=1) - 20 * 24
    _, green = rows.fill(experiment, [20, 20], units=400, hours=hours)
    weights = update_experiment(experiment.pk, timezone.now()).new_weights
    text = "unit,time\n" + "".join(f"{unit},{rows.at(hours + 2)}\n" for unit in green[:300])
    imports.update_results(load(text, event_name="purchase"))
    work()
    shown = fresh(experiment)
    assert (shown.snapshot.verdict != "collecting", shown.snapshot.new_weights) == (True, weights)
    assert (shown.status, Message.objects.count()) == ("running", 0)
    work(timezone.now() + DAY)
    assert fresh(experiment).chosen_arm.key == "green"
    assert Message.objects.filter(kind="alert.verdict_reached").exists()


def test_a_scheduled_update_waits_for_an_import_that_is_writing():
    experiment, now = make_running(), timezone.now()
    writing = Import.objects.create(
        kind="observations", state="writing", created_at=now, updated_at=now
    )
    work()
    run = Run.objects.get(job=runs.UPDATE)
    assert (run.state, run.attempts, experiment.snapshots.count()) == ("waiting", 0, 0)
    writing.delete()
    work()
    assert experiment.snapshots.count() == 1


def test_an_undo_is_not_taken_for_a_fall_in_observations():
    experiment = make_running(method="fixed")
    for day in range(8):
        enrolled = rows.fill(experiment, [40, 40], hours=24 * day + 1)
        if day == 6:
            text = "".join(f"{unit},{rows.at(24 * day + 2)}\n" for unit in chain(*enrolled))
            job = load(f"unit,time\n{text}", event_name="purchase")
        if day == 7:
            Import.objects.filter(pk=undo(job).pk).update(
                created_at=rows.at(150), undone_at=rows.at(170)
            )
        assert (
            "Observations have fallen suddenly"
            not in rows.update(experiment, 24 * day + 24).problems
        )


@pytest.mark.parametrize("method", ["earn", "fixed"])
def test_a_split_that_moved_is_compared_within_days_and_said_so(method):
    experiment = make_draft(method=method)
    assigned, bought = old_test([0.5] * 4 + [0.9] * 4, [0.1] * 4 + [0.3] * 4)
    assert "compared within days" in load(assigned, "assignments", experiment).notes[-1]
    load(bought)
    assert problems(experiment) == {"imported_split": False}
    control, green = fresh(experiment).snapshot.results.arms
    assert green.mean - control.mean > 0.09
    assert green.lift == pytest.approx(0, abs=1e-9)
    assert lifecycle.resume(experiment.pk, ACTOR, timezone.now()).period.weights == [0.5, 0.5]


@pytest.mark.parametrize(
    ("method", "shares"), [("earn", [0.4] * 8), ("fixed", [0.5] * 4 + [0.1] + [0.5] * 3)]
)
def test_a_steady_loss_of_units_or_an_outage_in_a_fixed_split_still_holds(method, shares):
    experiment = make_draft(method=method)
    assigned, bought = old_test(shares)
    load(assigned, "assignments", experiment)
    load(bought)
    assert problems(experiment) == {"sample_ratio": True}


@pytest.mark.parametrize("part", ["control", "-03-0"])
def test_a_history_in_two_files_gets_the_days_of_one(part):
    header, *lines = old_test([0.5] * 6 + [0.9] * 6)[0].splitlines()
    whole, parted = make_draft("whole"), make_draft("parted")
    load("\n".join([header, *lines]), "assignments", whole)
    for wanted in (False, True):
        chosen = [line for line in lines if (part in line) == wanted]
        load("\n".join([header, *chosen]), "assignments", parted)
    units, weights = (
        [
            sorted(Assignment.objects.filter(experiment=one).values_list("unit", "period"))
            for one in (whole, parted)
        ],
        [list(one.periods.values_list("weights")) for one in (whole, parted)],
    )
    assert (units[0], weights[0]) == (units[1], weights[1])


def test_an_imported_tests_days_stand_still_until_enrolment_opens():
    experiment, now = make_draft(), timezone.now()
    load(old_test([0.5] * 14)[0], "assignments", experiment)
    lifecycle.pause(experiment.pk, ACTOR, now + DAY)
    assert lifecycle.resume(experiment.pk, ACTOR, now + 2 * DAY).days_running(now + 9 * DAY) == 14
    assert lifecycle.resume(experiment.pk, ACTOR, now + 3 * DAY).days_running(now + 5 * DAY) == 16


def test_a_row_dated_in_the_future_is_a_bad_row():
    text = f"user,arm,event,time\na,green,buy,{(timezone.now() + 330 * DAY).date()}\n"
    for job in (load(text, "assignments", make_draft()), load(text)):
        assert "in the future" in job.faults[0]["cause"]


def upload(client, text):
    file = SimpleUploadedFile("file.csv", text.encode())
    url = reverse("admin:experiments_import_changelist")
    return client.post(url, {"file": file, "kind": "observations"}).url


def test_previewing_again_keeps_what_was_chosen(manager):
    url = upload(manager, "user,buyer,when,amount,id\na,b,2026-03-03,1,7\n")
    chosen = {
        "unit": "buyer",
        "time": "when",
        "value": "",
        "event_name": "buy",
        "no_id": "on",
        "where": "a=1\r\nb=2",
    }
    page = manager.post(url, chosen | {"timezone": "Europe/Paris"})
    values = {field.name: field.value() for field in page.context["fields"]}
    assert chosen.items() <= values.items()


def test_a_question_is_shown_beside_the_field_that_answers_it(manager):
    outcome = manager.post(
        upload(manager, CONVERTED), {"event_name": "conv", "start": "import"}
    ).url
    work()
    page = manager.get(manager.get(outcome).context["change_url"])
    assert [field.name for field in page.context["fields"] if field.errors] == ["value"]
