"""Raw rows keep time in microseconds, and experiments in days."""

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
# No time is less precise than a date, on the day when the clocks go back.
COARSEST_US = DAY_US + 2 * HOUR_US
# How far before an always-on draw a unit's history is read.
ALWAYS_ON_HISTORY_US = 7 * DAY_US

MINUTES = {"minute": 1, "hour": 60, "day": 24 * 60, "week": 7 * 24 * 60}
SHORT_DAYS = 2


def is_short(max_days: float) -> bool:
    """Whether a test lives for hours, as a headline's does, and is spoken of in them."""
    return max_days <= SHORT_DAYS


def own_day(max_days: float) -> float:
    """What a day is to other tests, in days. To a six-hour test it is a quarter of an hour."""
    return max_days / 24 if is_short(max_days) else 1
