"""Observations: taking them in, erasing them and letting them expire."""
