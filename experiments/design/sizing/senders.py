"""The units that sent an event lately, which stand in for an experiment's where there is none."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from django.db import transaction

from experiments.database.row_statements import over_rows
from experiments.durations import DAY_US, HOUR_US
from experiments.metrics.events import newest_observations
from experiments.models import Assignment, Experiment
from experiments.models.fields import to_microseconds

RECENT_OBSERVATIONS, RECENT_US = 20_000, 28 * DAY_US
SAMPLE_UNITS = 5_000
NO_EXPERIMENT = 0  # an id that no experiment has
ENROL = over_rows(
    f"""INSERT INTO {Assignment._meta.db_table}
        (experiment_id, unit, round, arm, period, exposed_us)
    SELECT {NO_EXPERIMENT}, unit, 0, 0, 1, at_us FROM {{rows}} seen RETURNING id""",
    unit="text",
    at_us="bigint",
)


@dataclass(frozen=True)
class Senders:
    first_seen_us: Mapping[str, int]  # by unit, the earliest first
    events: frozenset[str]
    is_slice: bool  # of a steady stream, rather than all that there is

    @property
    def sample(self) -> list[tuple[str, int]]:
        """The earliest, whose windows are the fullest."""
        return list(islice(self.first_seen_us.items(), SAMPLE_UNITS))

    @property
    def daily_units(self) -> int:
        times = self.first_seen_us.values()
        shortest_us = HOUR_US / 60 if self.is_slice else DAY_US  # never scale up all there is
        return max(1, round(len(times) * DAY_US / max(max(times) - min(times), shortest_us)))


def recent_senders(now: datetime, *, with_simulated: bool) -> Senders:
    latest = newest_observations(RECENT_OBSERVATIONS, with_simulated=with_simulated)
    now_us = to_microseconds(now)
    latest = latest.filter(occurred_us__range=(now_us - RECENT_US, now_us))
    rows = sorted(latest.values_list("occurred_us", "unit", "event"))
    first_seen_us: dict[str, int] = {}
    for at_us, unit, _ in rows:
        first_seen_us.setdefault(unit, at_us)
    events = frozenset(event for _, _, event in rows)
    return Senders(first_seen_us, events, is_slice=len(rows) > RECENT_OBSERVATIONS / 2)


@contextmanager
def as_if_enrolled(senders: Senders) -> Iterator[tuple[Experiment, list[int]]]:
    """An experiment, and its assignments' ids, that the sample entered as each was first seen.

    So the update's own SQL can count them. The rows are rolled back, and no one else sees them.
    """
    with transaction.atomic():
        _, ids = ENROL.run(senders.sample)
        yield Experiment(pk=NO_EXPERIMENT), ids
        transaction.set_rollback(True)
