"""An experiment's results as they stand now."""

from dataclasses import replace

import msgspec

from experiments.models import Experiment
from experiments.stats import initial_weights
from experiments.stats.results import AlwaysOn, ArmResult, FollowUp, MetricSummary, Results, Verdict

from . import health
from .headlines import AWAITING_UPDATE


def current_results(experiment: Experiment) -> Results:
    """The latest snapshot's results, or empty ones before the first update."""
    if snapshot := experiment.snapshot:
        results = replace(snapshot.results, health=health.with_dismissals(snapshot))
        if experiment.follow_up:
            results = replace(results, follow_up=msgspec.convert(experiment.follow_up, FollowUp))
        has_moved_on = experiment.checked_at and experiment.checked_at > snapshot.taken_at
        return _with_current_weights(results, experiment) if has_moved_on else results
    arms, metric = experiment.listed_arms(), experiment.metric
    if experiment.period:
        weights = [experiment.period.weights[arm.index] for arm in arms]
        text = AWAITING_UPDATE
    else:
        weights = initial_weights(experiment.plan(arms), len(arms)).tolist()
        text = "This is a draft: start it to collect results."
    active = sum(arm.retired_at is None for arm in arms)
    return Results(
        verdict=Verdict("collecting", None, text),
        arms=tuple(
            ArmResult(
                key=arm.key,
                name=str(arm),
                retired=arm.retired_at is not None,
                chance_best=(arm.retired_at is None) / active,
                weight=weight,
            )
            for arm, weight in zip(arms, weights, strict=True)
        ),
        always_on=AlwaysOn() if experiment.is_always_on else None,
        metric=MetricSummary(
            key=metric.key,
            name=metric.name,
            kind=metric.kind,
            higher_is_better=metric.higher_is_better,
        ),
    )


def _with_current_weights(results: Results, experiment: Experiment) -> Results:
    """A minutely test's weights move between its snapshots."""
    assert experiment.period is not None
    keys = (arm.key for arm in experiment.arms.all())
    weights = dict(zip(keys, experiment.period.weights, strict=False))
    arms = tuple(replace(arm, weight=weights.get(arm.key, 0.0)) for arm in results.arms)
    return replace(results, arms=arms)
