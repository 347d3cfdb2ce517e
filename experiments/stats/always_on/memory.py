"""The rows and arms that an update reads, which are bounded however long the test has run."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.stats.aggregates.cells import FIELDS, Cells, Flags, Indices
from experiments.stats.aggregates.times import Times

MOST_ROWS = 300
# The last arms to retire are still read: live arms may have met each other only through them.
WITNESSES = 8
ROWS_TO_RANK = 50


@dataclass(frozen=True)
class Memory:
    first_row: int
    columns: Indices  # the live arms in their order, then the witnesses
    active: Flags  # (..., all arms)

    @classmethod
    def of(cls, count: NDArray, active: ArrayLike | None, closed_rows: int) -> Self:
        """`count` is shaped (..., rows, arms). Open rows never crowd out the closed ones."""
        *runs, rows, arms = count.shape
        mask = np.broadcast_to(np.asarray(True if active is None else active, bool), (*runs, arms))
        is_live = mask.reshape(-1, arms).any(0)
        if not mask.any(-1).all():
            raise ValueError("At least one arm must be active.")
        first_row = max(min(rows - MOST_ROWS, closed_rows - MOST_ROWS // 2), 0)
        retired = np.flatnonzero(~is_live)
        if len(retired) > WITNESSES:
            seen = count[..., -ROWS_TO_RANK:, retired].sum(tuple(range(len(runs)))) > 0
            last_seen = (seen * np.arange(1, len(seen) + 1)[:, None]).max(0, initial=0)
            retired = np.sort(retired[np.argsort(-last_seen, kind="stable")[:WITNESSES]])
        return cls(first_row, np.concatenate([np.flatnonzero(is_live), retired]), mask)

    def cells(self, cells: Cells, rows_axis: int = -2) -> Cells:
        rows = (..., slice(self.first_row, None), *[slice(None)] * (-1 - rows_axis))
        kept = {name: getattr(cells, name)[rows].take(self.columns, -1) for name in FIELDS}
        return replace(cells, **kept)

    def times(self, times: Times) -> Times:
        """Effects are not dated by their arms' ages, so those are left at zero."""
        start, length = times.start[..., self.first_row :], times.length[..., self.first_row :]
        return Times(start, length, np.zeros((*start.shape, len(self.columns))), times.monday)

    def widened(self, values: NDArray[Any]) -> NDArray[Any]:
        """For all arms, with zeros for those that were not read."""
        wide = np.zeros((*values.shape[:-1], self.active.shape[-1]), values.dtype)
        wide[..., self.columns] = values
        return wide
