"""Experiments with millions of raw rows, generated in SQL on either database."""

from datetime import UTC, datetime, timedelta

from django.db import connection

from experiments.design import editing, lifecycle
from experiments.metrics.editing import create_metric
from experiments.models import Assignment, Experiment, LinkedId, Observation
from experiments.models.fields import to_microseconds

LAUNCH = datetime(2026, 1, 1, tzinfo=UTC)
DAY_US = 86_400_000_000
ARMS = 4
OBSERVATIONS = "INSERT INTO experiments_observation (unit, event, value, occurred_us)"


def start(key: str, kind: str) -> Experiment:
    create_metric({"key": key, "name": key, "kind": kind, "event": "buy"}, "", LAUNCH)
    values = {"key": key, "name": key, "metric": key, "practical_difference": 0.001}
    arms = [{"key": f"arm{index}"} for index in range(ARMS)]
    values |= {"arms": arms, "ask_first": True, "max_days": 365}
    return lifecycle.start(editing.create_experiment(values, "", LAUNCH).pk, "", LAUNCH)


def night(day: int) -> datetime:
    return LAUNCH + timedelta(days=day)


def add_days(experiment: Experiment, first: int, days: int, daily: int) -> None:
    """`daily` units a day, and twice as many observations, all of the metric's event.

    They fall on a third of the units. A fifth predate exposure, and so are history.
    """
    with lifecycle.locked(experiment.pk) as current:
        numbers = [
            lifecycle.open_period(current, [1 / ARMS] * ARMS, night(day)).number
            for day in range(first, first + days)
        ]
    low, high = first * daily, (first + days) * daily
    _insert(
        "INSERT INTO experiments_assignment (experiment_id, unit, round, arm, period, exposed_us)",
        f"{experiment.pk}, {_unit('n')}, 0, n % {ARMS}, {numbers[0] - first} + n / {daily}, "
        + _exposure("n", daily),
        low,
        high,
    )
    buyer = f"((n / 6) * 3 + {low % 3})"
    moment = f"{_exposure(buyer, daily)} + (n % 5 * 2 - 1) * 1000000000"
    _insert(OBSERVATIONS, f"{_unit(buyer)}, 'buy', {_price()}, {moment}", 2 * low, 2 * high)


def add_late(count: int, days: int, daily: int) -> None:
    """Observations for units from all over the first `days`, dated inside their windows."""
    buyer = f"((n * 7919 + {days}) % {days * daily})"
    moment = f"{_exposure(buyer, daily)} + 1000"
    _insert(OBSERVATIONS, f"{_unit(buyer)}, 'buy', {_price()}, {moment}", 0, count)


def add_strangers(count: int) -> None:
    """Observations of units in no experiment, whose ids lie between those of the enrolled."""
    unit = f"'user-' || (1000000000 + n * {4_000_000_000 // count}) || 'x'"
    _insert(OBSERVATIONS, f"{unit}, 'buy', 1, {to_microseconds(LAUNCH)} + n", 0, count)


def add_carts() -> None:
    """A second event, just before every other observation."""
    _execute(
        f"{OBSERVATIONS} SELECT unit, 'cart', value, occurred_us - 1000 "
        "FROM experiments_observation WHERE id % 2 = 0"
    )


def add_attributes() -> None:
    countries = "CASE id / 4 % 6 WHEN 0 THEN 'DE' WHEN 1 THEN 'FR' WHEN 2 THEN 'JP' ELSE 'US' END"
    devices = "CASE id / 24 % 2 WHEN 0 THEN 'phone' ELSE 'desktop' END"
    build = "jsonb_build_object" if connection.vendor == "postgresql" else "json_object"
    _execute(
        f"UPDATE experiments_assignment SET attributes = "
        f"{build}('country', {countries}, 'device', {devices})"
    )


def settle() -> None:
    """Do now what PostgreSQL's autovacuum would do in a minute."""
    if connection.vendor == "postgresql":
        _execute("VACUUM ANALYZE")


def clear() -> None:
    verb = "TRUNCATE" if connection.vendor == "postgresql" else "DELETE FROM"
    for model in (Assignment, Observation, LinkedId):
        _execute(f"{verb} {model._meta.db_table}")


def _unit(number: str) -> str:
    """Distinct ids whose order has nothing to do with their time."""
    return f"'user-' || (1000000000 + {number} * 2654435761 % 4294967291)"


def _exposure(number: str, daily: int) -> str:
    return f"{to_microseconds(LAUNCH)} + {number} * {DAY_US // daily}"


def _price() -> str:
    return "(1 + n * 7919 % 997) * (1 + n * 104729 % 31) / 100.0"


def _insert(insert: str, columns: str, low: int, high: int) -> None:
    numbers = f"SELECT CAST({low} AS BIGINT) UNION ALL SELECT n + 1 FROM s WHERE n + 1 < {high}"
    _execute(f"WITH RECURSIVE s(n) AS ({numbers}) {insert} SELECT {columns} FROM s")


def _execute(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
