"""Reaching the database quickly and in turn, from many threads and processes."""
