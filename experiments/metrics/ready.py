"""The choices of measure on a form: the kinds, and conversions whose windows are ready set."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .kinds import DEFAULT_KIND, KINDS, Kind


class Retention(NamedTuple):
    label: str
    after_event: str  # names a metric made on an experiment's form
    delay_days: int
    window_days: int


RETENTION = {
    "retention_day_1": Retention("Retention: does it a day later", "day-1 retention", 1, 1),
    "retention_day_7": Retention("Retention: does it 7 days later", "day-7 retention", 7, 1),
    "retention_week_2": Retention("Retention: does it in week 2", "week-2 retention", 7, 7),
}


def measure_choices(kinds: Mapping[str, Kind]) -> list[tuple[str, str]]:
    offered: dict[str, Kind | Retention] = {**kinds, **RETENTION}
    return [(name, one.label) for name, one in offered.items()]


def settings_of(choice: str) -> dict[str, Any]:
    """The fields of a metric that a choice fixes."""
    if ready := RETENTION.get(choice):
        hours = {"delay_hours": 24 * ready.delay_days, "window_hours": 24 * ready.window_days}
        return {"kind": DEFAULT_KIND, **hours}
    return {"kind": choice}


def kind_chosen(choice: str) -> Kind:
    return KINDS[settings_of(choice)["kind"]]


def name_ending(choice: str) -> str:
    return (RETENTION.get(choice) or KINDS[choice]).after_event
