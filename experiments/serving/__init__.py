"""Giving units their arms, and remembering them."""
