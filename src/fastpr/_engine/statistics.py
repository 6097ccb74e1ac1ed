"""Weighted moments in float64, without a float64 copy of the data."""

from typing import NamedTuple

import numpy as np

from fastpr._engine.memory import written_zeros
from fastpr._engine.rows import Matrix, is_sparse, native_rows
from fastpr._engine.runtime import core_for

MAX_BANDS = 16  # each has sums of its own, so their number must not follow the threads
BAND_VALUES = 2**19
SPARSE_COST = 4  # of a stored value, in dense ones


class Moments(NamedTuple):
    """By class: the weight, and each column's mean and summed squared deviation."""

    totals: np.ndarray
    means: np.ndarray
    scatter: np.ndarray

    def merged(self, other: Moments) -> Moments:
        totals = self.totals + other.totals
        share = (other.totals / np.where(totals > 0, totals, 1))[:, None]
        shift = other.means - self.means
        scatter = self.scatter + other.scatter + shift**2 * share * self.totals[:, None]
        return Moments(totals, self.means + share * shift, scatter)

    def pooled(self) -> Moments:
        """All classes as one."""
        origin, shares = self.means[self.totals.argmax()], self.totals / self.totals.sum()
        shift = np.einsum("c,cj->j", shares, self.means - origin)
        between = np.einsum("c,cj->j", self.totals, (self.means - origin - shift) ** 2)
        scatter = self.scatter.sum(axis=0) + between
        return Moments(self.totals.sum(keepdims=True), (origin + shift)[None], scatter[None])


def class_moments(
    matrix: Matrix, labels: np.ndarray, weights: np.ndarray, n_classes: int, n_threads: int = 1
) -> Moments:
    """A constant column has a scatter of exactly 0; one with NaN or infinity has NaN."""
    (n_rows, width), sparse = matrix.shape, is_sparse(matrix)
    # Measuring from a row of the class takes out any offset.
    members = np.zeros(n_classes, np.int64)
    for rows in (np.arange(min(n_rows, 64 * n_classes)), None):
        rows = weights.nonzero()[0] if rows is None else rows[weights[rows] > 0]
        members[labels[rows]] = rows
        if np.all((labels[members] == np.arange(n_classes)) & (weights[members] > 0)):
            break
    origins = (matrix[members].toarray() if sparse else matrix[members]).astype(np.float64)
    work = matrix.size * (SPARSE_COST if sparse else 1)
    n_bands = min(max(work // max(BAND_VALUES, 8 * origins.size), 1), MAX_BANDS)
    # The padding keeps the bands' small sums on cache lines of their own.
    sums = written_zeros((n_bands, n_classes + 1 + 8 // width, 2 + sparse, width))
    band_totals = np.zeros((n_bands, n_classes + 16))
    native = core_for(matrix.dtype).Moments(
        native_rows(matrix), labels, weights, origins, sums, band_totals
    )
    native.run(n_rows, -(-n_rows // n_bands), n_threads)
    sums, band_totals = sums[:, :n_classes], band_totals[:, :n_classes]
    totals = band_totals.sum(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        first, second = sums[:, :, 0].sum(axis=0), sums[:, :, 1].sum(axis=0)
        if sparse:
            zeros = (band_totals[:, :, None] - sums[:, :, 2]).sum(axis=0)
            first, second = first - zeros * origins, second + zeros * origins**2
        shift = first / np.where(totals > 0, totals, 1)[:, None]
        means = (origins + shift) * (totals > 0)[:, None]
        return Moments(totals, means, np.maximum(second - first * shift, 0))


def class_medians(
    matrix: Matrix, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Each class's weighted median of each column."""
    medians = np.empty((n_classes, matrix.shape[1]))
    for label in range(n_classes):
        rows = np.flatnonzero((labels == label) & (weights > 0))
        own, shares, step = matrix[rows].T, weights[rows], max(1, BAND_VALUES // 2 // len(rows))
        own = own.tocsr() if is_sparse(own) else own
        for start in range(0, matrix.shape[1], step):
            band = own[start : start + step]
            band = band.toarray() if is_sparse(band) else np.array(band, order="C")
            if shares.min() == shares.max():
                band.sort()
                middle = band[:, [(len(rows) - 1) // 2, len(rows) // 2]]
            else:
                order = band.argsort()
                below = shares[order].cumsum(axis=1) / shares.sum()
                places = np.column_stack(
                    [(below < half).sum(axis=1) for half in (0.5 - 1e-12, 0.5 + 1e-12)]
                )
                middle = np.take_along_axis(band, np.take_along_axis(order, places, 1), 1)
            medians[label, start : start + step] = middle.mean(axis=1, dtype=np.float64)
    return medians


def column_moments(matrix: Matrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    moments = class_moments(matrix, np.zeros(len(weights), np.int64), weights, 1)
    if not moments.scatter.max() < 1e300:
        raise ValueError("The variance of X overflows: it has large values and needs scaling.")
    return moments.means[0], moments.scatter[0] / moments.totals[0]


def scale_gamma(means: np.ndarray, variances: np.ndarray) -> float:
    """One over the number of columns times the variance of all their values together."""
    offsets = means - means[0]
    total = float(variances.sum() + ((offsets - offsets.mean()) ** 2).sum())
    return 1 / total if total > 1e-300 else 1.0
