"""How an experiment would go on stated traffic: is it enough, and what does each method cost?"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import numpy as np
from django.core.cache import cache

from experiments.durations import MINUTES, is_short
from experiments.metrics.kinds import is_rate
from experiments.models import Experiment
from experiments.stats import (
    METHODS,
    Plan,
    Simulation,
    Traffic,
    detectable_difference,
    initial_weights,
    sample_size,
    simulate,
)
from experiments.stats.accounts.outcomes import FEWEST_ACCOUNTS
from experiments.stats.accounts.sizes import effective_users
from experiments.stats.aggregates.parts import worth_in_options
from experiments.stats.simulation.audiences import Audience
from experiments.stats.simulation.option_gains import option_gains
from experiments.stats.simulation.personalising import Outcome, compare_personalising
from experiments.stats.simulation.traffic import WEEKEND

USUAL_POWER = 0.8
UPDATES_A_DAY = {"nightly": 1, "hourly": 24, "minutely": 24 * 60}
ALWAYS_ON_RUNS = 20
MOST_STEPS, STEP_MINUTES = 72, (1, 2, 5, 10, 20, 40)
KEEP_SECONDS = 24 * 3600
PERSONALISED_RUNS = 8

Found = TypeVar("Found")


@dataclass(frozen=True)
class AccountFigures:
    """All that will reach it, the largest one's share of users, and colleagues' correlation."""

    count: int
    largest: float | None
    likeness: float


@dataclass(frozen=True)
class Figures:
    """`daily_units` are those who reach the experiment, before its shares turn some away."""

    baseline: float
    sd: float
    daily_units: float
    accounts: AccountFigures | None = None


@dataclass(frozen=True, kw_only=True)
class Supposed:
    """How one arm differs from the rest: by `lift` practical differences, for good.

    On its first day its mean is higher by the share `novelty`, which halves every `half_life`
    days. At weekends it is higher than on other days by the share `weekend`. With factors, the
    lift is that of each factor's best option, and the rest holds for the best combination.
    """

    lift: float = 1
    novelty: float = 0
    half_life: float = 2
    weekend: float = 0
    launch_weekday: int = 0  # Monday is 0


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What a classic test would need, at the split that this plan starts with or keeps.

    The arm with the `least_share` of the units sets the pace. `units_needed` counts all arms.
    """

    entering: float
    units_needed: int
    days_needed: float
    detectable: float
    enough: bool
    least_share: float
    is_even: bool
    power: float
    stops_short: bool  # a set number of units ends it before it has enough
    option_days: float | None = None  # with factors, to compare the options of each
    # By account, units are effective ones. These are the accounts that enter, and those needed.
    accounts: int | None = None
    accounts_needed: int | None = None
    effective_units: int | None = None


def rate_sd(rate: float, practical_difference: float) -> float:
    """A rate of exactly 0 or 1 would promise an answer from no data, so keep clear of both."""
    margin = min(practical_difference, 0.5)
    rate = min(max(rate, margin), 1 - margin)
    return math.sqrt(rate * (1 - rate))


def outlook(experiment: Experiment, figures: Figures) -> Outlook:
    """Raises ValueError, naming the figure, if no plan can be made from them."""
    entering = _entering(experiment, figures)
    arms = list(experiment.arms.all())
    plan = experiment.plan(arms)
    share = _least_share(plan, len(arms))
    power = plan.parameter("power") if "power" in plan.rules.parameters else USUAL_POWER
    test = (figures.sd, len(arms), plan.alpha, power)
    wanted = sample_size(plan.practical_difference, *test)
    needed = math.ceil(round(max(wanted, plan.required_units or 0) / share, 6))
    reached = min(entering * plan.max_days * share, plan.required_units or math.inf)
    stops_short = (plan.required_units or math.inf) < wanted
    found = Outlook(
        entering=entering,
        units_needed=needed,
        days_needed=needed / entering,
        detectable=detectable_difference(reached, *test),
        enough=needed / entering <= plan.max_days and not stops_short,
        least_share=share,
        is_even=math.isclose(share, 1 / len(arms)),
        power=power,
        stops_short=stops_short,
        option_days=_units_for_options(plan, figures.sd, power) / entering or None,
    )
    if figures.accounts is None:
        return found
    accounts = max(round(figures.accounts.count * experiment.entering_share), 1)
    in_proportion = accounts * found.days_needed / plan.max_days
    needed = math.ceil(max(in_proportion, FEWEST_ACCOUNTS / share))
    return replace(
        found,
        enough=found.enough and accounts >= needed,
        accounts=accounts,
        accounts_needed=needed,
        effective_units=round(entering * plan.max_days),
    )


def _entering(experiment: Experiment, figures: Figures) -> float:
    """The units a day or, where accounts are drawn, the independent ones that they are worth."""
    share, days, accounts = experiment.entering_share, experiment.max_days, figures.accounts
    if not share:
        raise ValueError("The traffic share is 0%, so nobody would enter.")
    if accounts is None:
        return figures.daily_units * share
    users, count = figures.daily_units * share * days, accounts.count * share
    return effective_users(users, count, accounts.largest, accounts.likeness) / days


def _units_for_options(plan: Plan, sd: float, power: float) -> int:
    """Every unit counts for one option of every factor, so the largest factor sets the pace."""
    if plan.shared_parts is None:
        return 0
    options = max(map(worth_in_options, plan.shared_parts.options))
    return options * sample_size(plan.practical_difference, sd, options, plan.alpha, power)


def _least_share(plan: Plan, arms: int) -> float:
    share = float(initial_weights(plan, arms).min())
    if "epsilon" in plan.rules.parameters:  # all that an arm gets while another leads
        return min(share, max(plan.parameter("epsilon") / arms, plan.parameter("floor")))
    return share


def play_always_on(
    experiment: Experiment, figures: Figures, supposed: Supposed
) -> tuple[Simulation, ...]:
    """Its first weeks, and those of an even split that never stops."""
    own = experiment.plan(experiment.listed_arms())
    even = Plan("fixed", own.practical_difference, required_units=1e15)
    plans = [own, replace(even, higher_is_better=own.higher_is_better)]
    return simulate(plans, _traffic(experiment, own, figures, supposed), ALWAYS_ON_RUNS)


def simulated_steps(experiment: Experiment) -> int:
    """The updates a day that are played: one, but for a short test that is updated more often."""
    if not is_short(experiment.max_days):
        return 1
    minutes = experiment.max_days * MINUTES["day"]
    step = next(step for step in STEP_MINUTES if minutes <= MOST_STEPS * step)
    steps = min(MINUTES["day"] // step, UPDATES_A_DAY[experiment.cadence])
    return steps if experiment.max_days * steps >= 1 else 1


def _traffic(experiment: Experiment, own: Plan, figures: Figures, supposed: Supposed) -> Traffic:
    """If the last arm, or each factor's best option, is as `supposed`."""
    gain = supposed.lift * own.practical_difference * (1 if own.higher_is_better else -1)
    gains = (
        option_gains(own.shared_parts)
        if own.shared_parts
        else np.eye(len(experiment.listed_arms()))[-1]
    )
    means, changing = figures.baseline + gain * gains, np.maximum(gains, 0) / gains.max()
    shape = "normal"
    if is_rate(experiment.metric):
        shape = "conversion"
        if means.min() < 0 or means.max() > 1:
            raise ValueError("A change of that size would take the rate outside 0 to 100%.")
    elif 0 < means.min() < figures.sd:
        shape = "revenue"  # a spread above the mean comes from many zeros and a long tail
    steps_a_day = simulated_steps(experiment)
    return Traffic(
        means=means.tolist(),
        units_a_day=_entering(experiment, figures),
        days=own.max_days if steps_a_day > 1 else min(math.ceil(own.max_days), 365),
        steps_a_day=steps_a_day,
        kind=shape,
        sd=None if is_rate(experiment.metric) else figures.sd,
        novelty=(supposed.novelty * changing).tolist(),
        half_life=supposed.half_life,
        weekday_effects=np.outer(supposed.weekend * changing, WEEKEND).tolist(),
        launch_weekday=supposed.launch_weekday,
    )


def compare_methods(
    experiment: Experiment, figures: Figures, supposed: Supposed
) -> tuple[Simulation, ...]:
    own = experiment.plan(list(experiment.arms.all()))
    traffic = _traffic(experiment, own, figures, supposed)
    plans = [
        own
        if name == own.method
        else replace(own, method=name, parameters={}, shares=None, required_units=None)
        for name in METHODS
    ]
    return _remembered((plans, traffic), lambda: simulate(plans, traffic))


def play_halves(
    experiment: Experiment, figures: Figures, supposed: Supposed, *, halves_differ: bool
) -> tuple[Outcome, Outcome]:
    """With and without personalising, if each attribute divides the units into halves.

    Where those of the first differ, the supposed gain in one half is a loss in the other.
    """
    if is_short(experiment.max_days):
        raise ValueError("A personalised test is played by the day, and this one is too short.")
    plan = experiment.plan(list(experiment.arms.all()))
    traffic = _traffic(experiment, plan, figures, supposed)
    if "power" in plan.rules.parameters and not plan.required_units:
        test = figures.sd, traffic.arms, plan.alpha, plan.parameter("power")
        plan = replace(plan, required_units=sample_size(plan.practical_difference, *test))
    contexts = np.array(list(product(range(2), repeat=len(experiment.personalise_by))))
    is_opposite = halves_differ & (contexts[:, :1] == 1)
    means = np.where(is_opposite, 2 * figures.baseline - traffic.truth, traffic.truth)
    traffic = replace(traffic, means=means.tolist())
    audience = Audience(traffic=traffic, contexts=contexts, shares=np.ones(len(contexts)))
    rng = np.random.default_rng(0)
    return _remembered(
        (plan, traffic), lambda: compare_personalising(plan, audience, PERSONALISED_RUNS, rng)
    )


def _remembered(inputs: object, work: Callable[[], Found]) -> Found:
    """Seconds of work, and seeded: the same plans on the same traffic give the same answer."""
    key = f"simulation:{hashlib.sha256(repr(inputs).encode()).hexdigest()}"
    if (found := cache.get(key)) is None:
        found = work()
        cache.set(key, found, KEEP_SECONDS)
    return found
