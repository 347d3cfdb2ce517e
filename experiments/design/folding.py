"""Which periods are counted together, so that an update's work does not grow with the updates."""

from datetime import datetime, timedelta

from experiments.durations import DAY_US
from experiments.metrics.tallies import utc_offset_us
from experiments.models import Experiment
from experiments.models.fields import to_microseconds
from experiments.stats.aggregates.folds import are_close

FIRST_PERIODS = 24  # these stay apart, as do all of a nightly test's
# A fold lasts at most this share of the test's age, so that early changes can still be seen.
SHARE_OF_AGE = 0.1


def fold_to_join(experiment: Experiment, weights: list[float], now: datetime) -> int | None:
    """The first period of the fold that a new period joins, or None if it begins one."""
    last = experiment.period
    if experiment.cadence == Experiment.Cadence.NIGHTLY or not last or last.number < FIRST_PERIODS:
        return None
    if experiment.randomise_by:  # its periods are few, and hold whole accounts
        return None
    first = experiment.periods.get(number=last.fold) if last.fold else last
    if first.imported or not are_close(first.weights, weights):
        return None
    return first.number if counts_as_one(experiment, first.started_at, now) else None


def counts_as_one(experiment: Experiment, earlier: datetime, later: datetime) -> bool:
    """Whether two moments are on one local day, and close for a test of that age."""
    age = timedelta(days=experiment.days_running(later))
    same_day = local_day(experiment, earlier) == local_day(experiment, later)
    return same_day and later - earlier < SHARE_OF_AGE * age


def local_day(experiment: Experiment, moment: datetime) -> int:
    return (to_microseconds(moment) + utc_offset_us(experiment)) // DAY_US
