"""When each period of the cells ran."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .cells import Floats

DAY = timedelta(days=1)
WEEK = 7
# In days: a tenth of a second. It keeps rounding from tipping a time over a midnight.
INSTANT = 1e-6


@dataclass(frozen=True)
class Times:
    """All in days. The calendar goes on through a pause, while an arm's age stands still."""

    start: Floats  # (..., periods), since `monday` began
    length: Floats  # (..., periods), less any pause
    age: Floats  # (..., periods, arms): each arm's time in the test when the period began
    monday: date | None = None  # of the week of the launch, if that is known
    is_pooled: bool = False  # the cells are plain totals over several days, which show no change

    @classmethod
    def filling(
        cls, periods: int, days: ArrayLike, arm_days: ArrayLike, launched: datetime | None = None
    ) -> Self:
        """Equally long periods that fill `days`, from a midnight unless `launched` says more."""
        span = np.asarray(days, dtype=float)[..., None]
        length = np.ones(periods) * span / max(periods, 1)
        elapsed = length * np.arange(periods)
        late = span - np.asarray(arm_days)
        age = np.maximum(elapsed[..., None] - late[..., None, :], 0)
        is_pooled = periods == 1 and bool((span > 1.5).all())
        if launched is None:
            return cls(elapsed, length, age, None, is_pooled)
        monday = monday_before(launched)
        return cls(elapsed + (launched - monday) / DAY, length, age, monday.date(), is_pooled)

    @property
    def periods(self) -> int:
        return self.start.shape[-1]

    @property
    def end(self) -> Floats:
        return self.start + self.length

    @property
    def on_weekdays(self) -> Floats:
        """The share of each period that falls on each weekday: (..., periods, 7)."""
        start, length = self.start[..., None], np.maximum(self.length, INSTANT)[..., None]
        return (_days_on_each_weekday(start + length) - _days_on_each_weekday(start)) / length

    def followed_by(self, lengths: Floats, arm_days: Floats) -> Self:
        """One run's times, with more periods. `arm_days` are the arms' ages as those begin."""
        elapsed = lengths.cumsum() - lengths
        return replace(
            self,
            start=np.append(self.start, self.end.max(initial=0) + elapsed),
            length=np.append(self.length, lengths),
            age=np.concatenate([self.age, arm_days + elapsed[:, None]]),
        )


def monday_before(moment: datetime) -> datetime:
    """The midnight that began the moment's week, in its own time zone."""
    return moment.replace(hour=0, minute=0, second=0, microsecond=0) - moment.weekday() * DAY


def _days_on_each_weekday(until: Floats) -> Floats:
    return until // WEEK + np.clip(until % WEEK - np.arange(WEEK), 0, 1)
