"""Undoing wrong links. Afterwards the ids count as if they had never been linked."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from experiments.audit import Kind, record_activity
from experiments.database.change_signal import announce_change
from experiments.models import Experiment, LinkedId, Tester
from experiments.models.links import FOREVER

from .links import all_assignments, lock_links


@transaction.atomic
def undo_links(anonymous: str | None, unit: str, actor: str, now: datetime) -> int:
    """`unlink`, with a line in the history."""
    undone = unlink(anonymous, unit)
    if undone:
        text = f"Undid {undone:,} {'link' if undone == 1 else 'links'} between ids."
        record_activity(None, Kind.UNLINKED, text, actor, now)
    return undone


@transaction.atomic
def unlink(anonymous: str | None, unit: str) -> int:
    """Undo the link between two ids, or with None every link of `unit`. Gives how many."""
    lock_links()
    current = LinkedId.objects.current()
    ids = current.filter(person__in=current.filter(unit=unit).values("person")).values("unit")
    rows = list(LinkedId.objects.filter(unit__in=ids).order_by("pk"))
    made = {row.unit: row.signed_in_as for row in rows if row.until == FOREVER}
    wrong = {
        one
        for one, other in made.items()
        if other is not None and unit in (one, other) and anonymous in (None, one, other)
    }
    if not wrong or anonymous == unit:
        return 0
    enrolled = _recount(ids)
    parts = _parts({one: None if one in wrong else other for one, other in made.items()})
    # Rows that have ended are mended too: no earlier reading may still join the two people.
    names: dict[tuple[str, str], str] = {}
    for row in rows:
        part = parts[row.unit]
        if parts[row.person] != part:
            row.person = names.setdefault((row.person, part), row.unit)
        if row.unit in wrong:
            row.signed_in_as = None
    LinkedId.objects.bulk_update(rows, ["person", "signed_in_as"], batch_size=200)

    members = defaultdict(list)
    for one, part in parts.items():
        members[part].append(one)
    # An enrolled id keeps its row, by which serving knows to keep it out of a group's other tests.
    alone = {part for part, within in members.items() if len(within) == 1} - enrolled
    LinkedId.objects.filter(unit__in=alone).delete()
    return len(wrong)


def _recount(ids: QuerySet[LinkedId, Any]) -> set[str]:
    """Void the tallies and serving specs that rest on these ids, and give the enrolled ones."""
    enrolments = list(all_assignments().filter(unit__in=ids).values_list("experiment", "unit"))
    touched = {experiment for experiment, _ in enrolments}
    touched.update(Tester.objects.filter(unit__in=ids).values_list("experiment", flat=True))
    Experiment.objects.filter(pk__in=touched).update(
        erasures=F("erasures") + 1, revision=F("revision") + 1
    )
    announce_change()
    return {unit for _, unit in enrolments}


def _parts(signed_in_as: dict[str, str | None]) -> dict[str, str]:
    """For each id, the one at the end of its chain of links. Ids that share it are one person."""
    ends: dict[str, str] = {}
    for one in signed_in_as:
        chain = [one]
        while chain[-1] not in ends and (following := signed_in_as[chain[-1]]) is not None:
            chain.append(following)
        ends.update(dict.fromkeys(chain, ends.get(chain[-1], chain[-1])))
    return ends
