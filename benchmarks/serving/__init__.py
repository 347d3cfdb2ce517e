"""Real servers on loopback under load from wrk."""
