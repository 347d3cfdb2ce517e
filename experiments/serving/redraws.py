"""Always-on experiments, in which a person has an assignment for each draw.

A draw holds until its window ends or its arm is retired. The next has the next `round`, which is
both hashed and unique, so two requests at once agree on it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from django.db import OperationalError

from experiments.database.row_statements import over_rows
from experiments.models import LinkedId
from experiments.models.links import FOREVER

from .assignment_store import AssignmentRow
from .cache import Served

_TEXT = 'text COLLATE "C"'
_PERSONS = over_rows(
    f"""SELECT CAST({{json_list}}((
        SELECT l.person FROM experiments_linkedid l WHERE l.unit = r.unit AND l.until = {FOREVER}
    )) AS text) FROM {{rows}} r""",
    unit=_TEXT,
)
_LATEST = over_rows(
    """SELECT CAST({json_list}((
        SELECT a.exposed_us || ' ' || a.round || ' ' || a.arm || ' ' || a.period
        FROM experiments_assignment a WHERE a.experiment_id = r.experiment_id AND a.unit = r.unit
        ORDER BY a.round DESC LIMIT 1
    )) AS text) FROM {rows} r""",
    experiment_id="bigint",
    unit=_TEXT,
)


class Draw(NamedTuple):
    exposed_us: int
    round: int
    arm: int
    period: int


class Past(NamedTuple):
    """The latest draw of each of a person's ids: the id that asks first, then by time."""

    person: str | None  # None for an id with no link
    draws: list[Draw]

    @property
    def next_round(self) -> int:
        return max((draw.round + 1 for draw in self.draws), default=0)

    def holding(self, served: Served, now_us: int) -> Draw | None:
        for draw in self.draws:
            if draw.arm >= served.arms_ever:
                raise OperationalError("Another host has just added this unit's arm.")
            if draw.arm in served.arms_by_index and now_us < draw.exposed_us + served.hold_us:
                return draw
        return None


def read_pasts(keys: Sequence[tuple[int, str]]) -> list[Past]:
    """For each experiment's id and unit. It belongs on the writer's thread."""
    persons = msgspec.json.decode(_PERSONS.run([[unit] for _, unit in keys])[1][0])
    linked = [unit for (_, unit), person in zip(keys, persons, strict=True) if person]
    ids = LinkedId.objects.persons_of(linked) if linked else {}
    wanted = list({(experiment, one) for experiment, unit in keys for one in ids.get(unit, [unit])})
    texts = zip(wanted, msgspec.json.decode(_LATEST.run(wanted)[1][0]), strict=True)
    latest = {key: Draw(*map(int, text.split())) for key, text in texts if text}

    def draws_of(experiment: int, unit: str) -> list[Draw]:
        own = latest.get((experiment, unit))
        fellows = (latest.get((experiment, one)) for one in ids.get(unit, ()) if one != unit)
        return [*filter(None, [own]), *sorted(filter(None, fellows))]

    return [Past(person, draws_of(*key)) for key, person in zip(keys, persons, strict=True)]


def number_reported(rows: Sequence[AssignmentRow], served: dict[int, Served]) -> None:
    """Give draws that an SDK made the rounds to store them under.

    Its own count stands unless it has fallen behind, as when its store has lost the unit.
    """
    pasts = read_pasts([(row.experiment_id, row.unit) for row in rows])
    for row, past in zip(rows, pasts, strict=True):
        if row.round >= past.next_round:
            continue
        if held := past.holding(served[row.experiment_id], row.exposed_us):
            if row.exposed_us >= held.exposed_us:
                row.round = held.round
        elif all(_is_another(row, draw, served[row.experiment_id]) for draw in past.draws):
            row.round = past.next_round


def _is_another(row: AssignmentRow, draw: Draw, served: Served) -> bool:
    """Whether it came after that draw had ended, and is no second report of it."""
    has_ended = row.exposed_us >= draw.exposed_us + served.hold_us
    return has_ended or (row.exposed_us > draw.exposed_us and row.arm != draw.arm)
