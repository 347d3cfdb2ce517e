"""How much time a test's data speak for."""

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.times import INSTANT, WEEK, Times

from .plans import Plan


def open_days(closed: Floats, enrolled: Floats, times: Times) -> Floats:
    """How many days' units still have open windows. `closed` may stop short of the last period."""
    units = enrolled.sum(-1)
    still_open = units.copy()
    still_open[..., : closed.shape[-2]] -= closed.sum(-1)
    return np.vecdot(times.length, divide(np.maximum(still_open, 0), units))


def days_covered(
    plan: Plan, days: Floats, closed_days: Floats, enrolled: Floats, times: Times
) -> Floats:
    """The days that a verdict would speak for: the test's longest, unless it ends before that.

    `fixed` has no minimum, and may end within its first week. And any test has ended, as after a
    mailing, once no unit has come for longer than units came.
    """
    may_end = (closed_days < WEEK - INSTANT) & (not plan.rules.adaptive)
    covered = np.where(may_end, closed_days, plan.max_days)
    came = ((times.age[..., 0] + times.length) * enrolled.any(-1)).max(-1, initial=0)
    return np.where(days > 2 * came, np.minimum(came, covered), covered)
