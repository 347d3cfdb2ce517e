"""Raw rows keep time in microseconds."""

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
# No time is less precise than a date, on the day when the clocks go back.
COARSEST_US = DAY_US + 2 * HOUR_US
