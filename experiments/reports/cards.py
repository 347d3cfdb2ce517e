"""A report's figures as words and bar lengths, shared by email and Slack."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from django.utils.text import Truncator

from experiments.metrics.kinds import is_rate
from experiments.models import Experiment
from experiments.results import display
from experiments.results.personalising.card import personalisation_lines
from experiments.results.showing.breakdowns import funnel_lines, still_to_come
from experiments.results.showing.factors import factor_lines
from experiments.stats.results import ArmResult
from experiments.wording import plural

from .content import REPORT, Content, Entry, Saving

MAX_ROWS = 8
MAX_DESCRIPTION = 300


@dataclass(frozen=True)
class Row:
    """`bar` is the lift from -1 to 1, on a scale that holds every interval: noise is short."""

    name: str
    colour: str
    mean: str
    lift: str
    interval: str
    bar: float
    chance_best: str
    weight: str


@dataclass(frozen=True)
class Card:
    entry: Entry
    description: str
    facts: str
    rows: list[Row]
    findings: list[str]  # how lifts change with time, and what the factors do
    notes: list[str]
    problems: list[str]


def card_for(entry: Entry, time_zone: str) -> Card:
    results, always_on = entry.results, entry.results.always_on
    likeliest = sorted(range(1, len(results.arms)), key=lambda i: -results.arms[i].chance_best)
    arms = {index: results.arms[index] for index in (0, *sorted(likeliest[: MAX_ROWS - 1]))}
    widest = max(
        abs(end) for arm in arms.values() for end in (arm.lift or 0, *(arm.lift_interval or ()))
    )

    facts = ["Simulated"] * entry.simulated + [Experiment.Status(entry.status).label]
    if entry.updated_at:
        facts += [
            display.elapsed(results.days),
            plural(
                always_on.units if always_on else sum(one.units for one in results.arms), "unit"
            ),
        ]
        facts += [f"{entry.new_units:,} new"] if entry.new_units else []
        facts += [results.metric.name] if results.metric else []
        facts.append(f"as of {local(entry.updated_at, time_zone):%-d %b %H:%M}")
    problems = [f"{one.title}. {one.text}" for one in results.health if not one.dismissed]
    notes = [entry.shift] if entry.shift else []
    if hidden := len(results.arms) - len(arms):
        notes.append(f"Not shown: {plural(hidden, 'less likely arm')}.")
    notes += [f"Dismissed: {one.title}." for one in results.health if one.dismissed]
    if entry.updated_at and not results.health:
        notes.append("No health problems.")
    return Card(
        entry=entry,
        description=Truncator(entry.description.strip()).chars(MAX_DESCRIPTION),
        facts=" · ".join(facts),
        rows=[_row(entry, index, arm, widest) for index, arm in arms.items()],
        findings=[
            *(change.text for change in results.changes),
            *funnel_lines(results.metric, arms),
            *filter(None, [still_to_come(results.metric, results.arms)]),
            *filter(None, [always_on.pace if always_on else ""]),
            *factor_lines(results),
            *personalisation_lines(results),
        ],
        notes=notes,
        problems=problems,
    )


def local(moment: datetime, time_zone: str) -> datetime:
    return moment.astimezone(ZoneInfo(time_zone))


def dateline(content: Content) -> str:
    return f"{local(content.at, content.time_zone):%A %-d %B %Y, %H:%M} ({content.time_zone})"


def lists(content: Content) -> dict[str, list[str]]:
    """The lines that open a report, under their headings. An alert has none."""
    if content.kind != REPORT:
        return {}
    entries = content.experiments
    changes = [entry.line(entry.changes) for entry in entries if entry.changes]
    found = {
        "Needs a decision": [entry.line(entry.to_decide) for entry in entries if entry.to_decide],
        changes_heading(content): [*changes, new_units_line(content)] if entries else [],
        "Against even splits": [saving_line(saving) for saving in content.saved],
    }
    return {heading: lines for heading, lines in found.items() if lines}


def changes_heading(content: Content) -> str:
    since = local(content.since or content.at, content.time_zone)
    return f"What changed since {since:%-d %B, %H:%M}"


def new_units_line(content: Content) -> str:
    count = sum(entry.new_units for entry in content.experiments)
    return f"{plural(count, 'new unit')}." if count else "No new units."


def saving_line(saving: Saving) -> str:
    amount = display.number(abs(saving.amount))
    if is_rate(saving):
        amount = plural(round(abs(saving.amount)), "conversion")
    shown = round(saving.amount) if is_rate(saving) else saving.amount
    amount += " lost" if shown < 0 else " saved"
    return f"{saving.name}: an estimated {amount}, over {plural(saving.experiments, 'experiment')}."


def row_line(row: Row) -> str:
    lift = f"{row.lift} ({row.interval})" if row.interval else row.lift
    return f"{row.name}: {row.mean}, {lift}; chance best {row.chance_best}; weight {row.weight}"


def _row(entry: Entry, index: int, arm: ArmResult, widest: float) -> Row:
    metric = entry.results.metric
    return Row(
        name=f"{arm.name} (retired)" if arm.retired else arm.name,
        colour=display.arm_colour(index),
        mean=display.metric_value(arm.mean, metric),
        lift=display.lift(arm, metric) if index else "control",
        interval=display.lift_interval(arm, metric) if index else "",
        bar=arm.lift / widest if arm.lift and index else 0.0,
        chance_best=display.chance(arm.chance_best),
        weight=display.share(arm.weight if entry.headline.splits_traffic else None),
    )
