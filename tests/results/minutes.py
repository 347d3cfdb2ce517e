"""A test that is served and updated a step at a time, through the product's own services."""

from datetime import timedelta

import numpy as np

from experiments import tasks
from experiments.jobs import runs
from experiments.models import Assignment, Event, Observation
from experiments.models.fields import to_microseconds
from tests.factories import LAUNCH, make_metric, make_running

SHORT = {"cadence": "minutely", "min_days": 0.25, "max_days": 0.25, "practical_difference": 0.002}


def minute(number):
    return LAUNCH + timedelta(minutes=number)


def make_headline(key="story", **values):
    if key == "story":
        make_metric("click", window_hours=1 / 6)
    return make_running(key, **{"metric": "click", "arms": ("a", "b", "c")} | SHORT | values)


def serve(experiment, moment, rates, units=60, seed=0):
    """Units by the current weights, who click at once."""
    experiment.refresh_from_db()
    period, now_us = experiment.period, to_microseconds(moment)
    rng = np.random.default_rng([seed, now_us])
    arms = rng.choice(len(period.weights), units, p=period.weights)
    rows = Assignment.objects.bulk_create(
        Assignment(
            experiment=experiment,
            unit=f"{now_us}-{number}",
            arm=arm,
            period=period.number,
            exposed_us=now_us,
        )
        for number, arm in enumerate(arms.tolist())
    )
    Event.objects.get_or_create(name="click")
    Observation.objects.bulk_create(
        Observation(unit=row.unit, event="click", occurred_us=now_us + 1)
        for row in rows
        if rng.random() < rates[row.arm]
    )


def tick(moment, *experiments, jobs=("update",)):
    for run_id in runs.plan([tasks.JOBS[name] for name in jobs], moment):
        runs.perform(tasks.JOBS, run_id, moment)
    for experiment in experiments:
        experiment.refresh_from_db()


def play(experiment, minutes, rates, **traffic):
    for number in minutes:
        serve(experiment, minute(number + 0.5), rates, **traffic)
        tick(minute(number + 1), experiment)
