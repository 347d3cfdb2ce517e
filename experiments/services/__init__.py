"""Every state change and transaction."""
