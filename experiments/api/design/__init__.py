"""Routes that define experiments and move them through their life."""
