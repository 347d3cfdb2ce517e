"""The units behind a metric's most extreme outcomes."""

from dataclasses import dataclass

from django.db import connection

from experiments.models import Experiment, Metric

from . import tallies
from .tallies.queries import unit_outcomes


@dataclass(frozen=True)
class Extreme:
    metric: str
    unit: str
    arm: str
    value: float


def largest_outcomes(
    experiment: Experiment,
    metric: Metric,
    marks: tallies.Marks,
    above: float,
    up_to: float,
    count: int,
) -> list[Extreme]:
    """Those of a magnitude in that range, the largest first. `metric` is not a ratio."""
    arms = list(experiment.arms.all())
    testers = list(experiment.testers.values_list("unit", flat=True))
    sql, parameters = unit_outcomes(tallies.specify_tally(experiment, metric, arms, testers), marks)
    query = f"""
        SELECT unit, arm, y FROM ({sql}) units
        WHERE ABS(y) > {parameters.add(above)} AND ABS(y) <= {parameters.add(up_to)}
        ORDER BY ABS(y) DESC, unit LIMIT {count}
    """
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        return [Extreme(metric.key, unit, arms[arm].key, float(y)) for unit, arm, y in cursor]
