"""Units with events of their own, and what a bootstrap says of them."""

import numpy as np

from experiments.models import Event, Observation
from tests.metrics.rows import enrol, named, us


def send(rows, **fields):
    """Rows are (unit, event, hours since launch, value)."""
    rows = list(rows)
    for event in {row[1] for row in rows}:
        Event.objects.get_or_create(name=event)
    Observation.objects.bulk_create(
        Observation(unit=unit, event=event, occurred_us=us(hours), value=value, **fields)
        for unit, event, hours, value in rows
    )


def enrol_arm(experiment, arm, units, hours=1, **fields):
    return enrol(experiment, named(f"h{hours}a{arm}", units), arm, hours, **fields)


def bootstrap_error(arms, figure, draws=200):
    """The standard error of the second arm's figure less the first's, resampling whole units."""
    rng = np.random.default_rng(0)
    figures = [
        [figure([units[i] for i in rng.integers(len(units), size=len(units))]) for units in arms]
        for _ in range(draws)
    ]
    return np.diff(figures).std()


def shown_error(arm):
    low, high = arm.lift_interval
    return (high - low) / 2 / 1.96
