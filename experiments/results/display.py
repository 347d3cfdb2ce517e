"""How figures and arms are shown, alike on pages, in charts and in reports."""

import colorsys
import math

from experiments.metrics.kinds import is_rate
from experiments.stats.results import ArmComparison, MetricSummary
from experiments.wording import plural, whole_days

MISSING = "–"
MINUS = "−"
# The control is grey. Each of these has 3:1 contrast on both white and the dark theme.
PALETTE = (
    *("#7b8494", "#3b76e8", "#d96a0b", "#0f9b8e", "#c2479f"),
    *("#8a5cf0", "#a88700", "#1595c4", "#dd4b5c", "#5c9a1b"),
)
GOLDEN_ANGLE = 0.381966


def arm_colour(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    channels = colorsys.hls_to_rgb(index * GOLDEN_ANGLE % 1, 0.42 + 0.06 * (index % 3), 0.55)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def number(value: float | None, *, signed: bool = False) -> str:
    """Three significant digits, or fewer if exact, and all before the point: 0.0512, 12,345."""
    if value is None:
        return MISSING
    size = abs(value)
    if size >= 1e15 or 0 < size < 1e-6:
        digits = f"{size:.3g}"
    else:
        decimals = max(0, 2 - math.floor(math.log10(size or 1)))
        exact = (fewer for fewer in range(decimals) if math.isclose(size, round(size, fewer)))
        digits = f"{size:,.{next(exact, decimals)}f}"
    return _sign(value, signed) + digits


def percent(fraction: float | None, decimals: int = 1, *, signed: bool = False) -> str:
    if fraction is None:
        return MISSING
    rounded = round(100 * fraction, decimals)
    return f"{_sign(rounded, signed)}{abs(rounded):,.{decimals}f}%"


def chance(probability: float | None) -> str:
    """A chance never reads as certain."""
    if probability is None:
        return MISSING
    if probability > 0.99:
        return ">99%"
    return "<1%" if probability < 0.01 else percent(probability, 0)


def share(weight: float | None) -> str:
    """A share of traffic, with a decimal where rounding would hide the floor."""
    return percent(weight, 1 if weight and (weight < 0.095 or 0.99 < weight < 1) else 0)


def metric_value(value: float | None, metric: MetricSummary | None) -> str:
    """A level of the metric: a percentage for a rate, else a number."""
    if value is not None and is_rate(metric):
        return f"{number(100 * value)}%"
    return number(value)


def metric_change(value: float | None, metric: MetricSummary | None, *, signed: bool = True) -> str:
    """A difference in the metric's own units: percentage points for a rate."""
    if value is not None and is_rate(metric):
        points = number(100 * value, signed=signed)
        return f"{points} pt{'s' * (points.lstrip('+' + MINUS) != '1')}"
    return number(value, signed=signed)


def lift(arm: ArmComparison, metric: MetricSummary | None = None) -> str:
    """Relative where the control's level allows it, else in the metric's units."""
    if arm.relative_lift is not None:
        return percent(arm.relative_lift, signed=True)
    low, high = arm.lift_interval or (0, 0)
    is_rounding_error = arm.lift is not None and abs(arm.lift) < 1e-9 * (high - low)
    return metric_change(0 if is_rounding_error else arm.lift, metric)


def lift_interval(arm: ArmComparison, metric: MetricSummary | None = None) -> str:
    if arm.relative_lift_interval is not None:
        ends = arm.relative_lift_interval
        # An end that is not zero must not read as zero.
        decimals = next((d for d in (1, 2, 3) if all(round(100 * end, d) for end in ends)), 1)
        return " to ".join(percent(end, decimals, signed=True) for end in ends)
    return " to ".join(metric_change(end, metric) for end in arm.lift_interval or ())


def days(count: float | None) -> str:
    return MISSING if count is None else whole_days(count)


def elapsed(days: float) -> str:
    """Time that has passed, which for a quick test is hours or minutes."""
    minutes = max(round(days * 24 * 60), 1)
    if minutes < 120:
        return plural(minutes, "minute")
    return plural(round(minutes / 60), "hour") if days < 0.95 else plural(round(days), "day")


def _sign(value: float, signed: bool) -> str:
    return MINUS if value < 0 else "+" * (signed and value > 0)
