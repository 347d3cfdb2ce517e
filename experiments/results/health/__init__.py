"""Checks that an experiment's data can be believed. Each names the likely cause of a problem."""

from collections.abc import Sequence

from experiments.metrics.measurements import Measurement
from experiments.models import Experiment, Period
from experiments.stats.results import HealthProblem

from . import assignment, observations, volume
from .dismissals import carry_over, dismiss, with_dismissals

__all__ = ["dismiss", "examine", "with_dismissals"]


def examine(
    experiment: Experiment, primary: Measurement, periods: Sequence[Period], days: float
) -> tuple[HealthProblem, ...]:
    """The problems found, serious ones first."""
    units = int(primary.counts.sum())
    found = [
        assignment.sample_ratio(experiment, primary, periods),
        assignment.two_arms(experiment, units),
        observations.missing(experiment, primary, days),
        observations.silent_guardrails(experiment, days),
        *volume.falls(
            experiment, volume.Reading(days, units, primary.responders, experiment.traffic)
        ),
    ]
    problems = sorted(filter(None, found), key=lambda problem: not problem.serious)
    return carry_over(problems, experiment.snapshot)
