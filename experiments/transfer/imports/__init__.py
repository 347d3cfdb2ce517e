"""Importing files. Every row is checked before any is written, and writing again adds nothing.

Only `jobs` is loaded with this package: the other modules load Polars.
"""

from .jobs import JOBS, enqueue, new_import, perform, usual_kind

__all__ = ["JOBS", "enqueue", "new_import", "perform", "usual_kind"]
