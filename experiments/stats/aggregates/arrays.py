"""Small array operations over the last axis, which is arms, under any leading axes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .cells import Flags, Floats, Indices


def divide(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """The quotient, and zero where the divisor is zero."""
    return np.asarray(np.divide(top, np.where(np.equal(bottom, 0), np.inf, bottom)))


def normalise(weights: NDArray) -> Floats:
    return divide(weights, weights.sum(-1, keepdims=True))


def pick(values: NDArray, arm: Indices) -> NDArray:
    """Each run's value for that run's own arm."""
    return np.take_along_axis(values, np.asarray(arm)[..., None], -1)[..., 0]


def only(arm: Indices, arms: int) -> Flags:
    return np.arange(arms) == np.asarray(arm)[..., None]


def best(values: Floats, among: Flags) -> Indices:
    return np.asarray(np.where(among, values, -np.inf).argmax(-1))


def diagonal(matrix: Floats) -> Floats:
    return np.einsum("...kk->...k", matrix)


def add_diagonal(matrix: Floats, values: Floats) -> Floats:
    return matrix + values[..., None] * np.eye(matrix.shape[-1])


def variance_against(covariance: Floats, arm: Indices) -> Floats:
    """The variance of each arm's difference from `arm`."""
    own = diagonal(covariance)
    shared = np.take_along_axis(covariance, np.asarray(arm)[..., None, None], -1)[..., 0]
    return np.maximum(own + pick(own, arm)[..., None] - 2 * shared, 0)
