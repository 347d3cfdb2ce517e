"""Experiments that draw an arm for each account, and measure each of its users."""
