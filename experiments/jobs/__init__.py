"""Background work that survives a crash, and the clock that says when it is due."""
