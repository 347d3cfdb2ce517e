"""One metric in an experiment that draws accounts. Its figures are for each user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from experiments.models import Arm, Metric, Period, Ruling
from experiments.stats.accounts import cohorts, fading
from experiments.stats.accounts.outcomes import (
    AccountOutcomes,
    account_outcomes,
    comparable,
    linearised_outcomes,
)
from experiments.stats.aggregates.cells import Floats, Indices
from experiments.stats.aggregates.moments import CONTEXT, COUNT, SEGMENT, WINDOW, Moments, Window
from experiments.stats.results import Observed

from .kinds import OwnFigure, kind_of
from .measurements import Measurement


@dataclass(frozen=True, kw_only=True)
class AccountMeasurement(Measurement):
    """In its tally a cohort stands where a period would, and days are not kept apart."""

    cohort_of_period: Indices
    by_day: Moments  # everyone, by the day of their exposure too

    @classmethod
    def of(
        cls,
        metric: Metric,
        arms: Sequence[Arm],
        periods: Sequence[Period],
        tally: Moments,
        rulings: Sequence[Ruling],
    ) -> Self:
        of_period = cohorts.cohort_of_each([period.weights for period in periods])
        tally = cohorts.in_cohorts(tally, of_period)
        return cls(
            metric,
            arms,
            len(periods),
            cohorts.without_days(tally),
            rulings,
            cohort_of_period=of_period,
            by_day=tally.where(tally.keys[SEGMENT] == 0),
        )

    @cached_property
    def accounts(self) -> Floats:
        """Those with an enrolled user, shaped (periods, arms)."""
        return cohorts.count_accounts(self.everyone, (self.periods, len(self.arms)))

    @property
    def drawn(self) -> Floats:
        return self.accounts

    @property
    def largest_share(self) -> float:
        _, account = np.unique(self.everyone.keys[CONTEXT], return_inverse=True)
        users = np.bincount(account, self.everyone.sums[COUNT])
        return float(users.max(initial=0)) / max(self.units, 1)

    @property
    def accounts_to_wait(self) -> int:
        """How many more must be drawn under the present weights before those may move."""
        live = sum(arm.retired_at is None for arm in self.arms)
        present = self.accounts[self.cohort_of_period[-1]].sum()
        return cohorts.accounts_to_wait(present, self.accounts.sum(), live)

    def fade(self, arm: int) -> fading.Fade | None:
        kind = kind_of(self.metric)
        if isinstance(kind.details, OwnFigure):
            return None
        closed = self.screen.apply(self.by_day.where(self.by_day.keys[WINDOW] == Window.CLOSED))
        return fading.fade(closed, (self.periods, len(self.arms)), arm, is_ratio=kind.is_ratio)

    def _outcomes(self, moments: Moments, rows: int) -> AccountOutcomes:
        kind, shape = kind_of(self.metric), (rows, len(self.arms))
        is_detail = moments.keys[SEGMENT] < 0
        units = self.screen.apply(moments.where(~is_detail))
        if not isinstance(kind.details, OwnFigure):
            return account_outcomes(units, shape, kind.outcomes_from_sums, is_ratio=kind.is_ratio)
        details = kind.details.screened(moments.where(is_detail), self.screen)
        details, accounts = comparable(details, shape)
        found = kind.details.compared(self.metric, units.by_cell(units.sums[COUNT], shape), details)
        return linearised_outcomes(found, details, accounts)

    def _observed(self, segment: int) -> tuple[Observed, ...]:
        counts = cohorts.count_accounts(self._segment(segment), (self.periods, len(self.arms)))
        return tuple(
            replace(arm, accounts=int(accounts))
            for arm, accounts in zip(super()._observed(segment), counts.sum(0), strict=True)
        )
