"""What personalising costs, and how far its claims can be trusted."""
