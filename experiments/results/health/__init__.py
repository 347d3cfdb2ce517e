"""Checks that an experiment's data can be believed. Each names the likely cause of a problem."""

from collections.abc import Callable, Iterable

from experiments.stats.results import HealthProblem

from . import assignment, filters, observations, persons, values, volume
from .checkup import Checkup
from .dismissals import carry_over, dismiss, with_dismissals

__all__ = ["Checkup", "dismiss", "examine", "with_dismissals"]

CHECKS: list[Callable[[Checkup], Iterable[HealthProblem]]] = [
    assignment.sample_ratio,
    assignment.imported_split,
    persons.several_enrolments,
    persons.two_experiments,
    observations.missing,
    observations.silent_guardrails,
    filters.idle_filters,
    values.broken,
    volume.falls,
]


def examine(checkup: Checkup) -> tuple[HealthProblem, ...]:
    """The problems found, serious ones first."""
    problems = [problem for check in CHECKS for problem in check(checkup)]
    problems.sort(key=lambda problem: not problem.serious)
    return carry_over(problems, checkup.experiment.snapshot)
