"""One experiment's review as the results that people read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from experiments.stats.aggregates.cells import Cells, Flags, Floats
from experiments.stats.decision.plans import Plan
from experiments.stats.decision.reviews import Review
from experiments.stats.estimation.daily_lifts import lifts_by_day
from experiments.stats.estimation.lifts import compare
from experiments.stats.results import ArmResult, Observed, Results

from .change_sentences import describe_changes
from .forecasts import days_remaining
from .sentences import state_verdict


class Enrolment(NamedTuple):
    """Where cells count effective units: the true ones, and the effective ones that a day adds."""

    units: Floats  # (periods, arms)
    effective_a_day: float


def summarise(
    plan: Plan,
    review: Review,
    cells: Cells,
    *,
    arms: Sequence[Observed],
    days: float,
    early: Cells | None = None,
    held: str = "",
    weights: ArrayLike | None = None,
    enrolment: Enrolment | None = None,
) -> Results:
    """Fill the verdict, the arms, the forecast and the cost.

    `cells` and `early` are those that `review` had. `held` names a problem that blocks the
    verdict, and `weights` are shown in place of the review's when those were not applied.
    """
    fit = review.look.fit
    changes = review.look.changes
    comparisons = compare(
        cells,
        arms,
        practical_difference=plan.practical_difference,
        changes=changes,
        parts=plan.shared_parts,
    )
    shown_weights = review.weights if weights is None else np.asarray(weights, dtype=float)
    gain, precision = review.look.lasting.cautious.against(fit.control)
    chances = review.chance_best
    rows = []
    for index, row in enumerate(comparisons):
        known = fit.ready and fit.count[index] > 0 and review.active[index]
        z = gain[index] * math.sqrt(precision[index] / 2)
        rows.append(
            ArmResult(
                **vars(replace(row, retired=row.retired or not review.active[index])),
                chance_best=float(chances[index]),
                weight=float(shown_weights[index]),
                expected_loss=float(review.expected_loss[index]) if known else None,
                p_value=None if row.difference is None else math.erfc(abs(z)),
            )
        )
    verdict = state_verdict(plan, review, rows, held)

    count = enrolment.units if enrolment else (early or cells).count
    lifts = np.array([row.lift or 0.0 for row in rows])
    effects = lifts * (1 if plan.higher_is_better else -1)
    cost = _cost(count, effects, review.active) if fit.ready else None
    progress, remaining = float(review.progress), None
    if verdict.kind != "collecting":
        remaining = 0.0
    elif fit.ready and days > 0 and not held:
        a_day = enrolment.effective_a_day if enrolment else count.sum() / days
        remaining = days_remaining(review, lifts, a_day)
        if days + remaining < plan.max_days:
            # Evidence comes slowly at first. Where a stop is foreseen, count the days toward it.
            progress = max(progress, days / (days + remaining))
        progress = min(progress, days / (days + float(review.days_to_wait)))
    return Results(
        verdict=verdict,
        arms=tuple(rows),
        days=float(days),
        progress=progress,
        days_remaining=remaining,
        cost=cost,
        waiting=bool(review.waiting) and not held,
        undecided=bool(review.undecided) and not held,
        by_day=lifts_by_day(cells, changes.times),
        changes=describe_changes(review, rows),
    )


def _cost(count: Floats, effects: Floats, active: Flags) -> float:
    """The loss against always serving the best arm."""
    seen = count > 0
    started = np.logical_or.accumulate(seen)
    present = started & (active | np.logical_or.accumulate(seen[::-1])[::-1])
    shortfall = np.where(present, effects, effects.min()).max(-1, keepdims=True) - effects
    return float((count * shortfall).sum())
