"""A person's word on extreme values: they are wrong, or those of bots, or real."""

import math
from datetime import datetime
from typing import get_args

from django.core.exceptions import ValidationError

from experiments.audit import Kind, record_activity
from experiments.design import lifecycle
from experiments.errors import Refused
from experiments.metrics.events import measured_metrics
from experiments.metrics.extremes import Extreme, largest_outcomes
from experiments.metrics.kinds import kind_of
from experiments.metrics.tallies import read_marks
from experiments.models import Experiment, Metric, Ruling
from experiments.stats.aggregates.moments import SIZE_BIAS, size_of
from experiments.stats.aggregates.screening import Decision
from experiments.stats.results import SuspectValues

from .latest import current_results

# Later sales of a confirmed product may be larger than the first, as when someone buys three.
REAL_HEADROOM = 4
MAX_RULINGS = 100


def suspect_values(experiment: Experiment) -> list[SuspectValues]:
    """As of the latest update."""
    return [values for problem in current_results(experiment).health for values in problem.values]


def suspect_units(experiment: Experiment, count: int, now: datetime) -> list[Extreme]:
    """Up to `count` for each metric, read from the raw rows."""
    marks, metrics = read_marks(now), {one.key: one for one in rulable_metrics(experiment)}
    return [
        extreme
        for values in suspect_values(experiment)
        if values.metric in metrics
        for extreme in largest_outcomes(
            experiment, metrics[values.metric], marks, values.above, values.up_to, count
        )
    ]


def rulable_metrics(experiment: Experiment) -> list[Metric]:
    """Its sums and counts. A ruling on one holds in every ratio that is made from it too."""
    metrics = measured_metrics(experiment)
    return [one for one in metrics if kind_of(one).is_capped and not kind_of(one).parts]


def rule_on_values(
    experiment_id: int,
    metric_key: str,
    decision: str,
    limit: float | None,
    note: str,
    actor: str,
    now: datetime,
) -> Ruling:
    """Without a `limit`, it covers the values that the latest update reported."""
    with lifecycle.locked(experiment_id, "rule") as experiment:
        if limit is None:
            limit = _reported_limit(experiment, metric_key, decision)
        ruling = store_ruling(experiment, metric_key, decision, limit, note, actor, now)
        # Reports quote the text, and the note may name units.
        changes = {"note": [None, ruling.note]}
        record_activity(experiment, Kind.VALUES_RULED, str(ruling), actor, now, changes)
        lifecycle.request_update(experiment_id, now)
    return ruling


def store_ruling(
    experiment: Experiment,
    metric_key: str,
    decision: str,
    limit: float,
    note: str,
    actor: str,
    now: datetime,
) -> Ruling:
    """The limit is rounded up to a power of two, the steps in which sums are kept."""
    metrics = {one.key: one for one in rulable_metrics(experiment)}
    if metric_key not in metrics:
        known = ", ".join(metrics) or "it has none"
        raise ValidationError({"metric": f"Name a sum or count of this experiment: {known}."})
    if decision not in get_args(Decision):
        raise ValidationError({"decision": f"Say one of {', '.join(get_args(Decision))}."})
    if not 1e-300 < limit < 1e301:
        raise ValidationError({"limit": "Give a number above zero."})
    if experiment.rulings.count() >= MAX_RULINGS:
        raise Refused(f"An experiment can have {MAX_RULINGS} rulings. Undo one first.")
    ruling = Ruling(
        experiment=experiment,
        metric=metrics[metric_key],
        decision=decision,
        limit=math.ldexp(1, int(size_of(limit)) - SIZE_BIAS),
        note=note.strip(),
        actor=actor,
        made_at=now,
    )
    ruling.full_clean()
    ruling.save()
    return ruling


def undo_ruling(experiment_id: int, ruling_id: int, actor: str, now: datetime) -> None:
    with lifecycle.locked(experiment_id, "rule") as experiment:
        ruling = experiment.rulings.filter(pk=ruling_id).first()
        if ruling is None:
            raise Refused("That ruling has been undone already.")
        record_activity(experiment, Kind.RULING_UNDONE, f"Undid the ruling: {ruling}", actor, now)
        ruling.delete()
        lifecycle.request_update(experiment_id, now)


def _reported_limit(experiment: Experiment, metric_key: str, decision: str) -> float:
    for values in suspect_values(experiment):
        if values.metric == metric_key:
            return REAL_HEADROOM * values.up_to if decision == "real" else values.above
    raise ValidationError(
        {"limit": "The latest update reported no values of this metric. Give a limit."}
    )
