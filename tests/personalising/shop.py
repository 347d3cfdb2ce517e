"""A shop whose phones convert best on Compact, and whose desktops do on Classic."""

import numpy as np

from experiments.events import ingest
from experiments.serving.assignments import AssignRequest, assign
from tests.factories import make_metric, make_running
from tests.metrics.rows import update, us

ARMS = [{"key": key, "name": key.title()} for key in ("classic", "compact", "bold")]
RATES = {"phone": (0.10, 0.25, 0.10), "desktop": (0.40, 0.25, 0.25)}
PHONES = {
    "match": "all",
    "conditions": [{"attribute": "device", "operator": "in", "value": ["phone"]}],
}
# Too short for novelty to be an issue, so that one visit can bring a verdict.
ONE_DAY = {"min_days": 0, "max_days": 1}


def open_shop(**values):
    make_metric("purchase", window_hours=1)
    defaults = {"arms": ARMS, "personalise_by": ["device", "country"], "practical_difference": 0.03}
    experiment = make_running(**defaults | values)
    type(experiment).objects.filter(pk=experiment.pk).update(salt="shop", revision=100)
    return experiment


def by_device(attributes, arm):
    return {"purchase": RATES[attributes["device"]][arm]}


def visitors(rng, count):
    return [
        {"device": device, "country": country, "age": age}
        for device, country, age in zip(
            rng.choice(["phone", "desktop"], count, p=[0.4, 0.6]).tolist(),
            rng.choice(["DE", "FR", "US"], count).tolist(),
            rng.integers(18, 80, count).tolist(),
            strict=True,
        )
    ]


def visit(experiment, hours, chances=by_device, count=900, who=visitors):
    """`chances` gives each event's, from a visitor's attributes and the index of their arm."""
    rng = np.random.default_rng(round(hours * 60))
    keys = list(experiment.arms.values_list("key", flat=True))
    requests = [
        AssignRequest(experiment.key, f"{hours}-{number}", attributes)
        for number, attributes in enumerate(who(rng, count))
    ]
    replies = assign(requests, us(hours))
    events = [
        {"unit": request.unit, "event": event, "value": 10 + 20 * rng.random()}
        for request, reply in zip(requests, replies, strict=True)
        for event, chance in chances(request.attributes, keys.index(reply.arm)).items()
        if rng.random() < chance
    ]
    ingest.record_observations(events, us(hours) + 1)


def run(experiment, days, chances=by_device, first=0, **options):
    """A visit and an update each day, until it ends. Gives the last results."""
    for day in range(first, days):
        visit(experiment, 24 * day + 1, chances, **options)
        results = update(experiment, 24 * day + 24).results
        if experiment.status == "concluded":
            break
    return results


def served(experiment, count=400, **attributes):
    """The share of new units with these attributes that each arm would get."""
    requests = [AssignRequest(experiment.key, f"new-{n}", attributes, False) for n in range(count)]
    arms = [reply.arm for reply in assign(requests, 0)]
    return {arm.key: arms.count(arm.key) / count for arm in experiment.arms.all()}
