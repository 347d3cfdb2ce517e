"""Routes that take observations in, and erase a unit's."""
