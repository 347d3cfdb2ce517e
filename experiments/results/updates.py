"""An update: new weights, the stopping decision and a snapshot, all or nothing."""

from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime

import msgspec
import numpy as np

from experiments.audit import NIGHTLY_JOB, Kind, record_activity
from experiments.design import lifecycle
from experiments.errors import Refused, Stale
from experiments.metrics.kinds import is_rate
from experiments.metrics.ledger import Ledger
from experiments.models import Arm, Experiment, Guardrail, Snapshot
from experiments.serving.context_weights import pack_weights
from experiments.stats import rebalance
from experiments.stats.aggregates.cells import Floats
from experiments.stats.methods.common.weights import GUARDED_CONTROL_SHARE, protect
from experiments.stats.results import Results, Verdict
from experiments.wording import plural
from manyarm_rules.contexts import ContextWeights

from .afterwards.late_rows import has_late_rows
from .analysis import Analysis, analyse
from .upkeep import keeping, news

Status = Experiment.Status
ATTEMPTS = 5
CHANGED = "The experiment changed while its data were being read."
AFTER_IMPORT = "An import changed the figures. Weights and decisions wait for the next update."


def update_experiment(
    experiment_id: int,
    now: datetime,
    *,
    follows_import: bool = False,
    actor: str = NIGHTLY_JOB,
    lightly: bool = False,
) -> Snapshot | None:
    """Returns None when there is nothing to do: a draft, frozen results, or a later update.

    An experiment that a person stopped gets one last update, as of the moment it was stopped,
    and another once a source has given the rows from before then.
    One that `follows_import` changes nothing that is served: the file may yet prove wrong.
    `actor` asked for it. What it then retires or ships is still its own decision.
    One that is done `lightly` keeps a snapshot only when one is due, and else returns None too.
    """
    experiments = Experiment.objects.select_related("metric", "period", "snapshot")
    for _ in range(ATTEMPTS):
        experiment = experiments.defer("snapshot__cells").filter(pk=experiment_id).first()
        if experiment is None or not _is_due(experiment, now):
            return None
        moment = experiment.concluded_at or now
        if lightly and news.pass_over(experiment, now):
            return None
        with suppress(Stale):
            analysis = analyse(experiment, moment)
            if lightly and not _needs_snapshot(analysis, now):
                _move_weights(analysis, now)
                return None
            return (_show if follows_import else _apply)(analysis, moment, actor)
    raise Refused("The experiment kept changing while it was being updated. Try again.")


def _is_due(experiment: Experiment, now: datetime) -> bool:
    if experiment.period is None:
        return False
    if experiment.snapshot is None:
        return True
    if experiment.concluded_at:
        return experiment.snapshot.taken_at < experiment.concluded_at or has_late_rows(
            experiment, now
        )
    return max(experiment.snapshot.taken_at, experiment.checked_at or now) <= now


def _needs_snapshot(analysis: Analysis, now: datetime) -> bool:
    experiment = analysis.experiment
    if news.was_changed(experiment) or _arms_to_retire(analysis) or _arm_to_ship(analysis):
        return True
    verdict = "collecting" if analysis.held else str(analysis.review.verdict)
    return keeping.is_snapshot_due(experiment, verdict, analysis.problems, now)


def _move_weights(analysis: Analysis, now: datetime) -> None:
    before, old = analysis.experiment, _old_weights(analysis)
    new, _ = _next_weights(analysis, old, [], None)
    contexts = _changed_contexts(analysis, _next_by_context(analysis, [], None))
    if new == old and not (contexts or _is_period_over(analysis)):
        if not news.note_check(before, analysis.marks, now, looks=1):
            raise Stale(CHANGED)
        return
    with lifecycle.locked(before.pk) as experiment:
        _require_unchanged(experiment, before)
        _open_period(analysis, experiment, new, contexts, now)
        _carry_ledger(analysis, experiment)
        experiment.unkept_updates += 1
        news.note_update(experiment, analysis.marks, now, None)


def _old_weights(analysis: Analysis) -> list[float]:
    period = analysis.experiment.period
    if period is None or len(period.weights) != len(analysis.scope.widen(analysis.arms)):
        raise Stale(CHANGED)
    return analysis.scope.narrow(period.weights)


def _require_unchanged(experiment: Experiment, as_read: Experiment) -> None:
    if experiment.revision != as_read.revision:
        raise Stale(CHANGED)


def _is_period_over(analysis: Analysis) -> bool:
    """Whether another begins though the weights have not moved."""
    experiment = analysis.experiment
    return (experiment.is_pool or analysis.is_row_full) and experiment.status == Status.RUNNING


def _carry_ledger(analysis: Analysis, experiment: Experiment) -> None:
    if analysis.standing and not experiment.concluded_at:
        experiment.ledger = msgspec.to_builtins(analysis.standing.ledger)


def _show(analysis: Analysis, now: datetime, actor: str) -> Snapshot:
    before, weights = analysis.experiment, _old_weights(analysis)
    snapshot = _snapshot(analysis, analysis.results(weights, []), weights, AFTER_IMPORT, None, now)
    snapshot.follows_import = True
    snapshot.needs_decision &= before.ask_first
    with lifecycle.locked(before.pk) as experiment:
        _keep(snapshot, experiment, before, actor)
    return snapshot


def _keep(snapshot: Snapshot, experiment: Experiment, as_read: Experiment, actor: str) -> None:
    _require_unchanged(experiment, as_read)
    if actor != NIGHTLY_JOB or keeping.is_worth_logging(as_read, snapshot):
        text = f"{snapshot.verdict_text} {snapshot.reason}"
        record_activity(experiment, Kind.UPDATED, text, actor, snapshot.taken_at)
    experiment.unkept_updates += keeping.thin_snapshots(as_read, snapshot.taken_at)
    snapshot.save()
    experiment.snapshot = snapshot


def _apply(analysis: Analysis, now: datetime, actor: str) -> Snapshot:
    before, old = analysis.experiment, _old_weights(analysis)
    retiring, chosen = _arms_to_retire(analysis), _arm_to_ship(analysis)
    new, reason = _next_weights(analysis, old, retiring, chosen)
    by_context = _next_by_context(analysis, retiring, chosen)
    contexts = _changed_contexts(analysis, by_context)
    results = analysis.results(new, retiring, by_context)
    snapshot = _snapshot(analysis, results, old, reason, chosen, now)
    decides = bool(retiring or chosen or before.concluded_at)
    snapshot.routine = not decides and keeping.is_routine(snapshot, before.snapshot)

    with lifecycle.locked(before.pk) as experiment:
        _keep(snapshot, experiment, before, actor)
        news.note_update(experiment, analysis.marks, now, snapshot)
        experiment.required_units = analysis.plan.required_units
        for arm in retiring:
            lifecycle.retire_arm(experiment, arm, _harm(analysis, arm), NIGHTLY_JOB, now)
            snapshot.retired_arms.add(arm)
        if new != old or contexts or (_is_period_over(analysis) and not chosen):
            _open_period(analysis, experiment, new, contexts, now)
        _carry_ledger(analysis, experiment)
        if chosen:
            lifecycle.conclude(experiment, chosen, NIGHTLY_JOB, now, analysis.rule)
            snapshot.shipped_arms.add(chosen)
        if experiment.status == Status.CONCLUDED:
            experiment.tallies.all().delete()
    return snapshot


def _arms_to_retire(analysis: Analysis) -> list[Arm]:
    if analysis.experiment.status not in Experiment.LIVE or analysis.held:
        return []
    active = analysis.review.active
    return [arm for arm in analysis.arms if not (arm.retired_at or active[arm.index])]


def _arm_to_ship(analysis: Analysis) -> Arm | None:
    """Where the verdict is a rule, this is its arm for everyone else."""
    experiment, index = analysis.experiment, int(analysis.review.arm)
    if analysis.contexts and analysis.rule:
        is_harmful = any(segment.harmed for segment in analysis.segments)
        index = -1 if is_harmful else analysis.contexts.found.rule.fallback
    may_stop = experiment.status in (Status.RUNNING, Status.CLOSED) and not experiment.ask_first
    if not may_stop or index < 0 or analysis.held or analysis.harms_segment(index):
        return None
    return analysis.arms[index]


def _next_weights(
    analysis: Analysis, old: list[float], retiring: list[Arm], chosen: Arm | None
) -> tuple[list[float], str]:
    """The weights from here on, and the sentence that explains them."""
    status, review = analysis.experiment.status, analysis.review
    if status == Status.CONCLUDED:
        return old, "These are the final figures, as of the moment it was stopped."
    if analysis.held:
        return old, "The weights are held until the problem clears or is dismissed."
    if chosen or status != Status.RUNNING:
        new = rebalance(analysis.plan, old, review.active).tolist() if retiring else old
        if chosen:
            return (
                new,
                "The rule is now served." if analysis.rule else f"Everyone now gets {chosen}.",
            )
        return new, "No new units are enrolled, so the weights do not follow the results."
    contexts = analysis.contexts
    if contexts and not (contexts.may_move or retiring):
        return old, "The weights stay for now, so that each group has enough units to compare."
    if (missing := analysis.accounts_to_wait) and not retiring:
        more = plural(missing, "more account")
        return old, f"The weights wait for {more}, so that there are enough to compare."
    weights, within_group = _guarded(analysis, review.weights), None
    if contexts:
        by_context = _guarded(analysis, contexts.found.weights)
        weights, within_group = contexts.mean_of(by_context), contexts.describe_move(by_context)
    change = weights - old
    if np.abs(change).max() < 1e-9:
        if not analysis.plan.adaptive:
            return old, "The split is fixed."
        return old, "The weights stay as they were."
    most = analysis.arms[int(change.argmax())]
    reason = within_group or _describe_rise(most, old[most.index], weights[most.index])
    if retiring:
        reason += f", with {' and '.join(map(str, retiring))} retired"
    elif review.waiting:
        reason += ", to settle the guardrails"
    elif _is_guarded(analysis) and most.index == 0:
        reason += ", as the leader harms a segment"
    return weights.tolist(), f"{reason}."


def _is_guarded(analysis: Analysis) -> bool:
    if analysis.rule:
        return analysis.plan.adaptive and any(segment.harmed for segment in analysis.segments)
    return analysis.plan.adaptive and analysis.harms_segment(int(analysis.review.leader))


def _guarded(analysis: Analysis, weights: Floats) -> Floats:
    """While the leader harms a segment the control keeps a share, or weights would ship it."""
    if not _is_guarded(analysis):
        return weights
    active = np.broadcast_to(analysis.review.active, weights.shape)
    return protect(analysis.plan, weights, active, np.zeros_like(active), GUARDED_CONTROL_SHARE)


def _next_by_context(analysis: Analysis, retiring: list[Arm], chosen: Arm | None) -> Floats | None:
    """Each context's weights from here on. None unless it is personalised and they may move."""
    contexts = analysis.contexts
    if contexts is None or analysis.held:
        return None
    if analysis.experiment.status == Status.RUNNING and not chosen:
        return _guarded(analysis, contexts.found.weights) if contexts.may_move or retiring else None
    served = contexts.served[-1]
    active = np.broadcast_to(analysis.review.active, served.shape)
    return rebalance(analysis.plan, served, active) if retiring else None


def _changed_contexts(analysis: Analysis, by_context: Floats | None) -> ContextWeights | None:
    period = analysis.experiment.period
    if analysis.contexts is None or by_context is None or period is None:
        return None
    packed = analysis.scope.widen_contexts(
        pack_weights(analysis.contexts.primary.codings, by_context)
    )
    return None if packed == period.contexts else packed


def _open_period(
    analysis: Analysis,
    experiment: Experiment,
    weights: list[float],
    changed: ContextWeights | None,
    now: datetime,
) -> None:
    contexts = changed or (experiment.period.contexts if experiment.period else None)
    wide = analysis.scope.widen(weights)
    lifecycle.open_period(experiment, wide, now, contexts, apart=analysis.is_row_full)


def _describe_rise(arm: Arm, old: float, new: float) -> str:
    if f"{old:.1%}" == f"{new:.1%}":
        return f"The weights barely move: {arm} stays at {new:.1%} of traffic"
    return f"{arm} goes from {old:.1%} to {new:.1%} of traffic"


def _harm(analysis: Analysis, arm: Arm) -> str:
    harmed = analysis.review.harmed[:, arm.index]
    return " ".join(
        f"It harms the guardrail {guardrail.metric}, whose tolerance is {_tolerance(guardrail)}."
        for (guardrail, _), harms in zip(analysis.guardrails, harmed, strict=True)
        if harms
    )


def _tolerance(guardrail: Guardrail) -> str:
    if is_rate(guardrail.metric):
        points = f"{guardrail.tolerance * 100:g}"
        return f"{points} {'pt' if points == '1' else 'pts'}"
    return f"{guardrail.tolerance:g}"


def _snapshot(
    analysis: Analysis,
    results: Results,
    old_weights: list[float],
    reason: str,
    chosen: Arm | None,
    now: datetime,
) -> Snapshot:
    experiment, primary = analysis.experiment, analysis.primary
    stopped, widen = experiment.status == Status.CONCLUDED, analysis.scope.widen
    ledger = Ledger.of(experiment)
    decided = results.verdict.kind != "collecting"
    if stopped and not (decided or experiment.is_always_on):
        text = "Stopped before a verdict was reached."
        if experiment.snapshot and experiment.snapshot.needs_decision:
            text = "Stopped on an earlier verdict, which the final figures fall short of."
        verdict = Verdict("collecting", None, text)
        results = replace(results, verdict=verdict, days_remaining=None, waiting=False)
    return Snapshot(
        experiment_id=experiment.pk,
        taken_at=now,
        verdict=results.verdict.kind,
        verdict_text=results.verdict.text,
        reason=reason,
        needs_decision=decided and not (chosen or stopped),
        unhealthy=bool(analysis.held),
        days=analysis.days,
        traffic=experiment.traffic,
        units=ledger.units + sum(arm.units for arm in primary.observed),
        responders=ledger.responders + primary.responders,
        seed=analysis.seed,
        problems=[problem.title for problem in results.health if not problem.dismissed],
        marks=asdict(analysis.marks),
        old_weights=widen(old_weights),
        new_weights=widen([arm.weight for arm in results.arms]),
        chance_best=widen([arm.chance_best for arm in results.arms]),
        means=widen([arm.mean for arm in results.arms], None),
        results_json=msgspec.json.decode(msgspec.json.encode(results)),
    )
