"""Linking an anonymous unit to a signed-in one, so that they count and are served as one."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import product

from django.db import connection, transaction

from experiments.database import writer
from experiments.errors import Refused
from experiments.limits import MAX_LINKED_IDS
from experiments.models import Alias, Assignment, Conflict, Experiment

TOO_MANY = f"At most {MAX_LINKED_IDS} ids can be linked as one unit. Is one of these shared?"
_LINKING_LOCK = 0x4D616E79


def linked_ids(unit: str) -> set[str]:
    """The unit and every id that is linked to it."""
    return {unit, *Alias.objects.filter(unit=unit).values_list("other", flat=True)}


@transaction.atomic
def link(anonymous: str, unit: str) -> bool:
    """Whether the link is new."""
    if connection.vendor == "postgresql":
        # Two links that share an id must not each miss the other's pairs.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LINKING_LOCK])
    ids = linked_ids(anonymous)
    if unit in ids:
        return False
    if Alias.objects.filter(unit=anonymous, signed_in=True).exists():
        # Otherwise one shared device would fold many people into a single unit.
        raise Refused("This anonymous id is linked to another unit. Make a new one at sign-out.")
    ids |= linked_ids(unit)
    if len(ids) > MAX_LINKED_IDS:
        raise Refused(TOO_MANY)
    known = set(Alias.objects.filter(unit__in=ids).values_list("unit", "other"))
    Alias.objects.bulk_create(
        Alias(unit=one, other=other, signed_in=(one, other) == (anonymous, unit))
        for one, other in sorted(set(product(ids, ids)) - known)
    )
    _note_conflicts(ids)
    return True


def link_all(pairs: set[tuple[str, str]]) -> None:
    """Link (anonymous, unit) pairs, most of them seen before, passing over any that is refused."""
    used = Alias.objects.filter(unit__in=[anonymous for anonymous, _ in pairs], signed_in=True)
    linked = writer.call(lambda: set(used.values_list("unit", flat=True)))
    for anonymous, unit in sorted(pairs):
        if anonymous != unit and anonymous not in linked:
            # A turn of the writer for each, so that assignments never wait behind the whole batch.
            writer.call(partial(_link_if_allowed, anonymous, unit))


def _link_if_allowed(anonymous: str, unit: str) -> None:
    with suppress(Refused):
        link(anonymous, unit)


def _note_conflicts(ids: set[str]) -> None:
    """Ids that had already seen different arms keep them, and count once under the first."""
    live = Experiment.objects.filter(status__in=Experiment.LIVE).values_list("pk", flat=True)
    seen = Assignment.objects.filter(experiment__in=list(live), unit__in=ids, round=0)
    by_experiment = defaultdict(list)
    for assignment in sorted(seen, key=lambda row: (row.exposed_us, row.pk)):
        by_experiment[assignment.experiment_id].append(assignment)
    conflicts = [
        Conflict(experiment_id=experiment_id, unit=first.unit)
        for experiment_id, (first, *later) in by_experiment.items()
        if any(row.arm != first.arm for row in later)
    ]
    Conflict.objects.bulk_create(conflicts, ignore_conflicts=True)
