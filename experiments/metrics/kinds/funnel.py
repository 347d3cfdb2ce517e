from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments.limits import MAX_EVENT_LENGTH
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.details import ListedUnits, Lists, summed
from experiments.stats.aggregates.moments import ARM, COUNT, Y_SIZE, Integers, Moments
from experiments.stats.aggregates.screening import Screen
from experiments.stats.results import FunnelStep

from . import conversion
from ._details import Details
from ._kind import Kind

MOST_STEPS = 10
REACHED = Y_SIZE  # the key that holds the number of steps


def check_steps(metric: Any) -> Iterator[tuple[str, str]]:
    steps = metric.steps
    if not isinstance(steps, list) or not 2 <= len(steps) <= MOST_STEPS:
        yield "steps", f"List 2 to {MOST_STEPS} events in their order, such as cart, pay."
    elif not all(_is_name(one) for one in steps):
        yield "steps", f"Each step is an event's name, of 1 to {MAX_EVENT_LENGTH} characters."
    elif len(set(steps)) < len(steps):
        yield "steps", "Each step must be a different event."


def _is_name(step: object) -> bool:
    return isinstance(step, str) and bool(step.strip()) and len(step) <= MAX_EVENT_LENGTH


def name_last_step(metric: Any) -> None:
    """That is the event whose absence, or fall, the health checks look for."""
    if not any(check_steps(metric)):
        metric.event = metric.steps[-1]


def steps_reached(lists: Lists, steps: int) -> Integers:
    """Taking each step at its earliest chance leaves the most time for the rest.

    An observation with a rough time counts if it may have come after the step before it.
    """
    step, earliest, latest = lists.numbers.reshape(-1, 3).T
    owners, units = lists.owners[::3], len(lists.lengths)
    reached, since = np.zeros(units, np.int64), np.full(units, -np.inf)
    for number in range(steps):
        may_follow = (step == number) & (latest >= since[owners])
        first = np.full(units, np.inf)
        np.minimum.at(first, owners[may_follow], earliest[may_follow])
        since = np.maximum(since, first)
        reached += np.isfinite(since)
    return reached


class Steps(Details):
    listed = "{step} || ',' || (o.occurred_us - a.exposed_us) || ',' || ({latest} - a.exposed_us)"
    among = "{any_step}"
    column = "steps_reached"

    def outcomes(self, metric: Any, outcomes: Floats, lists: Lists) -> Floats:
        return 1.0 * (steps_reached(lists, len(metric.steps)) == len(metric.steps))

    def groups(self, metric: Any, units: ListedUnits) -> Moments:
        keys = units.keys_by_arm()
        keys[REACHED] = steps_reached(units.lists, len(metric.steps))
        return summed(keys[:, keys[REACHED] > 0], {COUNT: 1.0})

    def exported(self, metric: Any, lists: Lists) -> list[float]:
        return steps_reached(lists, len(metric.steps)).tolist()

    def summary(
        self, metric: Any, by_arm: Moments, screen: Screen, everyone: Moments, arms: int
    ) -> dict[str, Any]:
        steps = []
        for number, event in enumerate(metric.steps, 1):
            reached = by_arm.sums[COUNT] * (by_arm.keys[REACHED] >= number)
            units = np.bincount(by_arm.keys[ARM], reached, arms)
            steps.append(FunnelStep(event=event, units=tuple(map(int, units))))
        return {"steps": tuple(steps)}


KIND = Kind(
    position=6,
    label="The share of units that take several steps in order",
    before_event="Share with, in order,",
    fields=("steps", "filters", "window_hours", "delay_hours"),
    check=check_steps,
    complete=name_last_step,
    aggregate=conversion.KIND.aggregate,  # of the last step, which serves as a unit's history
    details=Steps(),
    is_simple=False,
    is_rate=True,
    is_capped=False,
)
