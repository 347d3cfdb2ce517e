"""An arm's unadjusted figures, which a person can check against a count of her own."""

import math

from experiments.metrics.kinds import is_rate, is_ratio
from experiments.results import display
from experiments.stats.results import MetricSummary, Observed
from experiments.wording import plural


def plain_total(arm: Observed, metric: MetricSummary | None) -> str:
    """What the arm's average is made of, if it is made of a total."""
    if arm.mean is None:
        return ""
    if metric and metric.quantile:
        return plural(round(arm.total), "value")
    if is_ratio(metric):
        return f"{_exact(arm.total)} ÷ {_exact(arm.total / arm.mean)}" if arm.mean else ""
    if not math.isclose(arm.total, arm.mean * arm.units, rel_tol=1e-6):
        return ""
    if metric and is_rate(metric):
        return f"{_exact(arm.total)} {'converted' if metric.higher_is_better else 'affected'}"
    return f"total {_exact(arm.total)}"


def plain_lift(
    arm: Observed, control: Observed, metric: MetricSummary | None, *, relative: bool
) -> str:
    """One average against the other, whenever their units came."""
    if arm.mean is None or control.mean is None:
        return ""
    if relative and control.mean > 0:
        return display.percent(arm.mean / control.mean - 1, signed=True)
    return display.metric_change(arm.mean - control.mean, metric)


def _exact(total: float) -> str:
    """To the cent, where three digits would say less."""
    if not 1 <= abs(total) < 1e15:
        return display.number(total)
    return f"{total:,.2f}".removesuffix(".00").replace("-", display.MINUS)
