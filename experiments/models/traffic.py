"""The raw rows. They are only ever appended, so a highest id marks what an update has seen.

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

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["experiment", "unit", "round"], name="assignment_once")
        ]
        indexes = [ExposureIndex(fields=["experiment", "exposed_us"], name="assignment_by_time")]

    def __str__(self) -> str:
        return f"Assignment {self.pk}"

    @property
    def exposed_at(self) -> datetime:
        return from_microseconds(self.exposed_us)


class Observation(models.Model):
    """One event of one unit. `key` is the sender's id for it, which makes a retry safe."""

    key = IdField(null=True)
    unit = IdField()
    event = IdField()
    value = models.FloatField(null=True)
    occurred_us = models.BigIntegerField()
    properties = models.JSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["key"], condition=models.Q(key__isnull=False), name="observation_once"
            )
        ]
        indexes = [
            models.Index(
                fields=["unit", "event", "occurred_us", "value"], name="observation_by_unit"
            )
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


class Alias(models.Model):
    """Every ordered pair of one person's linked ids, each id with itself included."""

    unit = IdField()
    other = IdField()
    signed_in = models.BooleanField(db_default=False, help_text="`unit` signed in as `other`.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["unit", "other"], name="alias_once")]

    def __str__(self) -> str:
        return f"Alias {self.pk}"


class Conflict(models.Model):
    """A unit that was seen in two arms. It counts under the first."""

    experiment = models.ForeignKey(
        "Experiment", models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    unit = IdField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "unit"], name="conflict_once")]

    def __str__(self) -> str:
        return f"Conflict {self.pk}"
