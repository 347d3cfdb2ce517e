"""Checks on how units came to their arms."""

from collections.abc import Iterator

import numpy as np

from experiments.models import Conflict
from experiments.stats.estimation.sample_ratio import find_mismatch
from experiments.stats.results import HealthProblem

from .checkup import Checkup

# A few people always turn up in two arms, by using two devices before they sign in.
CONFLICTS_SHOWN, CONFLICTS_SERIOUS, CONFLICTS_FEW = 0.001, 0.1, 20


def sample_ratio(checkup: Checkup) -> Iterator[HealthProblem]:
    experiment, primary, periods = checkup.experiment, checkup.primary, checkup.periods
    if experiment.is_pool:  # its members are dealt out in whole numbers, not drawn
        return
    counts = primary.counts
    weights = np.zeros_like(counts)
    for row, period in zip(weights, periods, strict=True):
        row[: len(period.weights)] = period.weights
    mismatch = find_mismatch(counts, weights, looks=experiment.snapshots.count() + 1)
    if mismatch is None:
        return
    when = ""
    if mismatch.period is not None:
        when = f" in the period that began on {periods[mismatch.period].started_at:%Y-%m-%d} (UTC)"
    if mismatch.units < mismatch.expected:
        cause = "that arm fails, redirects or is blocked before its exposure is recorded"
    else:
        cause = "a cache or a bot repeats one arm, or an import used other weights"
    yield HealthProblem(
        check="sample_ratio",
        title="Traffic does not match the weights",
        text=f"{primary.arms[mismatch.arm]} has {mismatch.units:,} units{when}, where its weights "
        f"should have given it about {mismatch.expected:,.0f}. The arms may hold different kinds "
        f"of people. Most likely {cause}.",
        serious=True,
    )


def two_arms(checkup: Checkup) -> Iterator[HealthProblem]:
    units = checkup.primary.units
    conflicts = Conflict.objects.filter(experiment=checkup.experiment).count()
    if conflicts <= CONFLICTS_SHOWN * units:
        return
    yield HealthProblem(
        check="two_arms",
        title="Units were seen in two arms",
        text=f"{conflicts:,} of {units:,} units saw more than one arm. Each counts under its "
        "first, which makes the arms look more alike than they are. Most likely an SDK evaluates "
        "locally without remembering arms, or people are enrolled under two ids before those "
        "are linked.",
        serious=conflicts >= max(CONFLICTS_FEW, CONFLICTS_SERIOUS * units),
    )
