"""Linking an anonymous id to a signed-in one, so that they count and are served as one person."""

from contextlib import suppress
from functools import partial

from django.db import connection, transaction
from django.db.models import F, OuterRef, QuerySet, Subquery

from experiments.database import writer
from experiments.database.change_signal import announce_change
from experiments.errors import Refused
from experiments.limits import MAX_LINKED_IDS
from experiments.models import Assignment, Experiment, LinkedId, Tester

TOO_MANY = f"At most {MAX_LINKED_IDS:,} ids can be linked as one unit. Is one of these shared?"
_LINKING_LOCK = 0x4D616E79


def linked_ids(unit: str) -> set[str]:
    """The unit and every id that is linked to it."""
    return LinkedId.objects.persons_of([unit]).get(unit, {unit})


def lock_links() -> None:
    """Until the transaction ends. Two changes that share an id must not each miss the other."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LINKING_LOCK])


def all_assignments() -> QuerySet[Assignment]:
    """Naming every experiment lets the index that starts with it find a unit's rows."""
    experiments = list(Experiment.objects.order_by().values_list("pk", flat=True))
    return Assignment.objects.filter(experiment__in=experiments)


@transaction.atomic
def link(anonymous: str, unit: str) -> bool:
    """Whether the link is new."""
    lock_links()
    rows = LinkedId.objects.current()
    found = {row.unit: row for row in rows.filter(unit__in=[anonymous, unit])}
    sides = [found.get(one) or LinkedId(unit=one, person=one) for one in (anonymous, unit)]
    visitor, user = sides
    if visitor.person == user.person:
        return False
    if visitor.signed_in_as is not None:
        # Otherwise one shared device would fold many people into a single unit.
        raise Refused("This anonymous id is linked to another unit. Make a new one at sign-out.")
    sizes = [rows.filter(person=side.person).count() if side.pk else 1 for side in sides]
    if sum(sizes) > MAX_LINKED_IDS:
        raise Refused(TOO_MANY)

    # The draws go on from the id with a past: the user's, or at a first sign-in the visitor's.
    has_past = user.pk or all_assignments().filter(unit=unit).exists()
    person = user.person if has_past and sizes[1] >= sizes[0] else visitor.person
    visitor.signed_in_as = unit
    if visitor.pk:
        visitor.save(update_fields=["signed_in_as"])
    for side in sides:
        if side.pk and side.person != person:
            _move(side.person, person)
        side.person = person
    LinkedId.objects.bulk_create(side for side in sides if not side.pk)
    _tell_of_testers(person)
    return True


def link_all(pairs: set[tuple[str, str]]) -> None:
    """Link (anonymous, unit) pairs, most of them seen before, passing over any that is refused."""
    named = LinkedId.objects.current().filter(unit__in=[anonymous for anonymous, _ in pairs])
    used = named.exclude(signed_in_as=None)
    linked = writer.call(lambda: set(used.values_list("unit", flat=True)))
    for anonymous, unit in sorted(pairs):
        if anonymous != unit and anonymous not in linked:
            # A turn of the writer for each, so that assignments never wait behind the whole batch.
            writer.call(partial(_link_if_allowed, anonymous, unit))


def _link_if_allowed(anonymous: str, unit: str) -> None:
    with suppress(Refused):
        link(anonymous, unit)


def _move(old_person: str, new_person: str) -> None:
    rows = LinkedId.objects.current().filter(person=old_person)
    followers = [
        LinkedId(unit=row.unit, person=new_person, signed_in_as=row.signed_in_as) for row in rows
    ]
    rows.update(until=0)  # an id has one current row, so these end before the next are made
    LinkedId.objects.bulk_create(followers)
    follower = LinkedId.objects.current().filter(unit=OuterRef("unit")).values("pk")
    LinkedId.objects.filter(person=old_person, until=0).update(until=Subquery(follower))


def _tell_of_testers(person: str) -> None:
    """A serving spec lists all the ids of each tester, so it must be read again."""
    ids = LinkedId.objects.current().filter(person=person).values("unit")
    if tested := list(Tester.objects.filter(unit__in=ids).values_list("experiment", flat=True)):
        Experiment.objects.filter(pk__in=tested).update(revision=F("revision") + 1)
        announce_change()
