"""How long a quick test waits for a unit's outcome, when the metric's window outlasts the test.

To count every open window would favour an arm that merely converts sooner. So a unit counts in
the verdict once it is old enough that, in the slowest arm, nearly all outcomes have come.
"""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import numpy as np
from django.db.models import OuterRef, Q, Subquery

from experiments.durations import DAY_US, HOUR_US, SECOND_US
from experiments.metrics.events import events_of, hours_to_close, is_net
from experiments.metrics.kinds import is_rate
from experiments.models import Assignment, Experiment, Observation
from experiments.models.fields import to_microseconds

from .cadence import is_quick

SAMPLE = 400  # of the first units with an outcome, who have had longest to show a delay
# Where outcomes die away steadily, 99% have come by twice this quantile of their delays. Where
# they have not begun to, twice it is more than the test's age, and no unit counts yet.
QUANTILE, MARGIN = 0.9, 2


class Wait(NamedTuple):
    span_us: int | None = None  # None where windows are waited for in full
    is_too_short: bool = False  # time ran out with outcomes still coming, so nothing is proved


def window_outlasts(experiment: Experiment) -> bool:
    """Whether too few windows would close before it ends. A pool's end at each new split.

    Refunds are waited for in full: how soon sales come says nothing of when they come back.
    """
    if not is_quick(experiment) or experiment.is_pool or is_net(experiment.metric):
        return False
    return hours_to_close(experiment.metric) * HOUR_US > _half_us(experiment)


def wait_for_outcomes(experiment: Experiment, now: datetime) -> Wait:
    if not window_outlasts(experiment):
        return Wait()
    by_arm = _delays_by_arm(experiment, to_microseconds(now)).values()
    span_us = round(MARGIN * max((np.quantile(one, QUANTILE) for one in by_arm), default=0))
    if span_us > _half_us(experiment) and experiment.days_running(now) >= experiment.max_days:
        return Wait(_half_us(experiment), is_too_short=True)
    return Wait(span_us)


def _half_us(experiment: Experiment) -> int:
    return round(experiment.max_days * DAY_US / 2)


def _delays_by_arm(experiment: Experiment, now_us: int) -> dict[int, list[int]]:
    """From exposure to a unit's last event or, for a rate, to its first."""
    metric = experiment.metric
    events = Observation.objects.filter(
        Q(experiment=None) | Q(experiment=experiment),
        unit=OuterRef("unit"),
        event=events_of(metric)[0],
        occurred_us__gt=OuterRef("exposed_us") + round(metric.delay_hours * HOUR_US) - SECOND_US,
        occurred_us__lte=now_us,
    ).order_by("occurred_us" if is_rate(metric) else "-occurred_us")
    units = Assignment.objects.filter(experiment=experiment).order_by("exposed_us")
    timed = units.annotate(outcome_us=Subquery(events.values("occurred_us")[:1]))
    sample = timed.filter(outcome_us__isnull=False).values_list("arm", "exposed_us", "outcome_us")
    delays = defaultdict(list)
    for arm, exposed_us, outcome_us in sample[:SAMPLE]:
        delays[arm].append(max(outcome_us - exposed_us, 0))
    return delays
