"""From raw rows to sums, at a cost that follows the new data rather than the history."""

from .definitions import Definition, define, sample_splits
from .marks import Marks, read_marks
from .refresh import tally

__all__ = ["Definition", "Marks", "define", "read_marks", "sample_splits", "tally"]
