"""Least squares against class indicators, chunk by chunk.

Tall data is reduced to a square Root. Wide or very sparse data stays a Sample of rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas

from fastpr._engine.memory import require_memory
from fastpr._engine.rows import (
    BAND_VALUES,
    FLOAT64,
    Matrix,
    check_rows,
    is_sparse,
    scale_rows,
)
from fastpr._engine.statistics import class_moments
from fastpr._solver.iterative import SparseProblem
from fastpr._solver.linear import thinly_centred
from fastpr._solver.pseudoinverse import safe_cholesky, solve_by_svd

NEAR_ORIGIN = 30  # a mean whose square is within so many variances needs no centred copy


@dataclass
class Root:
    """A matrix and targets with the products of the weighted, centred design and indicators."""

    matrix: np.ndarray
    targets: np.ndarray
    total: float
    means: np.ndarray  # both are zero without an intercept
    target_means: np.ndarray

    def merged(self, other: Root) -> Root:
        total, width = self.total + other.total, len(self.means)
        shift = np.append(other.means - self.means, other.target_means - self.target_means)
        blocks = [np.hstack([root.matrix, root.targets]) for root in (self, other)]
        joined = _triangle(
            np.vstack([*blocks, shift * np.sqrt(self.total * other.total / total)]), width
        )
        shift *= other.total / total
        return Root(
            joined[:, :width],
            joined[:, width:],
            total,
            self.means + shift[:width],
            self.target_means + shift[width:],
        )

    def solve(
        self, alpha: float, _n_threads: int, null: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`null` is a known unit vector with `null @ matrix == 0`."""
        matrix, (n_rows, width) = self.matrix, self.matrix.shape
        wide = n_rows < width or null is not None
        live = matrix.any(axis=0)
        matrix, coef = (
            np.asfortranarray(matrix[:, live]),
            np.zeros((width, self.targets.shape[1])),
        )
        if live.any():
            gram = blas.dsyrk(1.0, matrix, trans=not wide)
            if null is not None:
                gram += gram.diagonal().mean() * np.outer(null, null)
            gram[np.diag_indices_from(gram)] += alpha
            offsets = np.abs(self.means[live]) * np.sqrt(self.total)
            # Values far from the origin are coarse, which can hide that columns are dependent.
            blur = 1e-18 * ((offsets**2).sum() if wide else offsets**2)
            upper = safe_cholesky(gram, gram.diagonal() + blur)
            if upper is None:
                coef[live] = solve_by_svd(matrix, self.targets, alpha, offsets, self.total)
            elif wide:
                coef[live] = blas.dgemm(
                    1.0, matrix, linalg.cho_solve((upper, False), self.targets), trans_a=True
                )
            else:
                coef[live] = linalg.cho_solve(
                    (upper, False), blas.dgemm(1.0, matrix, self.targets, trans_a=True)
                )
        return coef.T, self.target_means - np.einsum("j,jc->c", self.means, coef)


def _triangle(matrix: np.ndarray, width: int) -> np.ndarray:
    return linalg.qr(matrix, overwrite_a=True, mode="r", check_finite=False)[0][:width].copy()


@dataclass
class Sample:
    rows: Matrix
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int
    centre: bool

    def _measure(self, n_threads: int) -> tuple:
        """The moments by class and pooled, and the means to take off the rows and targets."""
        moments = class_moments(self.rows, self.labels, self.weights, self.n_classes, n_threads)
        if not (moments.scatter.max() < 1e280 and np.abs(moments.means).max() < 1e140):
            check_rows(self.rows)
            raise ValueError(
                "The squares of X overflow: it has large values and needs scaling."
            )
        pooled = moments.pooled()
        return (
            moments,
            pooled,
            pooled.means[0] * self.centre,
            moments.totals / pooled.totals * self.centre,
        )

    def _band(self, rows: slice, means: np.ndarray) -> np.ndarray:
        band = self.rows[rows].toarray() if is_sparse(self.rows) else self.rows[rows]
        band, weights = band - means, self.weights[rows]
        return (
            band
            if np.all(weights == 1)
            else np.multiply(band, np.sqrt(weights)[:, None], out=band)
        )

    def _targets(self, rows: slice, means: np.ndarray) -> np.ndarray:
        indicators = self.labels[rows, None] == np.arange(self.n_classes)
        return (indicators - means) * np.sqrt(self.weights[rows, None])

    def _bands(self, least: int) -> list[slice]:
        """Which bound the copies, and let Ctrl-C in between two calls of BLAS."""
        step = max(least, BAND_VALUES // self.rows.shape[1])
        return [slice(start, start + step) for start in range(0, self.rows.shape[0], step)]

    def _gram(self, means: np.ndarray, scatter: np.ndarray, total: float) -> tuple:
        """The upper triangle of the centred products, and the sizes that were rounded."""
        rows, rest, gram = self.rows, means, np.zeros((len(means),) * 2, order="F")
        if is_sparse(rows):
            rows, shift = thinly_centred(rows, means, scatter / total)
            gram, rest = (rows.T @ scale_rows(rows, self.weights)).toarray(), means - shift
        elif (
            rows.dtype == FLOAT64
            and np.all(total * means**2 <= NEAR_ORIGIN * scatter)
            and np.all(self.weights == 1)
        ):
            for band in self._bands(256):
                blas.dsyrk(1.0, rows[band].T, 1.0, gram, overwrite_c=True)
        else:
            rest = 0 * means
            for band in self._bands(256):
                blas.dsyrk(1.0, self._band(band, means).T, 1.0, gram, overwrite_c=True)
        sizes = gram.diagonal().copy()
        return blas.dsyr(-total, rest, a=gram, overwrite_a=True), sizes

    def root(self, n_threads: int) -> Root:
        width = self.rows.shape[1]
        require_memory(32 * width**2, f"least squares on {width} columns")
        moments, pooled, means, target_means = self._measure(n_threads)
        total, upper = float(pooled.totals[0]), None
        live = (pooled.scatter[0] > 0) | (pooled.means[0] != means)
        if self.rows.shape[0] > width and live.any():
            gram, sizes = self._gram(means, pooled.scatter[0], total)
            upper = safe_cholesky(gram if live.all() else gram[np.ix_(live, live)], sizes[live])
        if upper is not None:
            matrix, targets = np.zeros((width, width)), np.zeros((width, self.n_classes))
            matrix[np.ix_(live, live) if not live.all() else ...] = upper
            products = ((moments.means - means) * moments.totals[:, None]).T[live]
            targets[live] = linalg.solve_triangular(upper, products, "T", check_finite=False)
            # Far from the origin, the class means have too few digits to give the products.
            if np.all(total * means[live] ** 2 <= 1e8 * pooled.scatter[0, live]):
                return Root(matrix, targets, total, means, target_means)
        joined = np.zeros((0, width + self.n_classes))
        for band in self._bands(4 * width):
            block = np.hstack([self._band(band, means), self._targets(band, target_means)])
            joined = _triangle(np.vstack([joined, block]), width)
        return Root(joined[:, :width], joined[:, width:], total, means, target_means)

    def solve(self, alpha: float, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        _, pooled, means, target_means = self._measure(n_threads)
        (n_rows, width), everything = self.rows.shape, slice(None)
        targets, total = self._targets(everything, target_means), float(pooled.totals[0])
        if is_sparse(self.rows):
            norms = np.sqrt(pooled.scatter[0] + total * (pooled.means[0] - means) ** 2)
            coef = self._iterate(targets, means, norms, alpha, n_threads)
            if coef is not None:
                return coef, target_means - np.einsum("cj,j->c", coef, means)
            if n_rows > width:
                return self.root(n_threads).solve(alpha, n_threads)
        root = Root(self._band(everything, means), targets, total, means, target_means)
        return root.solve(
            alpha, n_threads, np.sqrt(self.weights / total) if self.centre else None
        )

    def _iterate(
        self,
        targets: np.ndarray,
        means: np.ndarray,
        norms: np.ndarray,
        alpha: float,
        n_threads: int,
    ) -> np.ndarray | None:
        """The coefficients, or None if the direct route must find them."""
        rows, shift = thinly_centred(self.rows, means, norms**2 / self.weights.sum())
        roots = np.sqrt(self.weights)
        rows = rows if np.all(roots == 1) else scale_rows(rows, roots)
        # What rounding has left of a large mean would pass for a direction of the data.
        rest = roots @ rows / self.weights.sum() if shift.any() else means
        problem = SparseProblem(rows, roots, rest, norms, alpha, n_threads)
        # Centred indicators sum to zero, and so do their coefficients.
        coef = problem.solve(targets.T[:-1] if self.centre else targets.T)
        return (
            np.vstack([coef, -coef.sum(axis=0)]) if coef is not None and self.centre else coef
        )


def summarise(earlier: Root | Sample | None, chunk: Sample, n_threads: int) -> Root | Sample:
    """The smaller of the two forms for all chunks so far. It shares no memory with `chunk`."""
    if isinstance(earlier, Root):
        return earlier.merged(chunk.root(n_threads))
    if earlier is not None:
        parts = [earlier.rows, chunk.rows]
        rows = (
            sparse.vstack([*map(sparse.csr_array, parts)], "csr")
            if any(map(is_sparse, parts))
            else np.vstack(parts)
        )
        labels = np.append(earlier.labels, chunk.labels)
        weights = np.append(earlier.weights, chunk.weights)
        chunk = replace(chunk, rows=rows, labels=labels, weights=weights)
    n_rows, width = chunk.rows.shape
    # Iterating costs a run over the stored values for each class but one.
    if n_rows > width and width**2 <= max(
        min(2 * chunk.n_classes, 50) * chunk.rows.size, 2**18
    ):
        return chunk.root(n_threads)
    kept = chunk.weights.nonzero()[0]
    if len(kept) < n_rows:
        check_rows(chunk.rows)
    rows = chunk.rows[kept] if len(kept) < n_rows else chunk.rows.copy()
    return replace(chunk, rows=rows, labels=chunk.labels[kept], weights=chunk.weights[kept])


def restore(fields: dict[str, Any]) -> Root | Sample:
    return Root(**fields) if "matrix" in fields else Sample(**fields)
