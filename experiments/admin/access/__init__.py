"""Pages for logging in, people and API keys."""
