"""Metrics, experiments and traffic for tests, made through the product's own services."""

from datetime import UTC, datetime

from django.utils import timezone

from experiments.access import keys
from experiments.design import editing, lifecycle
from experiments.metrics.editing import create_metric
from experiments.models import Metric

LAUNCH = datetime(2026, 3, 2, 12, tzinfo=UTC)
ACTOR = "test"


def make_metric(key="purchase", **values):
    defaults = {"key": key, "name": key.title(), "kind": "conversion", "event": key}
    return create_metric(defaults | values, ACTOR, LAUNCH)


def make_draft(key="checkout", arms=("control", "green"), metric="purchase", **values):
    """`arms` are keys or whole definitions. A metric that does not exist yet is made."""
    if not Metric.objects.filter(key=metric).exists():
        make_metric(metric)
    defaults = {
        "key": key,
        "name": key.title(),
        "metric": metric,
        "practical_difference": 0.01,
        "arms": [{"key": arm} if isinstance(arm, str) else arm for arm in arms],
    }
    return editing.create_experiment(defaults | values, ACTOR, LAUNCH)


def make_running(key="checkout", now=LAUNCH, **values):
    return lifecycle.start(make_draft(key, **values).pk, ACTOR, now)


def make_key(scope="admin", origins=()):
    return keys.create_key(f"{scope} key", scope, ACTOR, timezone.now(), origins)[1]
