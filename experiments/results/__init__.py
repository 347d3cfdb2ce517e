"""What an experiment has found: the update, its health checks, and what to say of it."""
