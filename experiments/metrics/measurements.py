"""One metric in one experiment, from its tally to the cells and figures that are shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiments.models import Arm, Metric, Ruling
from experiments.stats import compare
from experiments.stats.aggregates import details, folds, screening, segments
from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Flags, Floats
from experiments.stats.aggregates.moments import (
    ARM,
    COUNT,
    SEGMENT,
    WINDOW,
    Y_SIZE,
    Integers,
    Moments,
    Window,
    Y,
)
from experiments.stats.aggregates.outcomes import Outcomes, plain_figures
from experiments.stats.results import MetricSummary, Observed, SegmentResult

from .events import parts_of
from .kinds import OwnFigure, kind_of


def screen_metric(
    metric: Metric, moments: Moments, rulings: Sequence[Ruling] = ()
) -> screening.Screen:
    """A ratio follows its own `cap_outliers`, and not that of its parts."""
    parts = [
        screening.Part(
            amounts=kind_of(part).needs_value and kind_of(part).has_total,
            surely_real=kind_of(part).surely_real,
            bounded=not kind_of(part).is_capped,
            rulings=[one.rule for one in rulings if one.metric_id == part.pk],
        )
        for part in parts_of(metric)
    ]
    return screening.screen(moments, parts, cap=metric.cap_outliers)


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    arms: Sequence[Arm]
    periods: int  # where several are folded together, they count as one
    tally: Moments
    rulings: Sequence[Ruling] = ()  # the experiment's, on any of its metrics

    @cached_property
    def everyone(self) -> Moments:
        return folds.without_balance(self._segment(0))

    @cached_property
    def rows(self) -> Integers:
        """The period and the day of each row of `closed` and `early`.

        A period lasts as long as its weights, which may be weeks. Its days are kept apart, so
        that an effect can be seen to change.
        """
        return self.everyone.rows()

    @cached_property
    def closed(self) -> Outcomes:
        """What verdicts and lifts read."""
        return self._closed(self._compared(0).by_row(self.rows), self.rows.shape[1])

    @cached_property
    def early(self) -> Outcomes:
        """Open windows too."""
        moments = self._compared(0)
        compared = moments.where(self._is_whole(moments))
        return self._outcomes(compared.by_row(self.rows), self.rows.shape[1])

    @cached_property
    def levels(self) -> Floats:
        """Each period's mean outcome so far, with the units that comparisons leave out."""
        moments = self._compared(0)
        arrived = moments.where(moments.keys[WINDOW] != Window.AWAITED)
        cells = self._outcomes(arrived, self.periods).cells
        return divide(cells.total.sum(-1), cells.count.sum(-1)) + cells.offset

    @property
    def counts(self) -> Floats:
        """All enrolled units, shaped (periods, arms)."""
        return self.everyone.by_cell(self.everyone.sums[COUNT], (self.periods, len(self.arms)))

    @property
    def drawn(self) -> Floats:
        """What the weights were applied to, shaped (periods, arms): units, or their accounts."""
        return self.counts

    @property
    def weight_shifts(self) -> Floats:
        """How far each fold's mean weights lie from its first ones, shaped (periods, arms)."""
        balance = folds.only_balance(self._segment(0))
        return folds.weight_shifts(self.everyone, balance, (self.periods, len(self.arms)))

    @property
    def units(self) -> int:
        return int(self.counts.sum())

    @property
    def responders(self) -> int:
        """The units with an outcome other than zero.

        Those refunded in full stay among them, or refunds would look like a fall in tracking.
        """
        if self.metric.subtract_event:
            return int(self._segment(details.by_arm(0)).sums[COUNT].sum())
        return int(self.everyone.sums[COUNT, self.everyone.keys[Y_SIZE] != 0].sum())

    @cached_property
    def observed(self) -> tuple[Observed, ...]:
        return self._observed(0)

    @property
    def summary(self) -> MetricSummary:
        more = {}
        if own := kind_of(self.metric).details:
            by_arm = self._segment(details.by_arm(0))
            more = own.summary(self.metric, by_arm, self.screen, self.everyone, len(self.arms))
        return MetricSummary(
            key=self.metric.key,
            name=self.metric.name,
            kind=self.metric.kind,
            higher_is_better=self.metric.higher_is_better,
            cap=self.screen.caps[Y],
            capped_units=self.screen.capped_units(self.everyone),
            left_out_units=self.screen.left_out_units(self.everyone),
            cut_short_units=int(self.everyone.sums[COUNT, self._cut_short].sum()),
            variance_reduction=self.closed.variance_reduction,
            **more,
        )

    def by_segment(
        self, splits: Sequence[segments.Split], practical_difference: float
    ) -> tuple[SegmentResult, ...]:
        found = [
            (label, number)
            for number, label in enumerate(segments.labels(splits), 1)
            if (self.tally.keys[SEGMENT] == number).any()
        ]
        alpha = segments.corrected_alpha(0.05, len(found), len(self.arms))
        return tuple(
            SegmentResult(
                attribute=attribute,
                value=value,
                arms=compare(
                    self._closed(self._compared(number), self.periods).cells,
                    self._observed(number),
                    practical_difference=practical_difference,
                    alpha=alpha,
                ),
            )
            for (attribute, value), number in found
        )

    @cached_property
    def parts(self) -> list[Metric]:
        return parts_of(self.metric)

    @cached_property
    def screen(self) -> screening.Screen:
        return screen_metric(self.metric, self.everyone, self.rulings)

    @property
    def _cut_short(self) -> Flags:
        """The groups whose units got the control in mid-window, by a retirement or a pause."""
        return ~(self._is_whole(self.everyone) | (self.everyone.keys[WINDOW] == Window.AWAITED))

    def _is_whole(self, moments: Moments) -> Flags:
        """The groups whose units have had their own arm for all of their window so far."""
        arm, window = moments.keys[[ARM, WINDOW]]
        retired = np.isin(arm, [one.index for one in self.arms if one.retired_at])
        return (window == Window.CLOSED) | ((window == Window.OPEN) & ~retired)

    def _segment(self, number: int) -> Moments:
        return self.tally.where(self.tally.keys[SEGMENT] == number)

    def _compared(self, number: int) -> Moments:
        """A segment's groups, with any details that comparisons read."""
        segment = self.tally.keys[SEGMENT]
        return self.tally.where((segment == number) | (segment == details.by_cell(number)))

    def _closed(self, moments: Moments, rows: int) -> Outcomes:
        return self._outcomes(moments.where(moments.keys[WINDOW] == Window.CLOSED), rows)

    def _outcomes(self, moments: Moments, rows: int) -> Outcomes:
        kind, shape = kind_of(self.metric), (rows, len(self.arms))
        is_detail = moments.keys[SEGMENT] < 0
        by_cell, moments = moments.where(is_detail), moments.where(~is_detail)
        units = self.screen.apply(folds.without_balance(moments))
        balance = self.screen.apply_to_balance(folds.only_balance(moments))
        shifts = folds.weight_shifts(units, balance, shape) if balance.keys.size else None
        if isinstance(kind.details, OwnFigure):
            by_cell = kind.details.screened(by_cell, self.screen)
            if shifts is not None:
                own, balance = folds.without_balance(by_cell), folds.only_balance(by_cell)
                by_cell = folds.balanced(own, balance, shifts)
            counts = units.by_cell(units.sums[COUNT], shape)
            return kind.details.compared(self.metric, counts, by_cell)
        if shifts is None:
            return kind.outcomes_from_sums(units, shape)
        outcomes = kind.outcomes_from_sums(folds.balanced(units, balance, shifts), shape)
        return replace(outcomes, cells=folds.without_residue(outcomes.cells))

    def _observed(self, segment: int) -> tuple[Observed, ...]:
        kind, arms = kind_of(self.metric), len(self.arms)
        moments = self.screen.as_ruled(folds.without_balance(self._segment(segment)))
        figures = plain_figures(moments, arms, ratio=kind.is_ratio)
        if isinstance(kind.details, OwnFigure):
            by_arm = self._segment(details.by_arm(segment))
            levels = kind.details.levels(self.metric, by_arm, self.screen, arms)
            figures = [(*one[:2], level) for one, level in zip(figures, levels, strict=True)]
        return tuple(
            Observed(
                key=arm.key,
                name=str(arm),
                units=units,
                total=total,
                mean=mean,
                retired=arm.retired_at is not None,
            )
            for arm, (units, total, mean) in zip(self.arms, figures, strict=True)
        )
