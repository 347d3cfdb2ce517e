"""Checks on how units came to their arms."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from experiments.stats.estimation.sample_ratio import find_mismatch
from experiments.stats.results import HealthProblem

from .checkup import Checkup
from .inheritance import count_updates


def sample_ratio(checkup: Checkup) -> Iterator[HealthProblem]:
    experiment, primary, periods = checkup.experiment, checkup.primary, checkup.periods
    if experiment.is_pool:  # its members are dealt out in whole numbers, not drawn
        return
    counts, weights = primary.counts, checkup.weights
    mismatch = find_mismatch(counts, weights, looks=count_updates(experiment) + 1)
    if mismatch is None:
        return
    when = ""
    if mismatch.period is not None:
        began = periods[mismatch.period].started_at
        time = "" if experiment.cadence == experiment.Cadence.NIGHTLY else f" at {began:%H:%M}"
        when = f" in the period that began on {began:%Y-%m-%d}{time} (UTC)"
    if mismatch.units < mismatch.expected:
        side = "short"
        cause = "that arm fails, redirects or is blocked before its exposure is recorded"
    else:
        side = "over"
        cause = "a cache or a bot repeats one arm, or an import used other weights"
    yield HealthProblem(
        check="sample_ratio",
        title="Traffic does not match the weights",
        text=f"{primary.arms[mismatch.arm]} has {mismatch.units:,} units{when}, where its weights "
        f"should have given it about {mismatch.expected:,.0f}. The arms may hold different kinds "
        f"of people. Most likely {cause}.",
        serious=True,
        extent={f"{primary.arms[mismatch.arm].key} {side}": mismatch.misplaced},
    )


def imported_split(checkup: Checkup) -> Iterator[HealthProblem]:
    """An import gives each day its own shares as weights, if they moved."""
    days = [period.weights for period in checkup.periods if period.imported]
    if all(weights == days[0] for weights in days):
        return
    shares = np.array(list(zip_longest(*days, fillvalue=0)))
    arm = int((shares.max(axis=1) - shares[:, 0]).argmax())
    yield HealthProblem(
        check="imported_split",
        title="The imported split changed over time",
        text=f"{checkup.primary.arms[arm]} had from {shares[arm].min():.0%} to "
        f"{shares[arm].max():.0%} of a day's units, so arms are compared within days. That is "
        "right for a bandit or a ramp-up. If the split was never changed, units were lost.",
        serious=False,
        extent={"swing": float(np.ptp(shares, axis=1).max())},
    )
