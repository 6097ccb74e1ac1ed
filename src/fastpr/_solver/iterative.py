"""Sparse least squares by conjugate gradients, which from zero reach the least norm."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastpr._engine.groups import bands, whole
from fastpr._engine.rows import Matrix
from fastpr._solver.algebra import dot
from fastpr._solver.linear import LinearSource

MAX_DENSE = 2**26  # values that the direct route may turn a sparse problem into
MAX_STEPS = 20_000
BANDS = 8  # of rows; each has sums of its own, so their number must not follow the threads
ROUNDING = 1e-14
MAX_COSINE = 1e-10  # between the residual and any column, relative to the targets


@dataclass
class SparseProblem:
    """The design is `rows - outer(roots, offsets)`, and `norms` are its columns'."""

    rows: Matrix
    roots: np.ndarray
    offsets: np.ndarray
    norms: np.ndarray
    alpha: float
    n_threads: int

    def solve(self, sides: np.ndarray) -> np.ndarray | None:
        """A row of coefficients for each side; None if the direct route would do better."""
        order, width = min(self.rows.shape), self.rows.shape[1]
        limit, only_way = min(10 * order, MAX_STEPS), order * width > MAX_DENSE
        if not only_way:  # so give up at about the cost of the direct route
            limit = min(limit, order**2 * width // (100 * (self.rows.nnz + width)))
        coef, doubtful = np.empty((len(sides), width)), False
        unit = 1 / (np.hypot(self.norms.max(), np.sqrt(self.alpha)) or 1)  # against overflow
        for row, side in zip(coef, sides, strict=True):
            row[:], solved = self._iterate(side, np.full(width, unit), limit + 200)
            if solved:
                continue
            if not only_way:
                return None
            # Equal columns converge sooner. Without a ridge they change which norm is least.
            sizes = np.hypot(self.norms, np.sqrt(self.alpha))
            row[:], solved = self._iterate(side, 1 / np.where(sizes > 0, sizes, 1), limit + 200)
            doubtful |= not (solved and self.alpha)
        if doubtful:
            message = (
                "The sparse design is too ill-conditioned to be sure of the solution of least "
                "norm; scale its columns or raise alpha."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=6)
        return coef

    def _iterate(
        self, side: np.ndarray, units: np.ndarray, limit: int
    ) -> tuple[np.ndarray, bool]:
        (n_rows, width), ridge = self.rows.shape, np.sqrt(self.alpha)
        passes, everyone = LinearSource(self.rows, self.n_threads), whole(n_rows)
        n_bands = int(np.clip(self.rows.nnz // (16 * width), 1, BANDS))
        parts = bands(n_rows, -(-n_rows // n_bands))

        def image(coef: np.ndarray) -> np.ndarray:
            out = np.concatenate([self.roots * -dot(self.offsets, coef), ridge * coef])
            passes.add_projection(out[:n_rows], coef[None], everyone)
            return out

        def pull(u: np.ndarray) -> np.ndarray:
            top = u[:n_rows]
            total = passes.weights(parts, top).sum(axis=0)
            return total - self.offsets * dot(self.roots, top) + ridge * u[n_rows:]

        side = np.concatenate([side, np.zeros(width)])
        coef = units * _descend(
            lambda x: image(units * x), lambda u: units * pull(u), side.copy(), limit
        )
        # The iteration's own test is relative to the largest column, which can hide the others.
        allowed = MAX_COSINE * np.hypot(self.norms, ridge) * np.sqrt(dot(side, side))
        return coef, bool(
            np.all((np.abs(pull(side - image(coef))) <= allowed) | (self.norms == 0))
        )


def _descend(image: Callable, pull: Callable, residual: np.ndarray, limit: int) -> np.ndarray:
    """CGLS, down to rounding error. SciPy's LSQR would wake BLAS's threads at each step."""
    direction = pull(residual)
    x, slope, size = np.zeros(len(direction)), dot(direction, direction), 0.0
    opening = dot(residual, residual)
    for _ in range(limit):
        change = image(direction)
        curvature = dot(change, change)
        if not (slope > 0 and curvature > 0):
            break
        x += slope / curvature * direction
        residual -= slope / curvature * change
        size += curvature / slope  # which grows towards the design's summed squares
        gradient, left = pull(residual), dot(residual, residual)
        last, slope = slope, dot(gradient, gradient)
        if slope < ROUNDING**2 * size * left or left < ROUNDING**2 * (
            opening + size * dot(x, x)
        ):
            break
        direction = gradient + slope / last * direction
    return x
