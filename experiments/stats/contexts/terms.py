"""The ways in which an arm's effect may differ between contexts, as terms for its blocks.

A context is one value of each attribute. Terms average to zero over the traffic, so an arm's own
effect is its effect overall, which is all that a value never seen is given.
"""

import numpy as np

from experiments.stats.aggregates.arrays import normalise
from experiments.stats.aggregates.cells import Floats, Indices

UNKNOWN = -1
# Of an ordered attribute's variance: the share that lies on a smooth curve, and how far along its
# range the curve keeps its direction.
SMOOTH_SHARE = 0.9
SMOOTH_LENGTH = 0.4


def attribute_terms(codes: Indices, share: Floats, is_ordered: bool, most: int) -> Floats:
    """(contexts, terms), with those that move the most traffic first.

    Where there are more than `most`, what is left out is what sets the rarest values apart.
    """
    values = np.unique(codes[share > 0])
    if len(values) < 2:
        return np.zeros((len(codes), 0))
    has_value = (codes[:, None] == values).astype(float)
    traffic = normalise(share @ has_value)
    of_values, known = np.eye(len(values)), np.flatnonzero(values != UNKNOWN)
    if is_ordered and len(known) > 1:
        of_values[np.ix_(known, known)] = _curve(len(known))
    of_values = of_values - traffic @ of_values
    _, axes = np.linalg.eigh(of_values.T @ (traffic[:, None] * of_values))
    return has_value @ of_values @ axes[:, :0:-1][:, :most]


def pair_terms(first: Floats, second: Floats, share: Floats, most: int) -> Floats:
    """What two attributes do together, beyond what each does alone."""
    terms = (first[:, :most, None] * second[:, None, :most]).reshape(len(share), -1)
    return terms[:, np.argsort(-share @ terms**2, kind="stable")[:most]]


def _curve(steps: int) -> Floats:
    """Terms under which neighbouring values have nearly the same effect."""
    place = np.linspace(0, 1, steps)
    near = np.exp(-(((place[:, None] - place) / SMOOTH_LENGTH) ** 2) / 2)
    covariance = SMOOTH_SHARE * near + (1 - SMOOTH_SHARE) * np.eye(steps)
    # Scaled so that two values differ by as much, on average, as two of an unordered attribute.
    return np.linalg.cholesky(covariance * (1 - 1 / steps) / (1 - covariance.mean()))
