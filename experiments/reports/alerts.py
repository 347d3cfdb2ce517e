"""Alerts, found by reading what updates left behind. A message's key makes each happen once."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from experiments.design.lifecycle import describe_retirement, describe_shipping
from experiments.jobs import runs
from experiments.models import Experiment, Run, Snapshot
from experiments.models.reports import Channel, Schedule
from experiments.models.sources import Pull, Source
from experiments.results.arrival import Arrival
from experiments.results.cadence import QUICK, is_quick, not_updated_since
from experiments.results.health import with_dismissals
from experiments.results.health.sources import AWAITED, FAILED, describe_lag
from experiments.stats.results import Results

from . import deliveries
from .addresses import unsubscribed
from .content import Content, for_outsiders
from .digests import entry_for

AFTER_UPDATE = "alert_update"
AFTER_FAILURE = "alert_failure"
AFTER_PULL = "alert_pull"
# A failed pull has an alert of its own, and most stops come before a source's last rows.
UNTOLD_BY_UPDATES = (FAILED, AWAITED)
LOOK_BACK = timedelta(days=14)
Alert = tuple[str, str, str, str]  # kind, what makes it a different alert, title, summary


def due_updates(now: datetime) -> list[tuple[int, datetime]]:
    since = now - LOOK_BACK
    seen = Run.objects.filter(job=AFTER_UPDATE, subject=OuterRef("pk"))
    with_news = Snapshot.objects.filter(routine=False, taken_at__gte=since)
    fresh = with_news.filter(~Exists(seen), experiment__simulated=False)
    return list(fresh.order_by().values_list("pk", "taken_at"))


def due_failures(now: datetime) -> list[tuple[int, datetime]]:
    failed = Run.objects.filter(
        job=runs.UPDATE, state=Run.State.FAILED, finished_at__gte=now - LOOK_BACK
    )
    return list(failed.values_list("pk", "due_at"))


def due_pulls(now: datetime) -> list[tuple[int, datetime]]:
    failed = Source.objects.filter(
        last_pull__state=Pull.State.FAILED, last_pull__started_at__gte=now - LOOK_BACK
    )
    return list(failed.values_list("pk", "last_pull__started_at"))


def after_update(run: Run, now: datetime) -> None:
    snapshot = Snapshot.objects.filter(pk=run.subject).first()
    if snapshot and not snapshot.follows_import:  # more files may be on their way
        for alert in _found_in(snapshot):
            _raise(alert, snapshot.experiment, snapshot, now)


def after_failure(run: Run, now: datetime) -> None:
    failed = Run.objects.get(pk=run.subject)
    behind = not_updated_since(failed.due_at)
    if experiment := behind.filter(pk=failed.subject, simulated=False).first():
        # The error itself may quote data, and an alert can leave the company.
        summary = (
            f"The update failed {failed.attempts} times, so the results and weights stay as they "
            "were. Units are still served. The server's log has the cause."
        )
        # Keyed by the last good update: failing night after night is one alert.
        alert = "update_failed", str(experiment.snapshot_id), "Update failed", summary
        _raise(alert, experiment, experiment.snapshot, now)


def after_pull(run: Run, now: datetime) -> None:
    """At once, so that it can be mended before the night. An outage is one alert."""
    source = Source.objects.filter(pk=run.subject, last_pull__state=Pull.State.FAILED).first()
    if source is None:
        return
    last_good = source.pulls.filter(state=Pull.State.DONE).values_list("pk", flat=True).first()
    which = f"{FAILED}:{source.pk}:{last_good}"
    for experiment in Experiment.objects.filter(status__in=Experiment.LIVE).exclude(QUICK):
        arrival = Arrival.of(experiment, now, {})
        if source in arrival.sources and (problem := describe_lag(arrival)):
            alert = "health_problem", which, "Health problem", f"{problem.title}. {problem.text}"
            _raise(alert, experiment, experiment.snapshot, now)


def alert_contradiction(experiment_id: int, now: datetime) -> None:
    """Once for each decision, though the finding may come and go from night to night."""
    contradicted = Experiment.objects.exclude(contradiction="").filter(simulated=False)
    if (experiment := contradicted.filter(pk=experiment_id).first()) is None:
        return
    served = sorted({str(experiment.chosen_arm), *(line["arm"] for line in experiment.rule)})
    which = hashlib.sha256(repr(served).encode()).hexdigest()[:16]
    summary = f"{experiment.contradiction} Nothing changes until someone decides again."
    alert = "decision_contradicted", which, "Later figures contradict the decision", summary
    _raise(alert, experiment, experiment.snapshot, now)


def _found_in(snapshot: Snapshot) -> Iterator[Alert]:
    experiment, results = snapshot.experiment, for_outsiders(snapshot.results)
    before = experiment.snapshots.filter(pk__lt=snapshot.pk, follows_import=False).last()

    for arm in snapshot.retired_arms.all():
        which = f"arm-{arm.index}"
        yield "arm_retired", which, "Arm retired by a guardrail", describe_retirement(arm)

    # Short tests come by the hundred, so they speak up only when a person is needed.
    quiet = is_quick(experiment)
    known = [old for old in with_dismissals(before) if not old.dismissed] if before else []
    for problem in results.health:
        if (quiet and not problem.serious) or problem.check in UNTOLD_BY_UPDATES:
            continue
        if not problem.dismissed and not any(
            old.check == problem.check and old.serious >= problem.serious for old in known
        ):
            # With hourly updates a problem may come and go, so it is one alert a day at most.
            which = f"{problem.check}:{problem.serious}:{snapshot.taken_at:%F}"
            dismissals = experiment.dismissals.filter(check_name=problem.check)
            if count := dismissals.filter(snapshot__lt=snapshot.pk).count():
                which += f":{count}"  # it has outgrown a dismissal, which is news at any hour
            yield "health_problem", which, "Health problem", f"{problem.title}. {problem.text}"

    if quiet and not snapshot.needs_decision:
        return
    verdict = results.verdict
    which = _which_verdict(results)
    if verdict.kind != "collecting" and not (before and _which_verdict(before.results) == which):
        outcome = [describe_shipping(arm) for arm in snapshot.shipped_arms.all()]
        if outcome and verdict.kind == "rule":
            outcome = ["Shipped that rule."]
        if snapshot.needs_decision:
            outcome = ["Nothing changes until someone decides."]
        summary = " ".join([verdict.text, *outcome])
        yield "verdict_reached", which, "Verdict reached", summary


def _which_verdict(results: Results) -> str:
    harm = ":harms_segment" if results.harms_segment else ""
    return f"{results.verdict.kind}:{results.verdict.arm}{harm}"


def _raise(alert: Alert, experiment: Experiment, snapshot: Snapshot | None, now: datetime) -> None:
    kind, which, title, summary = alert
    experiment.snapshot = snapshot  # the update that raised the alert, if a later one has run
    content = Content(
        kind=f"alert.{kind}",
        title=f"{title}: {experiment.name}",
        summary=summary,
        at=now,
        time_zone=settings.TIME_ZONE,
        experiments=(entry_for(experiment),),
    )
    key = f"{kind}:{experiment.pk}:{which}"
    deliveries.keep_message(content, *_audience(experiment), now=now, key=key)


def _audience(experiment: Experiment) -> tuple[list[str], list[Channel]]:
    """The owner and the recipients of each schedule with alerts that covers it, each once."""
    schedules = Schedule.objects.filter(
        Q(experiment=experiment) | Q(tag__in=experiment.tags.all()) | Q(experiment=None, tag=None),
        alerts=True,
        paused=False,
    )
    owner = experiment.owner
    addresses = {owner.email.lower()} if owner and owner.is_active and owner.email else set()
    for schedule in schedules:
        addresses |= set(schedule.addresses) - unsubscribed(schedule.addresses, str(schedule.pk))
    return sorted(addresses), list(Channel.objects.filter(schedules__in=schedules).distinct())
