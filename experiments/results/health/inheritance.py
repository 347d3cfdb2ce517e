"""What the checks remember of an experiment's updates in another installation.

A bundle holds no snapshots, yet the checks read earlier ones. This stands in for them.
"""

from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from experiments.models import Conflict, Experiment
from experiments.stats.results import HealthProblem

Harm = tuple[str, str, str]  # a segment's attribute and value, and the key of the arm that harms it
Count = Annotated[int, Meta(ge=0, le=2**53)]


class Reading(NamedTuple):
    """Totals at an update or, for a span between two, what was added."""

    days: float
    units: int
    responders: int
    traffic: float


class Inheritance(Struct):
    updates: Count = 0
    readings: list[Reading] = []  # the latest first
    problems: tuple[HealthProblem, ...] = ()  # of the latest update, without their texts
    conflicts: Count = 0  # units seen in two arms, which no row here tells of
    harms: list[Harm] = []
    reopened_day: float = 0
    complete_us: dict[str, Count] = {}  # by event, how far a source had given its rows at the end


def inheritance_of(experiment: Experiment) -> Inheritance:
    return msgspec.convert(experiment.inherited, Inheritance)


def count_updates(experiment: Experiment) -> int:
    own = experiment.snapshots.count() + experiment.unkept_updates
    return own + inheritance_of(experiment).updates


def count_conflicts(experiment: Experiment) -> int:
    own = Conflict.objects.filter(experiment=experiment).count()
    return own + inheritance_of(experiment).conflicts


def reopened_day(experiment: Experiment) -> float:
    """Its age when it last began to let new units in, here or elsewhere. Zero is the launch."""
    return experiment.reopened_day or inheritance_of(experiment).reopened_day


def harms_shown(experiment: Experiment) -> list[Harm]:
    """By its latest update, here or elsewhere."""
    if experiment.snapshot is None:
        return inheritance_of(experiment).harms
    segments = experiment.snapshot.results.segments
    return [(one.attribute, one.value, arm) for one in segments for arm in one.harmed]
