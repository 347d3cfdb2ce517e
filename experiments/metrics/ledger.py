"""What an always-on experiment carries from one update to the next, as old rows are let go."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Self

import msgspec
from django.conf import settings
from msgspec import Meta, Struct

from experiments.models import Experiment, Period
from experiments.stats.always_on.memory import MOST_ROWS

LONGEST_MEMORY = timedelta(days=56)  # of closed windows
PERSONALISED_ROWS = 120  # each has cells for every context


class Ledger(Struct, frozen=True):
    first_period: Annotated[int, Meta(ge=1)] = 1  # updates read from here on
    units: int = 0  # before that period
    responders: int = 0
    total: float = 0.0
    # The gain over an even split, and what that split would have given, by the outcomes that
    # had come at the time. They have been counted for the periods before `counted_period`, and
    # for `counted_units` of that one's.
    gain: float = 0.0
    even_total: float = 0.0
    counted_period: int = 1
    counted_units: float = 0.0
    usual_lag: float = 0.0  # see `stats.always_on.falls`

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        return msgspec.convert(experiment.ledger, cls)


def least_memory(experiment: Experiment) -> timedelta:
    """Whatever the retention, so that some windows close before their units are let go."""
    return 2 * timedelta(microseconds=experiment.hold_us or 0)


def folds_to_forget(experiment: Experiment, periods: Sequence[Period], now: datetime) -> int:
    """How many of these, the first periods of the folds that were read, are now too old."""
    starts, hold = [period.started_at for period in periods], least_memory(experiment) / 2
    most = PERSONALISED_ROWS if experiment.personalise_by else MOST_ROWS
    by_rows = min(len(starts) - most, bisect_right(starts, now - hold) - most // 2)
    memory = LONGEST_MEMORY + hold
    if days := settings.MANYARM_RETENTION_DAYS:  # two days short, to be ahead of expiry
        memory = max(min(memory, timedelta(days=days - 2)), 2 * hold)
    return max(by_rows, bisect_right(starts, now - memory) - 1, 0)
