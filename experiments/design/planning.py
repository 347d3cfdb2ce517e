"""How an experiment would go on stated traffic: is it enough, and what does each method cost?"""

import hashlib
import math
from dataclasses import dataclass, replace

from django.core.cache import cache

from experiments.metrics.kinds import is_rate
from experiments.models import Experiment
from experiments.stats import (
    METHODS,
    Simulation,
    Traffic,
    detectable_difference,
    sample_size,
    simulate,
)
from experiments.stats.simulation.traffic import WEEKEND

KEEP_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Figures:
    """`daily_units` are those who reach the experiment, before its shares turn some away."""

    baseline: float
    sd: float
    daily_units: float


@dataclass(frozen=True, kw_only=True)
class Supposed:
    """How one arm differs from the rest: by `lift` practical differences, for good.

    On its first day its mean is higher by the share `novelty`, which halves every `half_life`
    days. At weekends it is higher than on other days by the share `weekend`.
    """

    lift: float = 1
    novelty: float = 0
    half_life: float = 2
    weekend: float = 0
    launch_weekday: int = 0  # Monday is 0


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What a classic even split would need, as a yardstick for any method."""

    entering: float
    units_needed: int
    days_needed: float
    detectable: float
    enough: bool


def rate_sd(rate: float, practical_difference: float) -> float:
    """A rate of exactly 0 or 1 would promise an answer from no data, so keep clear of both."""
    margin = min(practical_difference, 0.5)
    rate = min(max(rate, margin), 1 - margin)
    return math.sqrt(rate * (1 - rate))


def outlook(experiment: Experiment, arms: int, figures: Figures) -> Outlook:
    """Raises ValueError, naming the figure, if no plan can be made from them."""
    entering = figures.daily_units * experiment.entering_share
    if not entering:
        raise ValueError("The traffic share is 0%, so nobody would enter.")
    needed = arms * sample_size(experiment.practical_difference, figures.sd, arms, experiment.alpha)
    each = entering * experiment.max_days / arms
    return Outlook(
        entering=entering,
        units_needed=needed,
        days_needed=needed / entering,
        detectable=detectable_difference(each, figures.sd, arms, experiment.alpha),
        enough=needed / entering <= experiment.max_days,
    )


def compare_methods(
    experiment: Experiment, figures: Figures, supposed: Supposed
) -> tuple[Simulation, ...]:
    """Every method, if the last arm is as `supposed` and the others are alike."""
    arms = list(experiment.arms.all())
    own = experiment.plan(arms)
    gain = supposed.lift * own.practical_difference * (1 if own.higher_is_better else -1)
    shape = "normal"
    if is_rate(experiment.metric):
        shape = "conversion"
        if not 0 <= figures.baseline + gain <= 1:
            raise ValueError("A change of that size would take the rate outside 0 to 100%.")
    elif 0 < min(figures.baseline, figures.baseline + gain) < figures.sd:
        shape = "revenue"  # a spread above the mean comes from many zeros and a long tail
    others = len(arms) - 1
    traffic = Traffic(
        means=(*[figures.baseline] * others, figures.baseline + gain),
        units_a_day=figures.daily_units * experiment.entering_share,
        days=min(math.ceil(own.max_days), 365),
        kind=shape,
        sd=None if is_rate(experiment.metric) else figures.sd,
        novelty=(*[0] * others, supposed.novelty),
        half_life=supposed.half_life,
        weekday_effects=(*[[0] * 7] * others, [supposed.weekend * day for day in WEEKEND]),
        launch_weekday=supposed.launch_weekday,
    )
    plans = [
        own
        if name == own.method
        else replace(own, method=name, parameters={}, shares=None, required_units=None)
        for name in METHODS
    ]
    # Seconds of work, and seeded: the same plans on the same traffic give the same answer.
    key = f"simulation:{hashlib.sha256(repr((plans, traffic)).encode()).hexdigest()}"
    if (found := cache.get(key)) is None:
        found = simulate(plans, traffic)
        cache.set(key, found, KEEP_SECONDS)
    return found
