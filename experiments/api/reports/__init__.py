"""Routes for schedules, channels, deliveries and shared links, and the pages that need no key."""
