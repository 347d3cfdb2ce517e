"""From raw rows to sums, at a cost that follows the new data rather than the history."""

from .marks import Marks, read_marks
from .refresh import tally
from .specs import sample_splits, specify_tally, utc_offset_us

__all__ = ["Marks", "read_marks", "sample_splits", "specify_tally", "tally", "utc_offset_us"]
