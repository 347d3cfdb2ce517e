"""Guardrails, with arms compared only within contexts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.cells import Flags
from experiments.stats.decision.guardrails import Guard, judge
from experiments.stats.decision.reviews import Review

from .findings import Findings


def by_row(guard: Guard, among: Flags | bool = True) -> Guard:
    """A row for each period in each of these contexts, so that each has a level of its own."""
    times = guard.times
    assert times is not None
    period, context = np.nonzero(guard.cells.count.any(-1) & among)
    start, length, age = (values[period] for values in (times.start, times.length, times.age))
    times = replace(times, start=start, length=length, age=age)
    return replace(guard, cells=guard.cells[period, context], times=times)


def judge_rule(guards: Sequence[Guard], findings: Findings, overall: Review) -> tuple[Flags, Flags]:
    """As `judge`, but each arm of the rule also answers for the units that it would be given."""
    harmed, cleared = overall.harmed.copy(), overall.cleared.copy()
    if not guards or not findings.has_rule:
        return harmed, cleared
    arms = findings.rule.arms(findings.contexts)
    for arm in np.unique(arms[arms > 0]):
        own = [by_row(guard, arms == arm) for guard in guards]
        harms, clears = judge(own, overall.look.changes, overall.active.shape, overall.plan.alpha)
        harmed[:, arm] |= harms[:, arm]
        cleared[:, arm] = clears[:, arm]
    return harmed, cleared
