"""Pages that create, plan, launch and steer an experiment."""
