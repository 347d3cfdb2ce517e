"""An always-on experiment that is served, clicked and updated through the product's services."""

import os
from datetime import timedelta
from hashlib import sha256

import numpy as np

from experiments.design.live_arms import set_current_arms
from experiments.events import ingest
from experiments.models import Experiment
from experiments.models.fields import to_microseconds
from experiments.results.updates import update_experiment
from experiments.serving.assignments import AssignRequest, assign
from tests.factories import ACTOR, LAUNCH, make_draft, make_metric, make_running


def hour(number):
    return LAUNCH + timedelta(hours=number)


class Carousel:
    def __init__(self, arms=("a", "b", "c"), window_hours=0.25, start=True, **values):
        make_metric("click", window_hours=window_hours)
        values = {"method": "always_on", "cadence": "hourly", "metric": "click"} | values
        self.pk = (make_running if start else make_draft)("carousel", arms=arms, **values).pk
        # Repeatable, but its own: the serving cache tells experiments apart by their salts.
        salt = sha256(os.environ["PYTEST_CURRENT_TEST"].encode()).hexdigest()[:16]
        Experiment.objects.filter(pk=self.pk).update(salt=salt)
        self.hours, self.rng = 0.0, np.random.default_rng(5)
        self.true_gain = 0.0

    @property
    def experiment(self):
        return Experiment.objects.get(pk=self.pk)

    @property
    def weights(self):
        experiment = self.experiment
        return {arm.key: experiment.period.weights[arm.index] for arm in experiment.live_arms()}

    def ask(self, units, at=None, attributes=None, **options):
        requests = [
            AssignRequest("carousel", str(unit), attributes and attributes(unit), **options)
            for unit in units
        ]
        return assign(requests, to_microseconds(hour(self.hours if at is None else at)))

    def arms(self, units, at=None):
        return [reply.arm for reply in self.ask(units, at)]

    def set_arms(self, *keys):
        return set_current_arms(self.pk, [{"key": key} for key in keys], ACTOR, hour(self.hours))

    def send(self, event, units):
        items = [{"unit": str(unit), "event": event} for unit in units]
        ingest.record_observations(items, to_microseconds(hour(self.hours)) + 1_000_000)

    def play(self, rates, updates=1, units=400, step=1.0, attributes=None, lightly=False):
        """The same units come back each time. `rates` is by arm, or a function of unit and arm."""
        for _ in range(updates):
            rate = rates if callable(rates) else lambda unit, arm: rates[arm]
            if units and not callable(rates):
                shares = self.weights.items()
                self.true_gain += units * sum((w - 1 / len(shares)) * rates[a] for a, w in shares)
            replies = enumerate(self.ask(range(units), attributes=attributes))
            self.send("click", [n for n, one in replies if self.rng.random() < rate(n, one.arm)])
            self.hours += step
            snapshot = update_experiment(self.pk, hour(self.hours), lightly=lightly)
        return snapshot
