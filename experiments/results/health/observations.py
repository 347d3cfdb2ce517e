"""Checks that the metric's observations arrive, and belong to enrolled units."""

from collections.abc import Iterator

from django.db.models import Min, QuerySet

from experiments.metrics.events import newest_observations, parts_of
from experiments.metrics.kinds import is_rate
from experiments.models import Assignment, Experiment, Observation
from experiments.models.fields import to_microseconds
from experiments.results.matching import match_units
from experiments.stats.results import HealthProblem

from .checkup import Checkup
from .inheritance import inheritance_of

RECENT_ROWS, SAMPLE = 20_000, 200
# Seeing none of this many expected outcomes happens by chance once in a thousand times.
EXPECTED_OUTCOMES = 7
ASSUMED_RATE = 0.007
WEEK_UNITS = 200
# Fewer enrolled units or observed ones than this may well not overlap yet.
FEW = 50


def missing(checkup: Checkup) -> Iterator[HealthProblem]:
    """Most observations match no unit in any test with partial traffic, so that proves nothing.

    The signs used are that no enrolled unit has an outcome, or that ids match but for spelling.
    """
    experiment, primary = checkup.experiment, checkup.primary
    metric = parts_of(experiment.metric)[0]
    newest = newest_observations(RECENT_ROWS, with_simulated=True).filter(event=metric.event)
    recent = set(newest.values_list("unit", flat=True)[:SAMPLE])
    enrolled, _ = match_units(experiment, recent)
    if misspelt := _misspelt(experiment, recent - enrolled, len(enrolled)):
        yield misspelt
        return
    if primary.responders:
        yield from _unmatched_elsewhere(experiment)
        return

    closed = int(primary.closed.cells.count.sum())
    rate = ASSUMED_RATE
    if experiment.baseline and is_rate(experiment.metric):
        rate = experiment.baseline
    overdue = closed * rate >= EXPECTED_OUTCOMES
    strangers = set(_while_enrolling(experiment, newest).values_list("unit", flat=True)[:SAMPLE])
    should_overlap = overdue or len(strangers) * experiment.entering_share >= FEW
    if strangers and not enrolled and primary.units >= FEW and should_overlap:
        assigned = Assignment.objects.filter(experiment=experiment).values_list("unit", flat=True)
        yield _unmatched(
            f"“{metric.event}” arrives for ids like “{min(strangers)}”, but enrolled units have "
            f"ids like “{assigned[0]}”, and none has an outcome. Most likely assignment and "
            "tracking use different kinds of id: send the same one, or link the two.",
            share_lost=1,
            serious=overdue,
        )
        return
    if not (overdue or (checkup.days >= 7 and closed >= WEEK_UNITS and not experiment.baseline)):
        return
    cause = f"the event is not being sent, or not under the exact name “{metric.event}”"
    if enrolled:
        cause = (
            f"“{metric.event}” does arrive, but is dated outside the metric's window, "
            "fails its filters or has no value"
        )
    yield HealthProblem(
        check="no_observations",
        title="No observations",
        text=f"{closed:,} units have finished their window and none has an outcome. "
        f"Most likely {cause}.",
        serious=overdue,
        extent={"units": closed},
    )


def _while_enrolling(experiment: Experiment, rows: QuerySet[Observation]) -> QuerySet[Observation]:
    """Whoever sent an event at another time had no chance to be enrolled."""
    assignments = Assignment.objects.filter(experiment=experiment, exposed_us__gt=0)
    first_us = assignments.aggregate(first=Min("exposed_us", default=0))["first"]
    rows = rows.filter(occurred_us__gte=first_us)
    gaps = [*experiment.pauses.values_list("started_at", "ended_at"), (experiment.closed_at, None)]
    for began, ended in gaps:
        if began:
            until = {"occurred_us__lt": to_microseconds(ended)} if ended else {}
            rows = rows.exclude(occurred_us__gte=to_microseconds(began), **until)
    return rows


def _misspelt(experiment: Experiment, strangers: set[str], matched: int) -> HealthProblem | None:
    respelt = {
        spelling: unit
        for unit in strangers
        for spelling in (unit.strip().lower(), unit.strip().upper(), unit.removesuffix(".0"))
        if spelling != unit
    }
    found, _ = match_units(experiment, set(respelt))
    if len(found) < max(5, matched / 10):
        return None
    example, share_lost = min(found), len(found) / (len(found) + matched)
    return _unmatched(
        f"Observations arrive for “{respelt[example]}”, but the enrolled unit is “{example}”. "
        f"About {share_lost:.0%} are lost this way. Most likely one "
        "sender changes the case, spacing or number format of ids.",
        share_lost=share_lost,
        serious=len(found) >= matched,
    )


def _unmatched_elsewhere(experiment: Experiment) -> Iterator[HealthProblem]:
    """A bundle leaves out observations that match no unit, but its results still lack them."""
    for problem in inheritance_of(experiment).problems:
        share_lost = problem.extent.get("share", 1)
        if problem.check == "unmatched_observations" and share_lost < 1:
            yield _unmatched(
                f"Where this experiment was exported from, about {share_lost:.0%} of observations "
                "were lost to ids that differ in case, spacing or number format.",
                share_lost=share_lost,
                serious=problem.serious,
            )


def _unmatched(text: str, *, share_lost: float, serious: bool) -> HealthProblem:
    return HealthProblem(
        check="unmatched_observations",
        title="Observations match no unit",
        text=text,
        serious=serious,
        extent={"share": share_lost},
    )
