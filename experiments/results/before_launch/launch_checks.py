"""What has just arrived for an experiment, and why it might not be counting.

Every read is of the newest rows by id or through an index, so its cost does not grow with history.
"""

from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

from experiments.design.sizing.baselines import measure_units
from experiments.metrics.events import event_names, events_of, newest_observations, parts_of
from experiments.metrics.idle_filters import find_idle_filter
from experiments.metrics.kinds import kind_of
from experiments.models import Assignment, Event, Experiment, Observation
from experiments.results.matching import match_units
from experiments.wording import amount_of_time

RECENT_OBSERVATIONS = 2000
RECENT_UNITS = 200
SHOWN = 5


@dataclass(frozen=True)
class Silence:
    title: str
    text: str


@dataclass(frozen=True, kw_only=True)
class LaunchFindings:
    """`missing` are the metric's events that never arrived; `matched` are enrolled units' ids."""

    assignments: list[Assignment]
    observations: list[Observation]
    missing: list[str]
    matched: set[str]
    counted: bool
    silence: Silence | None


def check_launch(experiment: Experiment, now: datetime) -> LaunchFindings:
    events = events_of(experiment.metric)
    known = set(Event.objects.filter(name__in=events).values_list("name", flat=True))
    missing = [event for event in events if event not in known]
    enrolled = Assignment.objects.filter(experiment=experiment).defer("attributes")
    assignments = list(enrolled.filter(exposed_us__gt=0).order_by("-exposed_us")[:RECENT_UNITS])
    recent = newest_observations(RECENT_OBSERVATIONS, with_simulated=experiment.simulated)
    recent = recent.defer("properties")
    wanted = list(recent.filter(event=events[0])[:RECENT_UNITS])

    matched, matched_ids = match_units(experiment, {observation.unit for observation in wanted})
    ids = sorted({*matched_ids[-RECENT_UNITS:], *(assignment.pk for assignment in assignments)})
    counted = bool(measure_units(experiment, experiment.metric, ids, now).responders)
    # Once an update has counted something, watching for silences is the health checks' job.
    if not counted and experiment.snapshot:
        counted = any(arm.total for arm in experiment.snapshot.results.arms)

    if counted:
        silence = None
    elif missing:
        silence = _wrong_name(missing[0]) or _no_assignments(experiment, assignments)
    elif idle := _idle_filter(experiment):
        silence = idle
    elif not assignments:
        silence = _no_assignments(experiment, assignments)
    elif matched:
        silence = _not_counted(experiment, [one for one in wanted if one.unit in matched])
    else:
        assert experiment.started_at
        since = [one for one in wanted if one.occurred_at >= experiment.started_at]
        silence = _other_units(assignments, since)
    return LaunchFindings(
        assignments=assignments[:SHOWN],
        observations=wanted[:SHOWN] or list(recent[:SHOWN]),
        missing=missing,
        matched=matched,
        counted=counted,
        silence=silence,
    )


def _wrong_name(event: str) -> Silence | None:
    names = {name.casefold(): name for name in event_names()}
    if not names:
        return None
    if close := get_close_matches(event.casefold(), names, n=1, cutoff=0.7):
        return Silence(
            "The event's name may be wrong",
            f"The metric waits for “{event}”, but “{names[close[0]]}” is what has arrived. "
            "Names must match exactly, capitals included.",
        )
    others = ", ".join(f"“{name}”" for name in list(names.values())[:SHOWN])
    return Silence(
        f"No “{event}” has ever arrived",
        f"Other events have, such as {others}. If one of them is what you mean, use its name. "
        "Otherwise add the track call from the code on this page.",
    )


def _idle_filter(experiment: Experiment) -> Silence | None:
    for metric in parts_of(experiment.metric):
        if idle := find_idle_filter(metric, among_newest=RECENT_OBSERVATIONS):
            return Silence("A filter lets nothing through", idle.text)
    return None


def _no_assignments(experiment: Experiment, assignments: list[Assignment]) -> Silence | None:
    if assignments or experiment.status == Experiment.Status.DRAFT:
        return None
    if experiment.status != Experiment.Status.RUNNING:
        return Silence("Nobody is being enrolled", "Only a running experiment takes new units.")
    causes = [f"Check that your application asks for “{experiment.key}”, with a key that works."]
    if experiment.randomise_by:
        causes.append(f"Each request needs the attribute “{experiment.randomise_by}”.")
    if experiment.targeting:
        causes.append("Targeting turns away requests that lack its attributes.")
    if experiment.traffic < 1 or experiment.group_id:
        causes.append("Only a share of units may enter, so try several.")
    if experiment.is_pool:
        causes.append("Only the pool's members may enter.")
    if experiment.testers.exists():
        causes.append("Testers get their arm, but never show here.")
    return Silence("No unit has been enrolled yet", " ".join(causes))


def _other_units(assignments: list[Assignment], observations: list[Observation]) -> Silence | None:
    if not observations:
        return None
    text = (
        f"Arms go to ids like “{assignments[0].unit}”, but “{observations[0].event}” comes from "
        f"ids like “{observations[0].unit}”, and none of those is enrolled. Pass the same id to "
        "assign and track, or link the two when a visitor signs in. If they are the same kind "
        "of id, then no enrolled unit has sent it yet."
    )
    return Silence("The unit ids may not match", text)


def _not_counted(experiment: Experiment, observations: list[Observation]) -> Silence:
    metric = parts_of(experiment.metric)[0]
    opens = f"{amount_of_time(metric.delay_hours, 'hour')} after" if metric.delay_hours else "when"
    lasts = amount_of_time(metric.window_hours, "hour")
    text = (
        f"“{metric.event}” counts for {lasts}, starting {opens} a unit first "
        "gets its arm. These came outside that time: call assign before track."
    )
    if metric.steps:
        text += f" Or they did not follow the earlier steps, in order: {', '.join(metric.steps)}."
    if metric.filters:
        text += " Or they lack the properties that the metric's filters ask for."
    if all(one.experiment_id not in (None, experiment.pk) for one in observations):
        text = f"Each “{metric.event}” names another experiment, and so counts there alone."
    if kind_of(metric).needs_value and not any(one.value for one in observations):
        text = f"The metric reads values, and “{metric.event}” arrives with none. Pass the amount."
    return Silence("Enrolled units send the event, but it does not count", text)
