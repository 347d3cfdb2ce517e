"""Pages for schedules, channels, deliveries and shared links."""

from . import channels, deliveries, schedules, sharing  # noqa: F401
