"""Importing files. Every row is checked before any is written, and writing again adds nothing.

`steps` and the loaders are left until a file is read, as they load Polars.
"""

from .jobs import JOBS, enqueue, enqueue_undo, new_import, perform, undo, update_results, usual_kind
from .undoing import why_not_undone

__all__ = [
    "JOBS",
    "enqueue",
    "enqueue_undo",
    "new_import",
    "perform",
    "undo",
    "update_results",
    "usual_kind",
    "why_not_undone",
]
