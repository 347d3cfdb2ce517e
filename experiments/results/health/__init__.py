"""Checks that an experiment's data can be believed. Each names the likely cause of a problem."""

from collections.abc import Callable, Iterable

from experiments.stats.results import HealthProblem

from . import assignment, filters, guardrails, observations, persons, values, volume
from .checkup import Checkup
from .dismissals import carry_over, dismiss, with_dismissals
from .guardrails import unconfirmed

__all__ = ["Checkup", "dismiss", "examine", "unconfirmed", "with_dismissals"]

CHECKS: list[Callable[[Checkup], Iterable[HealthProblem]]] = [
    assignment.sample_ratio,
    assignment.imported_split,
    persons.several_enrolments,
    persons.two_experiments,
    observations.missing,
    guardrails.silent,
    filters.idle_filters,
    values.broken,
    volume.falls,
]


def examine(checkup: Checkup) -> tuple[HealthProblem, ...]:
    """The problems found, serious ones first."""
    problems = [problem for check in CHECKS for problem in check(checkup)]
    problems.sort(key=lambda problem: not problem.serious)
    previous = checkup.experiment.snapshot
    return carry_over(problems, with_dismissals(previous) if previous and problems else ())
