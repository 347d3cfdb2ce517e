"""`manyarm simulate --group`: a test in which kinds of unit respond differently."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from experiments.errors import BadSetting
from experiments.stats import Plan, Traffic
from experiments.stats.aggregates.cells import Floats
from experiments.stats.parameters import check_number
from experiments.stats.simulation.audiences import Audience
from experiments.stats.simulation.personalising import Outcome, compare_personalising

USUAL_RUNS, MOST_RUNS = 20, 10_000
MOST_ARMS = 20


def audience_of(traffic: Traffic, groups: Sequence[tuple[float, Floats]]) -> Audience:
    """Each group has a share of the units and its own means. The rest have the traffic's."""
    shares, means = zip(*groups, strict=True)
    if not min(shares) > 0 or not sum(shares) < 1:
        raise BadSetting("group", "shares must be above 0 and leave some units for --effects.")
    if traffic.arms > MOST_ARMS:
        raise BadSetting("group", f"works with at most {MOST_ARMS} arms.")
    if any(len(row) != traffic.arms for row in means):
        raise BadSetting("group", f"must have an effect for each treatment: {traffic.arms - 1}.")
    return Audience(
        traffic=replace(traffic, means=np.array([*means, traffic.truth[0]])),
        contexts=np.arange(len(groups) + 1)[:, None],
        shares=np.array([*shares, 1 - sum(shares)]),
    )


def simulate_groups(plans: Sequence[Plan], audience: Audience, options: dict[str, Any]) -> str:
    for other in ("chart", "factors"):
        if options[other]:
            raise BadSetting("group", f"does not work with --{other}.")
    runs = USUAL_RUNS if options["runs"] is None else options["runs"]
    check_number("runs", runs, 1, MOST_RUNS)
    rng = np.random.default_rng(options["seed"])
    outcomes: dict[str, Outcome] = {}
    for plan in plans:
        personalised, one_arm = compare_personalising(plan, audience, runs, rng)
        outcomes |= {f"{plan.method}, personalised": personalised, plan.method: one_arm}
    if options["json"]:
        return json.dumps({name: asdict(one) for name, one in outcomes.items()}, indent=2)
    return _table(audience, outcomes)


def _table(audience: Audience, outcomes: dict[str, Outcome]) -> str:
    traffic, first = audience.traffic, next(iter(outcomes.values()))
    updates = f", updated every {first.update_days} days" * (first.update_days > 1)
    lines = [
        f"{share:.0%} of units: {', '.join(f'{mean:.4g}' for mean in means)}."
        for share, means in zip(audience.shares, traffic.truth, strict=True)
    ]
    lines += [
        f"{traffic.units_a_day:,.10g} units a day for {traffic.days} days; "
        f"{first.runs:,} runs{updates}.",
        "",
        f"{'method':<30}{'median days':>12}{'cost':>10}  ends on a rule  loss afterwards",
    ]
    lines += [
        f"{name:<30}{one.median_days:>12.0f}{one.cost:>10,.0f}{one.on_a_rule:>16.0%}"
        f"{one.shortfall * traffic.units_a_day:>11,.1f} a day"
        for name, one in outcomes.items()
    ]
    return "\n".join([*lines, "", "Cost and loss are against giving each group its own best arm."])
