"""Who leads an always-on experiment now, and what moving its traffic has gained."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
from msgspec import structs

from experiments.design.folding import local_day
from experiments.metrics.ledger import Ledger, folds_to_forget
from experiments.metrics.measurements import Measurement
from experiments.models import Experiment
from experiments.results.personalising.reviews import ContextReview
from experiments.stats import Review
from experiments.stats.aggregates.arrays import divide, normalise
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.moments import COUNT, PERIOD, Y_SIZE
from experiments.stats.methods.always_on import MovingLook
from experiments.stats.results import AlwaysOn, Results, Verdict
from experiments.stats.summary.leaders import compare_now, describe_pace, say_who_leads

from .scope import Scope

# A row of the cells ends once it has this many outcomes, so that a sudden change stands out.
FULL_ROW, FULL_PERSONALISED_ROW = 50, 200
RETIRED_SHOWN = 5
LAG_UPDATES = 10  # that the usual lag is a mean of


def is_row_full(experiment: Experiment, scope: Scope, primary: Measurement, now: datetime) -> bool:
    if not experiment.is_always_on:
        return False
    if local_day(experiment, scope.periods[-1].started_at) != local_day(experiment, now):
        return True
    needed = FULL_PERSONALISED_ROW if experiment.personalise_by else FULL_ROW
    return bool(_responders(primary)[-1] >= needed)


@dataclass(frozen=True)
class Standing:
    experiment: Experiment
    scope: Scope
    primary: Measurement
    review: Review
    contexts: ContextReview | None
    now: datetime

    @cached_property
    def ledger(self) -> Ledger:
        """As it will stand after this update."""
        old, periods = Ledger.of(self.experiment), self.scope.periods
        units, forgotten = self.primary.counts.sum(-1), self._forgotten
        gain, even_total = self._new_gain(old)
        memory = min(len(periods), LAG_UPDATES)
        return structs.replace(
            old,
            first_period=periods[forgotten].number,
            units=old.units + round(units[:forgotten].sum()),
            responders=old.responders + round(_responders(self.primary)[:forgotten].sum()),
            total=old.total + float((units * self.primary.levels)[:forgotten].sum()),
            gain=old.gain + gain,
            even_total=old.even_total + even_total,
            counted_period=periods[-1].number,
            counted_units=float(units[-1]),
            usual_lag=old.usual_lag + (float(self._look.falls.lag) - old.usual_lag) / memory,
        )

    def results(self, weights: list[float], days: float, held: str) -> Results:
        arms = compare_now(self.review, self.primary.observed, weights)
        ledger, since = self.ledger, self.scope.periods[0].started_at
        share = ledger.gain / ledger.even_total if ledger.even_total > 0 else None
        leader = arms[int(self.review.leader)] if self._look.fit.ready else None
        return Results(
            verdict=Verdict("collecting", None, say_who_leads(self.review, arms, share, held)),
            arms=arms,
            days=days,
            saved=self._gain if leader or ledger.gain else None,
            always_on=AlwaysOn(
                leader=leader.key if leader else None,
                relative_gain=share,
                units=Ledger.of(self.experiment).units + self.primary.units,
                first_period=self.scope.periods[0].number,
                days_read=max(self.now - since, timedelta()) / timedelta(days=1),
                pace=describe_pace(self.review),
            ),
        )

    def trimmed(self, results: Results) -> Results:
        """With the live arms, and only the last few to retire."""
        shown = slice(sum(not arm.retired_at for arm in self.scope.arms) + RETIRED_SHOWN)
        tables = {
            name: tuple(replace(table, arms=table.arms[shown]) for table in getattr(results, name))
            for name in ("guardrails", "secondary", "segments")
        }
        if found := results.personalisation:
            groups = tuple(replace(group, weights=group.weights[shown]) for group in found.groups)
            results = replace(results, personalisation=replace(found, groups=groups))
        return replace(results, arms=results.arms[shown], **tables)  # type: ignore[arg-type]

    @property
    def _look(self) -> MovingLook:
        assert isinstance(self.review.look, MovingLook)
        return self.review.look

    @property
    def _forgotten(self) -> int:
        return folds_to_forget(self.experiment, self.scope.periods, self.now)

    @property
    def _gain(self) -> float:
        """Where effects are in proportion to levels, it grows with outcomes that came later."""
        ledger, scale = self.ledger, self._look.scale
        if not scale.is_relative:
            return ledger.gain
        total = Ledger.of(self.experiment).total + self.primary.counts.sum(-1) @ self.primary.levels
        return ledger.gain * float(divide(total, ledger.even_total + scale.sign * ledger.gain))

    def _new_gain(self, old: Ledger) -> tuple[float, float]:
        """For the units that have come since the last update, by the arms' worth as it now stands.

        It reads the weights, never the arms' counts, whose luck is no gain of the method's.
        """
        look, periods = self._look, self.scope.periods
        numbers, units = np.array([one.number for one in periods]), self.primary.counts.sum(-1)
        new = units * (numbers >= old.counted_period)
        new = np.maximum(new - old.counted_units * (numbers == old.counted_period), 0)
        if not look.fit.ready:
            return 0.0, float(new @ self.primary.levels)
        if self.contexts:
            findings = self.contexts.found.findings
            served, stake = self.contexts.served, findings.stake
            effects = divide(findings.model.averaged.mean, look.scale.unit)
        else:
            served, stake = np.array([[one.weights] for one in periods]), np.ones(1)
            effects = look.belief.mean[None]
        means = look.means_given(look.memory.widened(effects), served, self.primary.levels[:, None])
        actual = np.vecdot(served, means) @ stake
        even = np.vecdot(normalise(served > 0), means) @ stake
        return float(new @ np.round(actual - even, 12)) * look.scale.sign, float(new @ even)


def _responders(primary: Measurement) -> Floats:
    """In each fold."""
    groups = primary.everyone
    counts = groups.sums[COUNT] * (groups.keys[Y_SIZE] != 0)
    return np.bincount(groups.keys[PERIOD], counts, primary.periods).astype(float)
