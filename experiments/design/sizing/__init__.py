"""Today's level and traffic, and how long a test would take on them."""
