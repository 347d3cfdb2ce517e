"""Values in a finished test's file that look broken."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from experiments.metrics.kinds import Kind
from experiments.stats import Cells
from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.moments import Moments, Y
from experiments.stats.aggregates.screening import Decision, Part, Rule, Screen, screen
from experiments.stats.decision.suspect_values import (
    CAUSES,
    CHECK,
    TITLE,
    describe_suspects,
    report_suspects,
)
from experiments.stats.results import HealthProblem, Results, Verdict
from experiments.transfer.reading.options import Question

# Of two arms with this many units, one spreads this many times as widely only by a fault.
UNEQUAL_SPREAD = 10
FEWEST_UNITS = 100


def screen_file(moments: Moments, kind: Kind, question: Question) -> Screen:
    """`--extremes` rules on all the suspects that the file has. Totals show no single values."""
    if question.count or not kind.is_capped:
        return Screen([[]], [[]], [[]], [None], None)
    cap = not question.no_cap
    found = screen(moments, [Part(amounts=kind.needs_value)], cap=cap)
    bands = found.suspects[Y]
    if not (bands and question.extremes):
        return found
    limit = bands[-1].top if question.extremes == "real" else bands[0].limit
    part = Part(amounts=kind.needs_value, rulings=[Rule(cast(Decision, question.extremes), limit)])
    return screen(moments, [part], cap=cap)


def with_values_check(
    results: Results, screened: Screen, cells: Cells, question: Question
) -> Results:
    assert results.metric is not None
    arms = [arm.name for arm in results.arms]
    problem = _broken_values(screened, results.metric.name, arms)
    if question.sd and question.extremes != "real":
        problem = _unequal_spread(cells, arms)
    if problem is None:
        return results
    if problem.serious:
        verdict = Verdict("inconclusive", None, "No verdict: some values look broken.")
        results = replace(results, verdict=verdict)
    return replace(results, health=(problem, *results.health))


def _broken_values(screened: Screen, name: str, arms: Sequence[str]) -> HealthProblem | None:
    values = tuple(report_suspects([band], name, name) for band in screened.suspects[Y])
    if not values:
        return None
    facts = " ".join(describe_suspects(one, arms) for one in values)
    fate = "count in full" if screened.caps[Y] is None else "are left out of the lifts"
    text = (
        f"{facts} {CAUSES} For now they {fate}. Set --extremes to wrong if the values are "
        "mistakes, to bots if the units are not people, or to real."
    )
    return HealthProblem(
        check=CHECK, title=TITLE, text=text, serious=screened.serious, values=values
    )


def _unequal_spread(cells: Cells, arms: Sequence[str]) -> HealthProblem | None:
    """In totals, broken values show only as one arm's standard deviation dwarfing another's."""
    count, total = cells.count.sum(0), cells.total.sum(0)
    variance = divide(cells.total_squares.sum(0) - total * divide(total, count), count)
    known = np.flatnonzero((variance > 0) & (count >= FEWEST_UNITS))
    if not known.size:
        return None
    least, most = known[variance[known].argmin()], known[variance[known].argmax()]
    times = np.sqrt(variance[most] / variance[least])
    if times < UNEQUAL_SPREAD:
        return None
    text = (
        f"Values in {arms[most]} spread {times:,.0f} times as widely as in {arms[least]}. {CAUSES} "
        "Analyse a file with a row for each unit to see them, or set --extremes to real."
    )
    return HealthProblem(check=CHECK, title=TITLE, text=text, serious=True)
