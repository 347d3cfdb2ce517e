"""Home, and an experiment's results and timeline."""
