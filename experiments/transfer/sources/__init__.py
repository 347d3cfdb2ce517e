"""Pulling rows from users' own databases, through the readers and checks that files go through.

`editing` and `jobs` are light. The rest load Polars and SQLAlchemy, so they are imported late.
"""
