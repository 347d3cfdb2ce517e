"""Checks that the metric's observations arrive, and belong to enrolled units."""

from django.db.models import Max

from experiments.metrics.events import parts_of
from experiments.metrics.kinds import is_rate
from experiments.metrics.measurements import Measurement
from experiments.models import Alias, Assignment, Event, Experiment, Metric, Observation
from experiments.stats.results import HealthProblem

RECENT_ROWS, SAMPLE = 20_000, 200
# Seeing none of this many expected outcomes happens by chance once in a thousand times.
EXPECTED_OUTCOMES = 7
ASSUMED_RATE = 0.007
WEEK_UNITS = 200
# Fewer enrolled units or observed ones than this may well not overlap yet.
FEW = 50


def missing(experiment: Experiment, primary: Measurement, days: float) -> HealthProblem | None:
    """Most observations match no unit in any test with partial traffic, so that proves nothing.

    The signs used are that no enrolled unit has an outcome, or that ids match but for spelling.
    """
    metric = parts_of(experiment.metric)[0]
    recent = _recent_units(metric)
    enrolled = _enrolled(experiment, recent)
    if misspelt := _misspelt(experiment, recent - enrolled, len(enrolled)):
        return misspelt
    if primary.responders:
        return None

    closed = int(primary.closed.cells.count.sum())
    units = int(primary.counts.sum())
    rate = ASSUMED_RATE
    if experiment.baseline and is_rate(experiment.metric):
        rate = experiment.baseline
    overdue = closed * rate >= EXPECTED_OUTCOMES
    share = experiment.traffic * (experiment.group_share if experiment.group_id else 1)
    if recent and not enrolled and units >= FEW and (overdue or len(recent) * share >= FEW):
        assigned = Assignment.objects.filter(experiment=experiment).values_list("unit", flat=True)
        return _unmatched(
            f"“{metric.event}” arrives for ids like “{min(recent)}”, but enrolled units have ids "
            f"like “{assigned[0]}”, and none has an outcome. Most likely assignment and tracking "
            "use different kinds of id: send the same one, or link the two.",
            serious=overdue,
        )
    if not (overdue or (days >= 7 and closed >= WEEK_UNITS and not experiment.baseline)):
        return None
    cause = f"the event is not being sent, or not under the exact name “{metric.event}”"
    if enrolled:
        cause = (
            f"“{metric.event}” does arrive, but is dated outside the metric's window, "
            "fails its filters or has no value"
        )
    return HealthProblem(
        check="no_observations",
        title="No observations",
        text=f"{closed:,} units have finished their window and none has an outcome. "
        f"Most likely {cause}.",
        serious=overdue,
    )


def silent_guardrails(experiment: Experiment, days: float) -> HealthProblem | None:
    """Not serious: an event such as a crash may truly never have happened."""
    if days < 1:
        return None
    guarded = experiment.guardrails.values_list("metric__event", "metric__numerator__event")
    events = {part or event for event, part in guarded}
    silent = events - set(Event.objects.filter(name__in=events).values_list("name", flat=True))
    if not silent:
        return None
    return HealthProblem(
        check="silent_guardrail",
        title="A guardrail has no observations",
        text=f"“{min(silent)}” has never arrived, so its guardrail can see no harm. Unless it has "
        "truly never happened, the event is not being sent, or not under that exact name.",
        serious=False,
    )


def _recent_units(metric: Metric) -> set[str]:
    last = Observation.objects.aggregate(last=Max("id"))["last"] or 0
    rows = Observation.objects.filter(id__gt=last - RECENT_ROWS, event=metric.event)
    return set(rows.order_by("-id").values_list("unit", flat=True)[:SAMPLE])


def _enrolled(experiment: Experiment, units: set[str]) -> set[str]:
    """Those that are enrolled, under that id or a linked one."""
    links = list(Alias.objects.filter(unit__in=units).values_list("unit", "other"))
    candidates = units | {other for _, other in links}
    rows = Assignment.objects.filter(experiment=experiment, unit__in=candidates)
    found = set(rows.values_list("unit", flat=True))
    return (units & found) | {unit for unit, other in links if other in found}


def _misspelt(experiment: Experiment, strangers: set[str], matched: int) -> HealthProblem | None:
    respelt = {
        spelling: unit
        for unit in strangers
        for spelling in (unit.strip().lower(), unit.strip().upper(), unit.removesuffix(".0"))
        if spelling != unit
    }
    found = _enrolled(experiment, set(respelt))
    if len(found) < max(5, matched / 10):
        return None
    example = min(found)
    return _unmatched(
        f"Observations arrive for “{respelt[example]}”, but the enrolled unit is “{example}”. "
        f"About {len(found) / (len(found) + matched):.0%} are lost this way. Most likely one "
        "sender changes the case, spacing or number format of ids.",
        serious=len(found) >= matched,
    )


def _unmatched(text: str, *, serious: bool) -> HealthProblem:
    return HealthProblem(
        check="unmatched_observations",
        title="Observations match no unit",
        text=text,
        serious=serious,
    )
