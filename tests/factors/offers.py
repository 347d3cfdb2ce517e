"""An experiment with factors, and its traffic."""

from experiments.design import editing, lifecycle
from experiments.models import Metric
from tests.factories import ACTOR, LAUNCH, make_metric
from tests.metrics.rows import fill, update

FACTORS = {"headline": ["Buy now", "Try it"], "discount": [0, 10, 20]}
DEFINITION = {"key": "offer", "name": "Offer", "metric": "purchase", "practical_difference": 0.05}


def make_offer(factors=FACTORS, start=True, **values):
    if not Metric.objects.filter(key="purchase").exists():
        make_metric()
    draft = editing.create_experiment(DEFINITION | {"factors": factors} | values, ACTOR, LAUNCH)
    return lifecycle.start(draft.pk, ACTOR, LAUNCH) if start else draft


def measured(**values):
    """The second headline adds 20 points, and the middle discount is best."""
    experiment = make_offer(ask_first=True, max_days=3, min_days=1, **values)
    fill(experiment, [20, 70, 40, 60, 110, 80])
    update(experiment, 26)
    return experiment


def keys(experiment, **lookup):
    return list(experiment.arms.filter(**lookup).values_list("key", flat=True))
