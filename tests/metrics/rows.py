"""Raw rows at chosen times, given in hours since launch, and updates over them."""

from datetime import timedelta

import numpy as np

from experiments.models import Assignment, Event, Experiment, LinkedId, Observation
from experiments.models.fields import to_microseconds
from experiments.results.analysis import analyse
from experiments.results.updates import update_experiment
from experiments.serving import links
from tests.factories import LAUNCH


def at(hours):
    return LAUNCH + timedelta(hours=hours)


def us(hours):
    return to_microseconds(at(hours))


def enrol(experiment, units, arm, hours=1, period=1, **fields):
    Assignment.objects.bulk_create(
        Assignment(
            experiment=experiment, unit=unit, arm=arm, period=period, exposed_us=us(hours), **fields
        )
        for unit in units
    )
    return units


def observe(units, hours=2, event="purchase", values=None, **fields):
    values = np.broadcast_to(np.array(values, dtype=object), len(units))
    Event.objects.get_or_create(name=event)
    Observation.objects.bulk_create(
        Observation(unit=unit, event=event, value=value, occurred_us=us(hours), **fields)
        for unit, value in zip(units, values, strict=True)
    )


def link(*units):
    """Make them one person, whatever they are linked to already."""
    for unit in units[1:]:
        rows = LinkedId.objects.current().filter(unit__in=links.linked_ids(units[0]))
        free = rows.filter(signed_in_as=None).first()
        links.link(free.unit if free else units[0], unit)


def named(prefix, count):
    return [f"{prefix}-{number}" for number in range(count)]


def fill(experiment, conversions, units=200, hours=1, period=1):
    """`units` in each arm, of whom the given numbers convert an hour later."""
    arms = []
    for arm, converted in enumerate(conversions):
        arms.append(enrol(experiment, named(f"h{hours}a{arm}", units), arm, hours, period))
        observe(arms[-1][:converted], hours + 1)
    return arms


def update(experiment, hours):
    snapshot = update_experiment(experiment.pk, at(hours))
    experiment.refresh_from_db()
    return snapshot


def cells_at(experiment, moment):
    """The cells of closed windows, and of all, that an update would then review."""
    primary = analyse(Experiment.objects.get(pk=experiment.pk), moment).primary
    return primary.closed.cells, primary.early.cells


def figures(snapshot):
    return [(arm.units, arm.total) for arm in snapshot.results.arms]
