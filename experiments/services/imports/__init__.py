"""Importing files. Every row is checked before any is written, and writing again adds nothing.

Only `jobs` is loaded with this package: the other modules load Polars.
"""

from .jobs import JOBS, create, enqueue, perform, usual_kind

__all__ = ["JOBS", "create", "enqueue", "perform", "usual_kind"]
