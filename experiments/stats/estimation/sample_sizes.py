"""The sample size of a fixed-horizon test, and the reverse."""

import math
from statistics import NormalDist

from experiments.stats.parameters import check_number


def critical_z(alpha: float, arms: int) -> float:
    """The one-sided normal quantile, with alpha split over the treatments."""
    return -NormalDist().inv_cdf(alpha / max(arms - 1, 1))


def units_per_variance(difference: float, arms: int, alpha: float, power: float) -> float:
    return 2 * ((critical_z(alpha, arms) + NormalDist().inv_cdf(power)) / difference) ** 2


def sample_size(
    practical_difference: float, sd: float, arms: int = 2, alpha: float = 0.05, power: float = 0.8
) -> int:
    """The units that each arm needs. `sd` is of one unit's outcome: sqrt(p (1 - p)) for a rate."""
    check_number("practical_difference", practical_difference, above=0)
    _check(sd, arms, alpha, power)
    check_number("practical_difference", practical_difference, above=sd * 1e-12)
    return max(1, math.ceil(units_per_variance(practical_difference / sd, arms, alpha, power)))


def detectable_difference(
    units: float, sd: float, arms: int = 2, alpha: float = 0.05, power: float = 0.8
) -> float:
    """The smallest practical difference that `units` in each arm can test."""
    check_number("units", units, above=0)
    _check(sd, arms, alpha, power)
    return sd * math.sqrt(units_per_variance(1, arms, alpha, power) / units)


def _check(sd: float, arms: int, alpha: float, power: float) -> None:
    check_number("sd", sd, above=0)
    check_number("arms", arms, 2, whole=True)
    check_number("alpha", alpha, 1e-9, 0.5)
    check_number("power", power, 0.5, 0.999)
