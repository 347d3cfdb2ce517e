"""What is measured, and how a unit's observations become its outcome."""
