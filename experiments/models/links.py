"""Which ids are one person."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Self

from django.db import models

from .fields import IdField

FOREVER = 2**63 - 1


class LinkedIds(models.QuerySet["LinkedId"]):
    def current(self) -> Self:
        return self.filter(until=FOREVER)

    def as_of(self, mark: int) -> Self:
        """The rows that were current when `mark` was the highest id."""
        return self.filter(id__lte=mark, until__gt=mark)

    def persons_of(self, units: Iterable[str]) -> dict[str, set[str]]:
        """For each of these ids that has a row, all the ids of its person."""
        rows = self.current()
        wanted = set(units)
        fellows = rows.filter(person__in=rows.filter(unit__in=wanted).values("person"))
        persons = defaultdict(set)
        for unit, person in fellows.values_list("unit", "person"):
            persons[person].add(unit)
        return {unit: ids for ids in persons.values() for unit in ids & wanted}


class LinkedId(models.Model):
    """An id and its person. An id with no row is a person by itself.

    When two persons turn out to be one, the smaller one's rows end and new ones follow them, so
    that an earlier update can still be read as it stood.
    """

    unit = IdField()
    person = IdField(help_text="The one of the person's ids that is hashed for them all.")
    signed_in_as = IdField(null=True, help_text="The id that this one was linked to.")
    until = models.BigIntegerField(
        db_default=FOREVER, help_text="The id of the row that followed this one."
    )

    objects = LinkedIds.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["unit", "until"], name="linked_id_once")]
        indexes = [models.Index(fields=["person", "until", "unit"], name="linked_id_by_person")]

    def __str__(self) -> str:
        return f"Linked id {self.pk}"
