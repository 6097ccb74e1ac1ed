"""How far the training rows spread in each kernel's feature space."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpr._engine.groups import Groups
from fastpr._engine.rows import Matrix, fastest_layout, scale_columns
from fastpr._engine.statistics import column_moments
from fastpr._solver.algebra import times
from fastpr._solver.families import CHUNK_VALUES, Columns, Kernels, quadratic_forms
from fastpr._solver.linear import centred

CONSTANT = 1e-13  # a variance below this share of the diagonal is only rounding


def kernel_family(
    source: Any, weights: np.ndarray, normalize: bool, name_of: Callable[[int], Any]
) -> Kernels:
    """All kernels of the source. Centring them would only shift the intercept."""
    rows, kernels = np.flatnonzero(weights), np.arange(source.n_kernels)
    shares = weights[rows] / weights.sum()
    diagonals = np.ones(len(kernels))
    unknown, step = kernels[~source.unit_diagonals], max(1, CHUNK_VALUES // len(rows))
    singles = Groups(rows, np.arange(len(rows)), np.arange(1, len(rows) + 1))
    for first in range(0, len(unknown), step):
        chunk = unknown[first : first + step]
        values = np.zeros((len(chunk), len(rows)))
        part = source.select(chunk, np.ones(len(chunk)))
        part.add_product(values, singles, np.ones(len(rows)), singles)
        diagonals[chunk] = times(values, shares)
    if not diagonals.max() < 1e150:
        name = name_of(int(np.argmin(diagonals < 1e150)))
        raise ValueError(f"Modality {name!r}: its kernel overflows; scale its columns.")
    everyone = Groups(rows, np.array([0]), np.array([len(rows)]))
    if normalize:
        variances = diagonals - quadratic_forms(source, kernels, everyone, shares)
    else:
        # The mean squared distance from the first row is zero just when the variance is.
        head, products = everyone._replace(stops=np.array([1])), np.zeros((2, len(kernels), 1))
        part = source.select(kernels, np.ones(len(kernels)))
        part.add_product(products[0], head, np.ones(1), head)
        part.add_product(products[1], everyone, shares, head)
        variances = diagonals + products[0, :, 0] - 2 * products[1, :, 0]
    varying = variances > CONSTANT * diagonals
    scales = varying / np.where(varying, variances, 1) if normalize else varying * 1.0
    return Kernels(source, kernels, scales, diagonals * scales)


def column_family(
    matrix: Matrix, weights: np.ndarray, normalize: bool, n_threads: int
) -> tuple[Columns, np.ndarray, np.ndarray]:
    """The family on `(matrix - centre) * scales`, then those two."""
    matrix = fastest_layout(matrix)
    _, variances = column_moments(matrix, weights)
    moved, centre = centred(matrix, weights)
    varying = variances > 0
    scales = varying / np.sqrt(np.where(varying & normalize, variances, 1))
    family = Columns(scale_columns(moved, scales), variances * scales**2, n_threads)
    return family, centre, scales
