"""Checks on a personalised experiment's attributes."""

from collections.abc import Iterator

import numpy as np

from experiments.metrics.codings import name_codes
from experiments.metrics.context_measurements import ContextMeasurement
from experiments.serving.context_weights import codes_of
from experiments.stats.aggregates.arrays import divide
from experiments.stats.estimation.sample_ratio import find_mismatch
from experiments.stats.results import HealthProblem
from experiments.wording import in_words, quoted
from manyarm_rules.contexts import count_codes

from .checkup import Checkup
from .inheritance import count_updates

ENOUGH_UNITS = 1_000


def context_ratio(checkup: Checkup) -> Iterator[HealthProblem]:
    """An arm may lose units on one kind of device, too few to show in its total."""
    primary = checkup.primary
    if not isinstance(primary, ContextMeasurement):
        return
    counts, expected = primary.counts_by_context.sum(0), checkup.due_by_context.sum(0)
    # The level falls with the root of the looks, so this shares it between the attributes.
    looks = (count_updates(checkup.experiment) + 1) * len(primary.codings) ** 2
    for coding, codes in zip(primary.codings, codes_of(primary.codings).T, strict=True):
        has_code = np.arange(count_codes(coding))[:, None] == codes
        by_code, due = has_code @ counts, has_code @ expected
        mismatch = find_mismatch(by_code, divide(due, due.sum(-1, keepdims=True)), looks)
        # A fault in the totals is the sample-ratio check's to report.
        if mismatch is None or (code := mismatch.period) is None:
            continue
        value = quoted(name_codes(coding)[code - 1]) if code else "missing or rare"
        arm = primary.arms[mismatch.arm]
        yield HealthProblem(
            check="context_ratio",
            title="One group's traffic does not match its weights",
            text=f"Where {coding['name']} is {value}, {arm} has {mismatch.units:,} units, but its "
            f"weights should have given it about {mismatch.expected:,.0f}. Most likely an arm "
            "fails for these units before its exposure is recorded, or their attributes change "
            "between the choice of an arm and its exposure.",
            serious=True,
            extent={f"{coding['name']} {code} {arm.key}": mismatch.misplaced},
        )
        return


def idle_attributes(checkup: Checkup) -> Iterator[HealthProblem]:
    primary = checkup.primary
    if not isinstance(primary, ContextMeasurement) or primary.units < ENOUGH_UNITS:
        return
    if idle := [coding["name"] for coding in primary.codings if count_codes(coding) == 1]:
        yield HealthProblem(
            check="idle_attributes",
            title="An attribute to personalise by is not arriving",
            text=f"No common value of {in_words(list(map(quoted, idle)), 'or')} has come with "
            "the units, so it cannot be used. Send it among the attributes of each assignment, "
            "under exactly that name, as text, a flag or a number.",
            serious=False,
            extent=dict.fromkeys(idle, 1.0),
        )
