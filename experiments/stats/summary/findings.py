"""Which of many secondary lifts stand out by more than their number would bring by chance."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

from experiments.stats.results import Interval, MetricResult, SecondaryResult

ALPHA = 0.05


def mark_findings(metrics: Sequence[SecondaryResult]) -> tuple[SecondaryResult, ...]:
    pairs = zip(metrics, arms_standing_out(metrics), strict=True)
    return tuple(replace(metric, findings=tuple(keys)) for metric, keys in pairs)


def arms_standing_out(metrics: Sequence[MetricResult]) -> list[list[str]]:
    """Holm's method over every metric and treatment: any false finding has at most a 5% chance.

    It reads only the intervals, so it serves for results that were stored without findings.
    """
    ranked = sorted(
        (_p_value(arm.lift_interval), index, arm.key)
        for index, metric in enumerate(metrics)
        for arm in metric.arms
        if arm.lift_interval
    )
    found: list[list[str]] = [[] for _ in metrics]
    for rank, (p_value, index, key) in enumerate(ranked):
        if p_value >= ALPHA / (len(ranked) - rank):
            break
        found[index].append(key)
    return found


def _p_value(interval: Interval) -> float:
    """Of no lift, for the normal estimate that has this 95% interval."""
    low, high = interval
    if low == high:
        return float(low == 0)
    normal = NormalDist()
    error = (high - low) / 2 / normal.inv_cdf(1 - ALPHA / 2)
    return 2 * normal.cdf(-abs(low + high) / 2 / error)
