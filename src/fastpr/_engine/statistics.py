"""Weighted moments in float64, without a float64 copy of the data."""

import numpy as np

from fastpr._engine.rows import Matrix, native_rows
from fastpr._engine.runtime import core_for


def column_moments(matrix: Matrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance. A constant column has a variance of exactly 0."""
    means, variances, filled = np.zeros((3, matrix.shape[1]))
    shares = weights / weights.sum()
    core_for(matrix.dtype).column_moments(native_rows(matrix), shares, means, variances, filled)
    return means, variances


def overall_variance(matrix: Matrix, weights: np.ndarray) -> float:
    """The variance of all values together."""
    means, variances = column_moments(matrix, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = float(variances.mean() + (means - means[0]).var())
    if not variance < np.inf:
        raise ValueError("The variance of X overflows: it has large values and needs scaling.")
    return variance
