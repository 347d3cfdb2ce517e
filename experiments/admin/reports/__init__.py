"""Pages for schedules, channels, deliveries and shared links."""
