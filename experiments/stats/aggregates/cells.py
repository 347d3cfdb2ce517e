"""The aggregates that every estimate starts from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

FIELDS = ("count", "total", "total_squares", "nonzero")


@dataclass(frozen=True)
class Cells:
    """Each arm's outcomes in each period, as arrays shaped (..., periods, arms).

    Leading axes are independent runs. `offset` was subtracted from every outcome before `total`
    and `total_squares` were summed, so that values near 1e9 keep their variance.
    """

    count: Floats
    total: Floats
    total_squares: Floats
    nonzero: Floats
    offset: float = 0.0

    def __post_init__(self) -> None:
        for name in FIELDS:
            values = np.asarray(getattr(self, name), dtype=np.float64)
            object.__setattr__(self, name, values)
            if values.ndim < 2 or values.shape[-1] == 0:
                raise ValueError(f"{name} must be shaped (..., periods, arms), not {values.shape}.")
            if values.shape != self.count.shape:
                raise ValueError(f"{name} is shaped {values.shape}, but count {self.count.shape}.")

    @property
    def arms(self) -> int:
        return self.count.shape[-1]

    def __getitem__(self, index: Any) -> "Cells":
        """The same index into all four arrays."""
        count, total, squares, nonzero = (getattr(self, name)[index] for name in FIELDS)
        return Cells(count, total, squares, nonzero, self.offset)
