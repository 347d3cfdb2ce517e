"""The smallest change worth having, which is typed as a percentage or in the metric's units."""

from experiments.admin.forms.fields import from_percent

UNITS = [("relative", "% of today's level"), ("absolute", "the metric's own units")]
NEEDS_LEVEL = "Give today's level, as the smallest change is a percentage of it."
TOO_LARGE = "A rate cannot change by 100 percentage points or more."


def change_as_typed(difference: float, baseline: float | None, is_rate: bool) -> tuple[float, str]:
    """A round percentage of the baseline was most likely typed as one."""
    percent = 100 * difference / abs(baseline) if baseline else 0
    if percent > 0.01 and round(percent, 9) == round(percent, 1):
        return percent, "relative"
    return difference * (100 if is_rate else 1), "absolute"


def change_as_stored(change: float, unit: str, typed_level: float, is_rate: bool) -> float:
    if unit == "relative":
        change = from_percent(change * abs(typed_level))
    return from_percent(change) if is_rate else change
