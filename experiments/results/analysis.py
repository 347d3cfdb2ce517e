"""What the data say about an experiment at one moment. Changes nothing but cached tallies."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from experiments.metrics import tallies
from experiments.metrics.account_measurements import AccountMeasurement
from experiments.metrics.context_measurements import ContextMeasurement, cells_by_context
from experiments.metrics.events import is_net
from experiments.metrics.kinds import is_rate
from experiments.metrics.measurements import Measurement
from experiments.models import Arm, Experiment, Guardrail, Metric, Period
from experiments.models.fields import from_microseconds, to_microseconds
from experiments.stats import (
    Cells,
    Guard,
    Plan,
    Review,
    compare,
    estimate,
    personalise,
    review,
    sample_size,
    summarise,
)
from experiments.stats.aggregates.cells import Floats
from experiments.stats.aggregates.outcomes import Outcomes
from experiments.stats.aggregates.segments import Split
from experiments.stats.results import (
    GuardrailResult,
    HealthProblem,
    Results,
    SecondaryResult,
    SegmentResult,
)
from experiments.stats.summary.factor_effects import with_factors
from manyarm_rules.spec import RuleLine

from . import health
from .accounts import enrolment, with_accounts
from .always_on.delays import lateness_of
from .always_on.scope import Scope
from .always_on.standings import Standing, is_row_full
from .arrival import Arrival
from .gains import gain_from_moving, has_moved
from .harmed_segments import mark_harm, with_harm_named
from .personalising.harm import mark_harm_of_rule
from .personalising.periods import codings_at, is_due_to_move
from .personalising.reviews import ContextReview, codes_for_statistics
from .settling import wait_for_outcomes
from .times import History
from .upkeep import news

# With this many outcomes, the variance that sets a sample size is known to about a tenth.
OUTCOMES_TO_FIX_SAMPLE = 100


@dataclass(frozen=True, kw_only=True)
class Analysis:
    experiment: Experiment
    scope: Scope
    arms: list[Arm]
    plan: Plan
    days: float
    seed: int
    marks: tallies.Marks
    primary: Measurement
    guardrails: list[tuple[Guardrail, Measurement]]
    secondary: list[Measurement]
    segments: tuple[SegmentResult, ...]
    problems: tuple[HealthProblem, ...]
    history: History
    review: Review
    contexts: ContextReview | None = None  # where it is personalised
    standing: Standing | None = None  # where it is always on
    is_row_full: bool = False  # so that the next period is to begin, whatever its weights

    @property
    def held(self) -> str:
        """The serious problems that hold the weights and block the verdict, if any."""
        titles = (p.title for p in self.problems if p.holds)
        return "; ".join(title[0].lower() + title[1:] for title in titles)

    @property
    def accounts_to_wait(self) -> int:
        """Where accounts are drawn, how many more must come before the weights may move."""
        if isinstance(self.primary, AccountMeasurement) and self.plan.adaptive:
            return self.primary.accounts_to_wait
        return 0

    def harms_segment(self, index: int) -> bool:
        return any(self.arms[index].key in segment.harmed for segment in self.segments)

    @property
    def rule(self) -> list[RuleLine]:
        """The lines of the rule that the verdict says to ship, if it says so."""
        return self.contexts.lines if self.contexts and self.contexts.ships_rule else []

    def results(
        self, weights: list[float], retiring: list[Arm], by_context: Floats | None = None
    ) -> Results:
        """The results as they stand once `weights` are in force and those arms are retired."""
        primary = self.primary
        by_account = primary if isinstance(primary, AccountMeasurement) else None
        results = self._summary(weights, by_account)
        results = replace(
            results,
            arms=tuple(
                replace(row, retired=arm.retired_at is not None or arm in retiring)
                for arm, row in zip(self.arms, results.arms, strict=True)
            ),
            metric=primary.summary,
            guardrails=tuple(map(self._guardrail_result, range(len(self.guardrails)))),
            secondary=tuple(map(self._secondary_result, self.secondary)),
            segments=self.segments,
            health=self.problems,
        )
        if self.contexts:
            by_context = self.contexts.served[-1] if by_context is None else by_context
            results = self.contexts.added_to(results, by_context, is_held=bool(self.held))
        if by_account:
            attribute = self.experiment.randomise_by
            results = with_accounts(results, by_account, attribute, is_held=bool(self.held))
        if factors := self.experiment.factors:
            results = with_factors(results, self.review, list(factors))
        return self.standing.trimmed(results) if self.standing else with_harm_named(results)

    def _summary(self, weights: list[float], by_account: AccountMeasurement | None) -> Results:
        if self.standing:
            return self.standing.results(weights, self.days, self.held)
        results = summarise(
            self.plan,
            self.review,
            self.primary.closed.cells,
            arms=self.primary.observed,
            days=self.days,
            early=self.primary.early.cells,
            held=self.held,
            weights=weights,
            enrolment=enrolment(by_account, self.days) if by_account else None,
        )
        return replace(results, saved=self._gain(results))

    def _secondary_result(self, measured: Measurement) -> SecondaryResult:
        changes = replace(self.review.look.changes, times=self.history.times(measured))
        arms = compare(measured.closed.cells, measured.observed, changes=changes)
        return SecondaryResult(metric=measured.summary, arms=arms)

    def _gain(self, results: Results) -> float | None:
        if results.cost is None:
            return None
        if not has_moved(self.experiment):
            return 0.0
        lifts = np.array([arm.lift or 0.0 for arm in results.arms])
        effects = lifts if self.plan.higher_is_better else -lifts
        units = self.primary.counts.sum(axis=1)
        return gain_from_moving(self.history.periods, self.arms, units, effects)

    def _guardrail_result(self, index: int) -> GuardrailResult:
        guardrail, measured = self.guardrails[index]
        harmed, cleared = self.review.harmed[index], self.review.cleared[index]
        cleared = cleared & (measured.metric.key not in health.unconfirmed(self.problems))
        return GuardrailResult(
            metric=measured.summary,
            arms=compare(
                measured.closed.cells, measured.observed, practical_difference=guardrail.tolerance
            ),
            tolerance=guardrail.tolerance,
            harmed=tuple(arm.key for arm in self.arms[1:] if harmed[arm.index]),
            cleared=tuple(arm.key for arm in self.arms[1:] if cleared[arm.index]),
        )


def analyse(experiment: Experiment, now: datetime) -> Analysis:
    arrival = Arrival.of(experiment, now, health.inheritance_of(experiment).complete_us)
    # Marks come next: all that had arrived is under them, and every row under them names an arm
    # and a period that are read below.
    marks = tallies.read_marks(now)
    scope = Scope.of(experiment)
    periods, arms, first = scope.periods, scope.arms, scope.periods[0]
    testers = list(experiment.testers.values_list("unit", flat=True))
    rulings = list(experiment.rulings.all())
    splits = tallies.sample_splits(experiment, now)
    codings = codings_at(experiment, now)
    measurement = partial(ContextMeasurement, codings=codings) if codings else Measurement
    measured: dict[Metric, Measurement] = {}
    wait = wait_for_outcomes(experiment, now)

    def measure(metric: Metric, splits: tuple[Split, ...] = ()) -> Measurement:
        if metric not in measured:
            spec = tallies.specify_tally(
                experiment,
                metric,
                arms,
                testers,
                splits,
                pauses_until_us=marks.now_us,
                codings=codings,
            )
            spec = replace(
                spec, first_period=first.number, first_us=to_microseconds(first.started_at)
            )
            if metric == experiment.metric:
                spec = replace(spec, settled_us=wait.span_us)
            tally = tallies.tally(spec, replace(marks, complete_us=arrival.complete_us(metric)))
            tally = scope.of_tally(tally)
            if experiment.randomise_by:
                measured[metric] = AccountMeasurement.of(metric, arms, periods, tally, rulings)
            else:
                measured[metric] = measurement(metric, arms, len(periods), tally, rulings)
        return measured[metric]

    primary = measure(experiment.metric, splits)
    _stand_for_folds(periods, primary)
    marks = replace(marks, complete_us=arrival.complete_us(experiment.metric))
    # The test is as old as its data: a day whose rows are missing brings no verdict nearer.
    known_until = from_microseconds(marks.closing_us)
    guardrails = [
        (one, measure(one.metric)) for one in experiment.guardrails.select_related("metric")
    ]
    secondary = [measure(metric) for metric in experiment.secondary_metrics.all()]
    days = experiment.days_running(now)
    guarded = [one for _, one in guardrails]
    plan = _with_sample_size(experiment.plan(arms), experiment, primary)
    plan = replace(plan, steers_early=not is_net(experiment.metric))
    seed = int.from_bytes(hashlib.sha256(f"{experiment.key} {marks.now_us}".encode()).digest()[:6])
    history = History(experiment, arms, periods, list(experiment.pauses.all()), known_until)
    known_days, rng = experiment.days_running(known_until), np.random.default_rng(seed)
    contexts, is_full = None, is_row_full(experiment, scope, primary, now)
    lateness = lateness_of(experiment)
    if isinstance(primary, ContextMeasurement):
        found = personalise(
            plan,
            cells_by_context(primary.closed),
            codes_for_statistics(codings),
            known_days,
            rng,
            ordered=[index for index, coding in enumerate(codings) if coding["cuts"]],
            lateness=lateness,
            **_to_review(primary, guardrails, history, cells_by_context),
        )
        is_edited = experiment.is_always_on and news.was_changed(experiment)
        may_move = is_full or is_edited or is_due_to_move(experiment, now)
        contexts = ContextReview(found, primary, periods, may_move)
        reviewed = contexts.overall
    else:
        options = _to_review(primary, guardrails, history, attrgetter("cells"))
        reviewed = review(plan, primary.closed.cells, known_days, rng, lateness=lateness, **options)
    if wait.is_too_short and reviewed.verdict == "winner":
        reviewed = replace(reviewed, verdict=np.array("inconclusive"))
    ships_rule = bool(contexts and contexts.ships_rule)
    checkup = health.Checkup(
        experiment,
        primary,
        periods,
        days,
        guarded,
        secondary,
        marks,
        would_ship=bool(reviewed.arm > 0) or ships_rule,
        chosen=int(reviewed.arm),
        weights_by_context=contexts.served if contexts else None,
        arrival=arrival,
    )
    segments = primary.by_segment(splits, plan.practical_difference)
    if contexts and ships_rule:
        segments = mark_harm_of_rule(experiment, segments, splits, contexts)
    else:
        segments = mark_harm(experiment, segments, primary, reviewed)
    standing = Standing(experiment, scope, primary, reviewed, contexts, now)
    return Analysis(
        experiment=experiment,
        scope=scope,
        standing=standing if experiment.is_always_on else None,
        is_row_full=is_full,
        arms=arms,
        plan=plan,
        days=days,
        seed=seed,
        marks=marks,
        primary=primary,
        guardrails=guardrails,
        secondary=secondary,
        segments=segments,
        problems=health.examine(checkup),
        history=history,
        review=reviewed,
        contexts=contexts,
    )


def _to_review(
    primary: Measurement,
    guardrails: list[tuple[Guardrail, Measurement]],
    history: History,
    cells_of: Callable[[Outcomes], Cells],
) -> dict[str, Any]:
    """What `review` and `personalise` both take."""
    return {
        "early": cells_of(primary.early),
        "active": [arm.retired_at is None for arm in primary.arms],
        "arm_days": history.arm_days,
        "times": history.times(primary),
        "guards": [
            Guard(
                cells_of(one.closed),
                guardrail.tolerance,
                one.metric.higher_is_better,
                history.times(one),
            )
            for guardrail, one in guardrails
        ],
    }


def _stand_for_folds(periods: list[Period], primary: Measurement) -> None:
    """Give the first period of each fold the fold's mean weights. They are never saved."""
    for period, shift in zip(periods, primary.weight_shifts, strict=True):
        if shift.any():
            period.weights = (period.weights + shift[: len(period.weights)]).tolist()


def _with_sample_size(plan: Plan, experiment: Experiment, primary: Measurement) -> Plan:
    """Fix a planned size that launch left open, from the variance alone and never the lift."""
    if plan.required_units or "power" not in plan.rules.parameters:
        return plan
    rate = experiment.baseline
    if is_rate(experiment.metric) and rate and 0 < rate < 1:
        variance = rate * (1 - rate)
    else:
        fit = estimate(primary.closed.cells)
        if fit.informative < OUTCOMES_TO_FIX_SAMPLE:
            return plan
        variance = float(fit.pooled_variance)
    difference, power = plan.practical_difference, plan.parameter("power")
    sd = min(math.sqrt(variance), 1e6 * difference)  # past this, no traffic would be enough
    units = sample_size(difference, sd, len(primary.arms), plan.alpha, power)
    return replace(plan, required_units=units)
