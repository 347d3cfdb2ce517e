"""Checks on how units came to their arms."""

from collections.abc import Iterator

from experiments.stats.estimation.sample_ratio import find_mismatch
from experiments.stats.results import HealthProblem

from .checkup import Checkup


def sample_ratio(checkup: Checkup) -> Iterator[HealthProblem]:
    experiment, primary, periods = checkup.experiment, checkup.primary, checkup.periods
    if experiment.is_pool:  # its members are dealt out in whole numbers, not drawn
        return
    counts, weights = primary.counts, checkup.weights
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
