"""How much less sure a difference is when its days disagree by more than sampling explains."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from experiments.stats.aggregates.arrays import divide
from experiments.stats.aggregates.cells import Cells, Floats

# Days that agree are taken to disagree this often, which is all that the allowance costs them.
DISAGREEMENT_ALPHA = 0.05
ANGLES = np.linspace(0, math.pi / 2, 8_193)


@dataclass(frozen=True)
class DaySpread:
    """The variance of a difference is `inflation` times that from sampling alone.

    It is then known only from the days, so its ratio to the error follows Student's t.
    """

    inflation: float = 1.0
    freedom: float = math.inf

    def p_value(self, z: float) -> float:
        """Two-sided, from the number of sampling errors."""
        if self.inflation == 1:
            return math.erfc(abs(z) / math.sqrt(2))
        angle = math.atan2(math.sqrt(self.freedom * self.inflation), abs(z))
        return float(np.interp(angle, ANGLES, self._tails()))

    def widening(self, alpha: float) -> float:
        """How many times as wide the interval is."""
        if self.inflation == 1:
            return 1.0
        angle = np.interp(alpha, self._tails(), ANGLES)
        margin = math.sqrt(self.freedom * self.inflation) / math.tan(angle)
        return margin / -NormalDist().inv_cdf(alpha / 2)

    def _tails(self) -> Floats:
        """P(|t| > sqrt(freedom) / tan(angle)): in angles, t has the density sin^(freedom - 1)."""
        density = np.sin(ANGLES) ** (self.freedom - 1)
        area = np.append(0, (density[1:] + density[:-1]).cumsum())
        return area / area[-1]


def day_spread(cells: Cells, arm: int) -> DaySpread:
    """Compare the error of an arm less the control over days, as clusters, with that over units.

    Where the first is larger beyond chance, it is used: for equal days, a paired test by day.
    """
    pair = cells[:, [0, arm]]
    pair = pair[(pair.count > 0).all(1)]
    if len(pair.count) < 2:
        return DaySpread()
    means = pair.total / pair.count
    differences = means[:, 1] - means[:, 0]
    weight = 1 / (1 / pair.count).sum(1)
    weight /= weight.sum()
    by_day = ((weight * (differences - weight @ differences)) ** 2 / (1 - weight)).sum()
    sampling = weight**2 * (_unit_variances(pair) / pair.count).sum(1)
    # Days that differ only by rounding do not disagree.
    if not sampling.any() or np.ptp(differences) <= 1e-12 * np.abs(means).max():
        return DaySpread()
    inflation = float(by_day / sampling.sum())
    if inflation <= _chance_inflation(_freedom(sampling)):
        return DaySpread()
    # Only the part of the variance that lies between days is estimated from them (Satterthwaite).
    return DaySpread(inflation, _freedom(weight**2) * (inflation / (inflation - 1)) ** 2)


def _unit_variances(cells: Cells) -> Floats:
    """Each cell's own, as the day with the one huge order is expected to differ.

    A cell with few units borrows one degree of freedom from its arm.
    """

    def squares(count: Floats, total: Floats, total_squares: Floats) -> Floats:
        return np.maximum(total_squares - total**2 / count, 0)

    sums = cells.count, cells.total, cells.total_squares
    of_arm = divide(squares(*(values.sum(0) for values in sums)), cells.count.sum(0) - 1)
    return (squares(*sums) + of_arm) / cells.count


def _freedom(shares: Floats) -> float:
    """One less than the number of equal days that these are worth."""
    return max(float(shares.sum() ** 2 / (shares**2).sum()) - 1, 1.0)


def _chance_inflation(freedom: float) -> float:
    """The upper quantile of chi-square over its degrees of freedom (Wilson and Hilferty)."""
    variance = 2 / (9 * freedom)
    return (1 - variance - NormalDist().inv_cdf(DISAGREEMENT_ALPHA) * math.sqrt(variance)) ** 3
