"""The times that applications send, each as precise as it was written."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from experiments.durations import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from experiments.models.fields import to_microseconds

# No plausible time in seconds is this large, and none in milliseconds is smaller.
MILLISECONDS_FROM = 10**11
_ISO_PARTS = re.compile(rb"[\dW-]+(?:.(\d\d)(:?\d\d)?(:?\d\d)?(?:[.,](\d+))?)?").match
_PRECISION_BY_LAST_PART = {None: DAY_US, 1: HOUR_US, 2: MINUTE_US, 3: SECOND_US}
_TELLING = len("2027-01-31T09:30:00.250000")
_ZEROED = bytes.maketrans(b"123456789", b"000000000")


class SenderClock(NamedTuple):
    """`error_us` is what to add to its times, and is known to within `precision_us`."""

    error_us: int = 0
    precision_us: int = 1

    @classmethod
    def of(cls, sent_at: str | float | None, now_us: int) -> "SenderClock":
        """It said `sent_at` when ours said now."""
        if sent_at is None:
            return cls()
        sent_us, precision_us = read_time(sent_at, "sent_at")
        return cls(now_us - sent_us, precision_us)

    def shift_us(self, precision_us: int) -> int:
        """What to add to a time of this precision."""
        if precision_us < self.precision_us and 0 <= self.error_us < self.precision_us:
            return 0  # `sent_at` is too coarse to show any error
        if precision_us == DAY_US and abs(self.error_us) < MINUTE_US:
            return 0  # or the time in transit would stretch a date into the next
        return self.error_us


def read_time(value: str | float, name: str) -> tuple[int, int]:
    """Microseconds, and how many more it stands for: "09:30" is all of that minute.

    It is ISO 8601 text (UTC if it has no zone), or Unix seconds or milliseconds.
    """
    try:
        if not isinstance(value, str):
            start_us = round(value * (10**6 if value < MILLISECONDS_FROM else 10**3))
            return start_us, next(step for step in (SECOND_US, 1_000, 1) if not start_us % step)
        moment = datetime.fromisoformat(value)
        start_us = to_microseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise ValueError(f"{name} must be a time such as 2027-01-31T09:30:00Z.") from None
    if len(value) == len("2027-01-31T09:30:00.250Z") and value[-5] == "." and value[-1] == "Z":
        return start_us, 1_000  # JavaScript's spelling, which is worth a short cut
    if start_us % 1_000:
        return start_us, 1
    return start_us, _precision_of(value.encode("ascii", "replace")[:_TELLING].translate(_ZEROED))


@lru_cache(maxsize=256)
def _precision_of(spelling: bytes) -> int:
    """Of a time whose digits are all zeros. A sender has few of these, however many times."""
    if not (parts := _ISO_PARTS(spelling)):
        return 1
    if fraction := parts[4]:
        return 10 ** max(6 - len(fraction), 0)
    return _PRECISION_BY_LAST_PART[parts.lastindex]
