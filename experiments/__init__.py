"""Manyarm's experiments: statistics, storage, services, API and admin."""
