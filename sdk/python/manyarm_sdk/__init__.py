"""The Python client for Manyarm."""
