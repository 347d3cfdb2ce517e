"""Checks that an experiment's data can be believed. Each names the likely cause of a problem."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from experiments.metrics.events import parts_of
from experiments.models import Experiment
from experiments.stats.results import HealthProblem

from . import (
    accounts,
    assignment,
    contexts,
    events,
    filters,
    guardrails,
    observations,
    persons,
    sources,
    values,
    volume,
)
from .checkup import Checkup
from .dismissals import carry_over, dismiss, latest_problems, with_dismissals
from .guardrails import unconfirmed
from .inheritance import (
    Inheritance,
    count_conflicts,
    count_updates,
    harms_shown,
    inheritance_of,
    reopened_day,
)

__all__ = [
    "Checkup",
    "Inheritance",
    "bequeath",
    "dismiss",
    "examine",
    "inheritance_of",
    "unconfirmed",
    "with_dismissals",
]

CHECKS: list[Callable[[Checkup], Iterable[HealthProblem]]] = [
    assignment.sample_ratio,
    assignment.imported_split,
    accounts.dominant_account,
    accounts.fading_lift,
    contexts.context_ratio,
    contexts.idle_attributes,
    persons.several_enrolments,
    persons.two_experiments,
    observations.missing,
    guardrails.silent,
    events.silent,
    filters.idle_filters,
    values.broken,
    volume.falls,
    sources.behind,
    sources.fed_twice,
]


def examine(checkup: Checkup) -> tuple[HealthProblem, ...]:
    """The problems found, serious ones first."""
    problems = [problem for check in CHECKS for problem in check(checkup)]
    problems.sort(key=lambda problem: not problem.serious)
    return carry_over(problems, latest_problems(checkup.experiment) if problems else ())


def bequeath(experiment: Experiment) -> Inheritance:
    """What another installation needs, beside the raw rows, to find the same problems."""
    days = experiment.snapshot.days if experiment.snapshot else 0
    readings = reversed(volume.recent_readings(experiment, days))
    last_of_each_hour = {int(24 * reading.days): reading for reading in readings}
    return Inheritance(
        updates=count_updates(experiment),
        readings=list(reversed(last_of_each_hour.values())),
        # A text may quote ids, which an erasure would not find there.
        problems=tuple(replace(problem, text="") for problem in latest_problems(experiment)),
        conflicts=count_conflicts(experiment),
        reopened_day=reopened_day(experiment),
        harms=harms_shown(experiment),
        complete_us=_complete_us(experiment),
    )


def _complete_us(experiment: Experiment) -> dict[str, int]:
    """Final figures that were taken before a source had caught up are not to gain zeros."""
    marks = experiment.snapshot.marks if experiment.snapshot and experiment.concluded_at else {}
    if marks.get("complete_us") is None:
        return {}
    return {part.event: marks["complete_us"] for part in parts_of(experiment.metric)}
