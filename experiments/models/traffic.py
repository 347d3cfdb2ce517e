"""The raw rows. Every change takes a new id, so a highest id marks what an update has seen.

Times are microseconds since 1970, which both databases add and compare alike. There are no
foreign-key constraints: they nearly double the cost of an insert.
"""

from datetime import datetime
from typing import Any

from django.db import models

from .fields import IdField, from_microseconds

SIMULATED_PREFIX = "manyarm-demo:"  # begins the id of every unit that the demo makes up


class ExposureIndex(models.Index):
    """Only a query that bounds the time may use this index.

    With stale statistics, PostgreSQL would otherwise scan it to find one unit. A condition that
    always holds prevents that. SQLite needs no such help, and would never use the index.
    """

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **options: Any) -> Any:
        on_postgresql = schema_editor.connection.vendor == "postgresql"
        condition = models.Q(exposed_us__isnull=False) if on_postgresql else None
        index = models.Index(fields=self.fields, name=self.name, condition=condition)
        return index.create_sql(model, schema_editor, using, **options)


class CoveringIndex(models.Index):
    """On SQLite it holds every column that a tally reads, and so spares reading the rows.

    PostgreSQL must read them in any case, and is given only the first three.
    """

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **options: Any) -> Any:
        on_postgresql = schema_editor.connection.vendor == "postgresql"
        index = models.Index(fields=self.fields[: 3 if on_postgresql else None], name=self.name)
        return index.create_sql(model, schema_editor, using, **options)


def _loose_key(to: str) -> models.ForeignKey:
    return models.ForeignKey(
        to, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )


def _index_where_set(field: str, *, fields: list[str], name: str) -> models.Index:
    """It leaves out the usual row, in which `field` is empty."""
    return models.Index(fields=fields, name=name, condition=models.Q((f"{field}__isnull", False)))


class Assignment(models.Model):
    """A unit's first exposure. `round` is 0, or the period's number in a pool."""

    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    unit = IdField()
    round = models.IntegerField(default=0)
    arm = models.SmallIntegerField()
    period = models.IntegerField()
    exposed_us = models.BigIntegerField()
    attributes = models.JSONField(null=True)
    # Set where a file gave only the minute or the day: the exposure is within this of its start.
    precision_us = models.BigIntegerField(null=True)
    imported_by = _loose_key("Import")
    account = _loose_key("Account")  # where the experiment is randomised by account

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["experiment", "unit", "round"], name="assignment_once")
        ]
        indexes = [
            ExposureIndex(fields=["experiment", "exposed_us"], name="assignment_by_time"),
            _index_where_set(
                "precision_us", fields=["experiment", "precision_us"], name="assignment_imprecise"
            ),
        ]

    def __str__(self) -> str:
        return f"Assignment {self.pk}"

    @property
    def exposed_at(self) -> datetime:
        return from_microseconds(self.exposed_us)


class Account(models.Model):
    """The arm that all of an account's users get, and the period whose weights drew it."""

    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    key = IdField()
    arm = models.SmallIntegerField()
    period = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "key"], name="account_once")]

    def __str__(self) -> str:
        return f"Account {self.pk}"


class ObservationManager(models.Manager["Observation"]):
    """Only the rows that still stand."""

    def get_queryset(self) -> models.QuerySet["Observation"]:
        return super().get_queryset().filter(removal=None)


class Observation(models.Model):
    """One event of one unit. `key` is the sender's id for it, which is unique within the event.

    A row that is replaced or taken back stays, with a `removal`: its successor's id, or else one
    drawn for the purpose. So it counts at the marks from its own id up to that one.
    """

    key = IdField(null=True)
    unit = IdField()
    event = IdField()
    value = models.FloatField(null=True)
    occurred_us = models.BigIntegerField()
    properties = models.JSONField(null=True)
    # It happened within this long of `occurred_us`: a second, say, or a day. Empty if exactly then.
    precision_us = models.BigIntegerField(null=True)
    experiment = _loose_key("Experiment")  # if set, it counts there alone
    public = models.BooleanField(null=True)  # sent with a client key
    imported_by = _loose_key("Import")
    replaces = models.BigIntegerField(null=True)  # the id of the row that it corrects
    removal = models.BigIntegerField(null=True)
    undone = models.BooleanField(null=True)  # with its import, so it is never brought back

    objects = ObservationManager()
    with_removed = models.Manager()  # noqa: DJ012

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["key", "event"],
                condition=models.Q(key__isnull=False, removal__isnull=True),
                name="observation_once",
            )
        ]
        indexes = [
            CoveringIndex(
                fields=[
                    *("unit", "event", "occurred_us"),
                    *("value", "precision_us", "experiment", "removal"),
                ],
                name="observation_by_unit",
            ),
            _index_where_set("removal", fields=["removal"], name="observation_removed"),
            _index_where_set(
                "imported_by", fields=["imported_by", "occurred_us"], name="observation_imported"
            ),
        ]

    def __str__(self) -> str:
        return f"Observation {self.pk}"

    @property
    def occurred_at(self) -> datetime:
        return from_microseconds(self.occurred_us)


class Event(models.Model):
    """An event name that has arrived at least once."""

    name = IdField(primary_key=True)

    def __str__(self) -> str:
        return self.name


class Conflict(models.Model):
    """A unit that an SDK, or a second account, gave a second arm. It counts under the first."""

    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    unit = IdField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "unit"], name="conflict_once")]

    def __str__(self) -> str:
        return f"Conflict {self.pk}"
