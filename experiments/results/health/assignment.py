"""Checks on how units came to their arms."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from experiments.stats.aggregates.cells import Flags
from experiments.stats.aggregates.parts import Parts, option_label
from experiments.stats.estimation.sample_ratio import Mismatch, find_mismatch
from experiments.stats.results import HealthProblem
from experiments.wording import quoted

from .checkup import Checkup
from .inheritance import count_updates


def sample_ratio(checkup: Checkup) -> Iterator[HealthProblem]:
    if checkup.experiment.is_pool:  # its members are dealt out in whole numbers, not drawn
        return
    counts, weights, groupings = checkup.primary.drawn, checkup.weights, _groupings(checkup)
    # The level falls with the root of the looks, so this shares it among the groupings.
    looks = (count_updates(checkup.experiment) + 1) * len(groupings) ** 2
    for labels, members in groupings:
        if mismatch := find_mismatch(counts @ members.T, weights @ members.T, looks):
            yield _describe(checkup, mismatch, *labels[mismatch.arm])
            return


def _groupings(checkup: Checkup) -> list[tuple[list[tuple[str, str]], Flags]]:
    """The arms, then each factor's options: their keys and names, and the arms in each.

    A broken option loses a few units from each of many arms, which arm by arm looks like chance.
    """
    experiment, arms = checkup.experiment, checkup.primary.arms
    groupings = [([(arm.key, str(arm)) for arm in arms], np.eye(len(arms), dtype=bool))]
    if len(names := list(experiment.factors or ())) > 1:
        parts = Parts.of([experiment.options_of(arm) for arm in arms])
        for factor, (name, options) in enumerate(zip(names, parts.options, strict=True)):
            keys = [f"{name} {quoted(option_label(option))}" for option in options]
            groupings.append(([(key, f"The {key}") for key in keys], parts.members(factor)))
    return groupings


def _describe(checkup: Checkup, mismatch: Mismatch, key: str, name: str) -> HealthProblem:
    experiment, periods = checkup.experiment, checkup.periods
    when, drawn = "", "accounts" if experiment.randomise_by else "units"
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
    return HealthProblem(
        check="sample_ratio",
        title="Traffic does not match the weights",
        text=f"{name} has {mismatch.units:,} {drawn}{when}, where its weights "
        f"should have given it about {mismatch.expected:,.0f}. The arms may hold different kinds "
        f"of people. Most likely {cause}.",
        serious=True,
        extent={f"{key} {side}": mismatch.misplaced},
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
