"""Simulated experiments, played through the same services as real traffic."""

from datetime import datetime, timedelta

import numpy as np
from django.db import transaction
from django.utils.text import slugify

from experiments.audit import Kind, record_activity
from experiments.database.change_signal import announce_change
from experiments.design import lifecycle
from experiments.design.editing import create_experiment
from experiments.events import ingest
from experiments.metrics.editing import create_metric, why_metric_kept
from experiments.models import Event, Experiment, Installation, Metric, Observation
from experiments.models.fields import to_microseconds
from experiments.models.traffic import SIMULATED_PREFIX
from experiments.results.updates import update_experiment
from experiments.serving.assignments import AssignRequest, assign

from .stories import METRICS, STORIES, Story

ACTOR = "Demo"
DAY = timedelta(days=1)
TYPICAL_ORDER = 45
DEVICES, COUNTRIES = ("phone", "phone", "desktop"), ("US", "US", "DE", "BR")


@transaction.atomic
def add_demo(now: datetime) -> None:
    """Only once, so that a demo that was removed stays away."""
    if Installation.objects.exclude(demo_added_at=None).exists():
        return
    Installation.objects.update_or_create(defaults={"demo_added_at": now})
    record_activity(None, Kind.DEMO_ADDED, "Added the simulated experiments.", ACTOR, now)
    for values in METRICS:
        if not Metric.objects.filter(key=values["key"]).exists():
            metric = create_metric(values | {"event": values["key"]}, ACTOR, now)
            Metric.objects.filter(pk=metric.pk).update(simulated=True)
    for story in STORIES:
        if not Experiment.objects.filter(key=story.key).exists():
            _tell(story, now)


def catch_up(experiment: Experiment, now: datetime) -> None:
    """Send a simulated experiment the traffic since its last update, up to a day's worth."""
    story = next((story for story in STORIES if story.key == experiment.key), None)
    if story is None or not experiment.simulated or not experiment.period:
        return
    last = experiment.snapshot.taken_at if experiment.snapshot else experiment.period.started_at
    span = min(DAY, now - max(last, experiment.period.started_at))
    exposed_us, count = to_microseconds(now - span), round(story.units_a_day * (span / DAY))
    batch = experiment.revision
    rng = np.random.default_rng([experiment.revision, *story.key.encode()])
    visitors = [_attributes(story, number) for number in range(count)]
    requests = [
        AssignRequest(story.key, f"{SIMULATED_PREFIX}{story.key}:{batch}:{number}", attributes)
        for number, attributes in enumerate(visitors)
    ]
    index = dict(experiment.arms.values_list("key", "index"))
    day = experiment.days_running(now - span)
    replies = assign(requests, exposed_us)
    items = [
        {"unit": request.unit, "event": event, "value": TYPICAL_ORDER * rng.lognormal(0, 0.5)}
        for request, visitor, reply in zip(requests, visitors, replies, strict=True)
        for event in story.rates
        if reply.enrolled
        and rng.random()
        < story.chance(event, index.get(reply.arm or "", 0), day, visitor["device"])
    ]
    ingest.record_observations(items, exposed_us + 1)


def _attributes(story: Story, number: int) -> dict[str, str]:
    attributes = {"device": DEVICES[number % len(DEVICES)]}
    if "personalise_by" in story.options:
        attributes["country"] = COUNTRIES[number % len(COUNTRIES)]
    return attributes


@transaction.atomic
def remove_demo(actor: str, now: datetime) -> int:
    """Delete everything simulated, but for a metric that a real experiment has taken up."""
    simulated = Experiment.objects.filter(simulated=True)
    count = simulated.count()
    for experiment in simulated:
        lifecycle.delete_experiment(experiment, actor, now)
    # A range rather than a prefix match, which would not use the index.
    Observation.with_removed.filter(
        unit__gte=SIMULATED_PREFIX, unit__lt=f"{SIMULATED_PREFIX}~"
    ).delete()
    for metric in Metric.objects.filter(simulated=True):
        if not why_metric_kept(metric):
            Event.objects.filter(name=metric.event).delete()
            metric.delete()
    record_activity(None, Kind.DEMO_REMOVED, "Removed the simulated experiments.", actor, now)
    announce_change()
    return count


def _tell(story: Story, now: datetime) -> None:
    began = now - story.days * DAY
    values = {
        "key": story.key,
        "name": story.name,
        "hypothesis": story.hypothesis,
        "metric": next(iter(story.rates)),
        "practical_difference": story.practical_difference,
        "daily_units": story.units_a_day,
    }
    if story.arms:
        values["arms"] = [{"key": slugify(one), "name": one, "payload": one} for one in story.arms]
    experiment = create_experiment(values | story.options, ACTOR, began)
    # A fixed salt, so that every installation's demo tells the same story.
    Experiment.objects.filter(pk=experiment.pk).update(simulated=True, salt=story.key)
    if story.days:
        lifecycle.start(experiment.pk, ACTOR, began)
    for day in range(1, story.days + 1):
        experiment.refresh_from_db()
        if experiment.status == Experiment.Status.RUNNING:
            catch_up(experiment, began + day * DAY)
            update_experiment(experiment.pk, began + day * DAY)
