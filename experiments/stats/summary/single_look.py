"""The verdict on a finished test, which is looked at once and so needs no practical difference."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Cells, Floats
from experiments.stats.estimation.day_spread import DaySpread, day_spread
from experiments.stats.estimation.estimates import INFORMATIVE_OUTCOMES, estimate
from experiments.stats.estimation.lifts import compare
from experiments.stats.estimation.posteriors import Contest, draw_noise, posterior, wide_prior
from experiments.stats.results import ArmResult, HealthProblem, Observed, Results, Verdict

from .sentences import describe_chance, describe_lift


def single_look(
    cells: Cells,
    arms: Sequence[Observed],
    rng: np.random.Generator,
    *,
    higher_is_better: bool = True,
    alpha: float = 0.05,
    draws: int = 10_000,
) -> Results:
    """Two-sided z-tests of each arm against the control, beside the posterior.

    P-values are multiplied by the number of comparisons (Bonferroni) and intervals widened to
    match, so an interval leaves out zero exactly when its p-value is under `alpha`.
    Periods are days. Where they disagree about an arm, its error allows for that.
    """
    fit = estimate(cells).facing(higher_is_better)
    tests = max(1, len(arms) - 1)
    spreads = [DaySpread(), *(day_spread(cells, arm) for arm in range(1, len(arms)))]
    widen = np.array([spread.widening(alpha / tests) for spread in spreads])
    gain, precision = fit.against(fit.control)
    # One lucky unit in a tiny arm is many standard errors, though it is no evidence.
    enough = divide(fit.count * fit.informative, fit.count.sum()) >= INFORMATIVE_OUTCOMES
    inflation = max(spread.inflation for spread in spreads)
    unsure = replace(fit, information=fit.information / inflation, score=fit.score / inflation)
    # A metric centred on zero, such as profit, has no level to set the prior's width by.
    belief = posterior(unsure, wide_prior(fit, math.sqrt(fit.pooled_variance) / 20))
    contest = Contest(belief, np.ones(len(arms), bool), draw_noise(rng, len(arms), draws))
    shares = normalise(fit.count)

    rows = []
    for index, row in enumerate(compare(cells, arms, alpha=alpha / tests, plain=True, widen=widen)):
        figures = vars(row).copy()
        if row.difference is not None and enough[0] and enough[index]:
            z = gain[index] * math.sqrt(precision[index])
            figures["p_value"] = min(1.0, tests * spreads[index].p_value(z))
        else:
            figures |= {"lift_interval": None, "relative_lift_interval": None}
        rows.append(
            ArmResult(
                **figures,
                chance_best=float(contest.chance_best[index]),
                weight=float(shares[index]),
                expected_loss=float(contest.expected_loss[index]) if fit.ready else None,
            )
        )
    verdict = _verdict(rows, higher_is_better, alpha)
    return Results(verdict=verdict, arms=tuple(rows), health=_disagreement(rows, widen))


def _disagreement(arms: Sequence[ArmResult], widen: Floats) -> tuple[HealthProblem, ...]:
    widened = [
        f"{times:,.1f} times as wide for {arm.name}"
        for arm, times in zip(arms, widen, strict=True)
        if times > 1 and arm.p_value is not None
    ]
    if not widened:
        return ()
    text = (
        "The difference from the control swings from day to day by more than sampling explains, "
        f"so the interval is {' and '.join(widened)}. More days would narrow it."
    )
    title = "The days disagree"
    return (HealthProblem(check="days_disagree", title=title, text=text, serious=False),)


def _verdict(arms: Sequence[ArmResult], higher_is_better: bool, alpha: float) -> Verdict:
    control, sign = arms[0], 1 if higher_is_better else -1
    gains = {arm: sign * (arm.difference or 0) for arm in arms if arm.p_value is not None}
    proved = [arm for arm in gains if (arm.p_value or 0) < alpha]
    if winners := [arm for arm in proved if gains[arm] > 0]:
        best = max(winners, key=gains.__getitem__)
        lift = describe_lift(best, higher_is_better)
        return Verdict("winner", best.key, f"Ship {best.name}: it beats the control by {lift}.")
    if len(proved) == len(arms) - 1:
        others = arms[1].name if len(arms) == 2 else "every other arm"
        return Verdict("keep_control", control.key, f"Keep {control.name}: it beats {others}.")
    if not gains:
        text = "No verdict: the outcomes are too few, or too alike, to compare the arms."
        if (
            control.units
            and all(arm.difference is None for arm in arms)
            and any(arm.mean != control.mean for arm in arms)
        ):
            text = "No verdict: no other arm ran on the same days as the control."
        return Verdict("inconclusive", None, text)
    leader = max([control, *gains], key=lambda arm: arm.chance_best)
    text = (
        f"No clear winner: no arm is proved to beat {control.name}. {leader.name} leads, with "
        f"{describe_chance(leader)} of being best."
    )
    return Verdict("inconclusive", control.key, text)
