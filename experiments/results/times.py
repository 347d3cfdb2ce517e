"""When an experiment's cells ran, by the calendar and by each arm's own clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from experiments.durations import DAY_US
from experiments.metrics.account_measurements import AccountMeasurement
from experiments.metrics.measurements import Measurement
from experiments.metrics.tallies import utc_offset_us
from experiments.models import Arm, Experiment, Pause, Period
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.stats import Times
from experiments.stats.aggregates.cells import Floats


@dataclass(frozen=True)
class History:
    """What dates the cells of any of an experiment's metrics."""

    experiment: Experiment
    arms: Sequence[Arm]
    periods: Sequence[Period]
    pauses: Sequence[Pause]
    now: datetime

    @property
    def arm_days(self) -> Floats:
        """Each arm's days in the test, less the time paused since it was added."""
        days = self.experiment.days_running(self.now)
        return np.maximum(days - self._days_late, 0)

    def times(self, measurement: Measurement) -> Times:
        """Each row of its cells is the part of one period that lies in one day."""
        period, day = measurement.rows
        if isinstance(measurement, AccountMeasurement):  # whose rows each span the whole test
            days = self.experiment.days_running(self.now)
            return replace(Times.filling(len(period), days, self.arm_days), is_pooled=True)
        offset = utc_offset_us(self.experiment)
        midnight = day * DAY_US - offset
        edges = [*(one.started_at for one in self.periods), self.now]
        edges_us = np.array([to_microseconds(edge) for edge in edges])
        # An SDK may enrol under a period that has ended. Such a row has no length of its own.
        start, end = (np.clip(edges_us[period + n], midnight, midnight + DAY_US) for n in (0, 1))
        began = self._running_days(start)

        launch_day = (self._launch_us + offset) // DAY_US
        launch_date = from_microseconds(launch_day * DAY_US).date()
        monday_us = (launch_day - launch_date.weekday()) * DAY_US - offset
        return Times(
            start=(np.minimum(start, midnight + DAY_US - 1_000_000) - monday_us) / DAY_US,
            length=np.maximum(self._running_days(end) - began, 0),
            age=np.maximum(began[:, None] - self._days_late, 0),
            monday=launch_date - timedelta(days=launch_date.weekday()),
        )

    @property
    def _launch_us(self) -> int:
        return to_microseconds(self.experiment.started_at or self.now)

    @property
    def _days_late(self) -> Floats:
        """The test's age when each arm was added."""
        added = [to_microseconds(arm.added_at) if arm.added_at else 0 for arm in self.arms]
        return self._running_days(np.array(added))

    def _running_days(self, moments_us: np.ndarray) -> Floats:
        """The test's age at each moment: the days since its launch, less those spent paused."""
        running_us = np.maximum(moments_us - self._launch_us, 0)
        for pause in self.pauses:
            began, ended = map(to_microseconds, (pause.started_at, pause.ended_at or self.now))
            running_us -= np.clip(moments_us - began, 0, max(ended - began, 0))
        return running_us / DAY_US
