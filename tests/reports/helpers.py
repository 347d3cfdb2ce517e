import csv
import io

from django.contrib.auth.models import User

from experiments.jobs import runs
from experiments.models import Run
from experiments.models.reports import Channel, Schedule
from experiments.reports import schedules
from experiments.reports.jobs import JOBS
from tests.factories import ACTOR, LAUNCH, make_running
from tests.metrics.rows import enrol, named, observe, update

WON = 24 * 8  # hours after launch


def make_schedule(now=LAUNCH, channels=(), **values):
    defaults = {"name": "Digest", "frequency": "daily", "addresses": ["ana@example.com"]}
    schedule = Schedule(**defaults | values)
    schedules.save_schedule(schedule, list(channels), ACTOR, now)
    return schedule


def make_channel(url, kind="webhook", allow_private=True, name=None):
    channel = Channel(name=name or f"Team {kind}", kind=kind, url=url, allow_private=allow_private)
    schedules.save_channel(channel, ACTOR, LAUNCH)
    return channel


def make_updated(key="checkout", conversions=(20, 24), hours=48, **values):
    experiment = make_running(key, **values)
    for arm, converted in enumerate(conversions):
        units = enrol(experiment, named(f"{key}-{arm}", 200), arm)
        observe(units[:converted], event=experiment.metric.event)
    update(experiment, hours)
    return experiment


def make_winner(key="checkout", **values):
    return make_updated(key, (20, 120), WON, practical_difference=0.05, **values)


def own(experiment, email="owner@example.com"):
    experiment.owner = User.objects.create(username=email or "nameless", email=email)
    experiment.save(update_fields=["owner"])


def work(now):
    """What a beat and a worker would do at this moment."""
    jobs = {job.name: job for job in JOBS}
    while ids := list(Run.objects.filter(pk__in=runs.plan(JOBS, now), job__in=jobs)):
        for run in ids:
            runs.perform(jobs, run.pk, now)


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))
