"""Companies of unequal size, whose users are enrolled and buy through the product's services."""

from itertools import count

import numpy as np

from experiments.design import lifecycle
from experiments.events import ingest
from experiments.models import Experiment, Metric
from experiments.serving.assignments import AssignRequest, assign
from tests.factories import make_metric, make_running
from tests.metrics.rows import at, us

# With a fixed salt, only the revision tells the serving cache one test's experiment from another's.
_revisions = count(1000, 1000)


def open_test(key="checkout", metric="purchase", **values):
    if not Metric.objects.filter(key=metric).exists():
        make_metric(metric, window_hours=1)
    defaults = {"randomise_by": "company", "practical_difference": 0.05, "metric": metric}
    experiment = make_running(key, **defaults | values)
    Experiment.objects.filter(pk=experiment.pk).update(salt=key, revision=next(_revisions))
    experiment.refresh_from_db()
    return experiment


def ask(unit, company, hours=1, key="checkout", enrol=True, period=None, **attributes):
    request = AssignRequest(key, unit, {"company": company, **attributes}, enrol, period)
    return assign([request], us(hours))[0]


def set_weights(experiment, weights, hours=2):
    with lifecycle.locked(experiment.pk) as locked:
        lifecycle.open_period(locked, weights, at(hours))


def companies(many, seed=0, inequality=1.0, spread=0.8, users=8):
    """Each one's name, its number of users and its log odds of buying."""
    rng = np.random.default_rng(seed)
    sizes = np.ceil(users * rng.lognormal(0, inequality, many)).astype(int).tolist()
    names = [f"c{seed}-{number}" for number in range(many)]
    return list(zip(names, sizes, rng.normal(-1, spread, many).tolist(), strict=True))


def work_a_day(experiment, firms, hours, lift=0.0):
    """Each sends its number of new users. Gives (company, arm, order value) for each user."""
    rng = np.random.default_rng(round(hours * 60))
    users = [(f"{name}-{hours}-{n}", name, odds) for name, size, odds in firms for n in range(size)]
    requests = [
        AssignRequest(experiment.key, unit, {"company": name, "plan": "ab"[ord(name[-1]) % 2]})
        for unit, name, _ in users
    ]
    rows, events = [], []
    for (unit, name, odds), reply in zip(users, assign(requests, us(hours)), strict=True):
        odds += lift * (reply.arm != "control")
        value = (rng.random() < 1 / (1 + np.exp(-odds))) * round(20 + 5 * odds + rng.random(), 2)
        events += [{"unit": unit, "event": "purchase", "value": float(value)}] if value else []
        rows.append((name, reply.arm, value))
    assert not ingest.record_observations(events, us(hours) + 1).rejected
    return rows
