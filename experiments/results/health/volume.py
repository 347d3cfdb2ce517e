"""Checks that units and outcomes keep coming, by the running totals of earlier updates."""

from collections.abc import Iterator
from itertools import pairwise, takewhile
from statistics import median

from django.db.models import Exists, OuterRef

from experiments.durations import is_short, own_day
from experiments.metrics.events import parts_of
from experiments.metrics.ledger import Ledger
from experiments.models import Experiment
from experiments.models.imports import Import
from experiments.stats.results import HealthProblem
from experiments.wording import time_span

from .checkup import Checkup
from .inheritance import Reading, inheritance_of, reopened_day

# For a short test, these days are its own: see `own_day`.
QUIET_DAYS = 2
# Spans are a day long, give or take a late run, so the hour of day does not matter.
SPAN_DAYS = 0.9
EARLIER_DAYS, FEWEST_SPANS = 28, 3
# A short test's audience fades by itself, so it is held to its last few spans alone.
SHORT_SPANS = 4
# A fall is to under this share of what was expected, where that was at least this many.
FALL, LEAST_EXPECTED = 0.25, 30


def falls(checkup: Checkup) -> Iterator[HealthProblem]:
    experiment, primary = checkup.experiment, checkup.primary
    earlier_on = Ledger.of(experiment)
    units, responders = earlier_on.units + primary.units, earlier_on.responders + primary.responders
    reading = Reading(checkup.days, units, responders, experiment.traffic)
    if experiment.status != Experiment.Status.RUNNING:
        return
    longest = experiment.max_days
    day = own_day(longest)
    days_open = reading.days - reopened_day(experiment)
    if not reading.units and days_open >= QUIET_DAYS * day:
        fact = f"No unit has been enrolled in {time_span(round(days_open / day) * day, longest)}."
        yield _no_traffic(experiment, fact, days_open)
    spans = _spans(experiment, reading)
    if len(spans) <= FEWEST_SPANS:
        return
    latest, *earlier = spans
    if latest.days > days_open + 1e-9:  # enrolment was closed for some of it
        return
    if is_short(longest):
        lately = f"the last {time_span(latest.days, longest)}"
        yield from _observation_fall(checkup, spans[: 1 + SHORT_SPANS], lately)
        return

    # The quietest of the last seven days is the yardstick, so weekends and a launch spike pass.
    quietest = min(span.units / span.days / max(span.traffic, 1e-9) for span in earlier[:7])
    expected = quietest * latest.days * latest.traffic
    usual = median(span.units / span.days for span in earlier) * latest.days
    if not latest.units and latest.traffic and usual >= LEAST_EXPECTED:
        fact = f"No unit was enrolled in the last day, against a usual {usual:,.0f}."
        quiet = takewhile(lambda span: not span.units, spans)
        yield _no_traffic(experiment, fact, sum(span.days for span in quiet))
    elif expected >= LEAST_EXPECTED and latest.units < FALL * expected:
        yield HealthProblem(
            check="traffic_fall",
            title="Traffic has fallen suddenly",
            text=f"{latest.units:,} units were enrolled in the last day, against at least "
            f"{expected:,.0f} on each day before. Most likely a release stopped asking for "
            "assignments on some pages or platforms, or the targeting changed.",
            serious=False,
            extent={"times fewer": expected / max(latest.units, 1)},
        )
    yield from _observation_fall(checkup, spans, "the last day")


def _observation_fall(
    checkup: Checkup, spans: list[Reading], lately: str
) -> Iterator[HealthProblem]:
    if checkup.arrival.is_late(checkup.experiment.metric):  # which another check tells of
        return
    latest, *earlier = spans
    reopened = reopened_day(checkup.experiment)
    delay_days = parts_of(checkup.experiment.metric)[0].delay_hours / 24
    if reopened and checkup.days - latest.days + 1e-9 < reopened + delay_days:
        return  # the windows that are opening are those of the days when no unit entered
    # Outcomes may lag their units by days, so more traffic is no reason to expect more at once.
    expected = min(
        median(span.responders / span.days for span in earlier) * latest.days,
        median(span.responders / max(span.units, 1) for span in earlier) * latest.units,
    )
    if expected >= LEAST_EXPECTED and latest.responders < FALL * expected:
        is_always_on = checkup.experiment.is_always_on
        also = "the leading arm has fallen, " * is_always_on
        a_day = expected / latest.days
        fallen = takewhile(lambda span: span.responders < FALL * a_day * span.days, spans)
        yield HealthProblem(
            check="observation_fall",
            title="Observations have fallen suddenly",
            text=f"{max(latest.responders, 0):,} units gained an outcome in {lately}, where "
            f"about {expected:,.0f} usually do. Most likely a release broke the tracking of the "
            f"event, {also}or a batch of observations is late.",
            # Holding an always-on test's weights would keep its traffic on a leader that fell.
            serious=not is_always_on,
            extent={"days": sum(span.days for span in fallen)},
        )


def recent_readings(experiment: Experiment, days: float) -> list[Reading]:
    """Those of the four weeks before the experiment was `days` old, the latest first."""
    since = days - EARLIER_DAYS
    # Totals that held an import's rows would make its undo look like a fall.
    undone = Import.objects.filter(
        created_at__lte=OuterRef("taken_at"), undone_at__gt=OuterRef("taken_at")
    )
    snapshots = experiment.snapshots.filter(~Exists(undone), days__gte=since).order_by("-taken_at")
    own = map(Reading._make, snapshots.values_list(*Reading._fields))
    return [*own, *(one for one in inheritance_of(experiment).readings if one.days >= since)]


def _spans(experiment: Experiment, reading: Reading) -> list[Reading]:
    """What each of the last running days added, the latest first."""
    readings = [reading]
    for earlier in recent_readings(experiment, reading.days):
        if readings[-1].days - earlier.days >= SPAN_DAYS * own_day(experiment.max_days):
            readings.append(earlier)
    return [
        Reading(
            end.days - start.days,
            end.units - start.units,
            end.responders - start.responders,
            # When the share changed within a span, take the one that expects less of the latest.
            (min if end is reading else max)(start.traffic, end.traffic),
        )
        for end, start in pairwise(readings)
    ]


def _no_traffic(experiment: Experiment, fact: str, days: float) -> HealthProblem:
    cause = f"Most likely no code asks for an assignment with the key “{experiment.key}”"
    if not experiment.traffic:
        cause = "Its share of traffic is set to zero"
    elif experiment.randomise_by:
        cause += f", or requests lack the attribute “{experiment.randomise_by}”"
    elif experiment.targeting:
        cause += ", or requests lack the attributes that its targeting needs"
    return HealthProblem(
        check="no_traffic",
        title="No traffic",
        text=f"{fact} {cause}.",
        serious=False,
        extent={"days": days},
    )
