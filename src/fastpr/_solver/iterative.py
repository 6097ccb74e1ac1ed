"""Sparse least squares by LSQR, which starts at zero and so ends at the least norm."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.exceptions import ConvergenceWarning

from fastpr._engine.rows import Matrix

MAX_DENSE = 2**26  # values that the direct route may turn a sparse problem into
MAX_STEPS = 20_000
MAX_COSINE = 1e-10  # between the residual and any column, relative to the targets


@dataclass
class SparseProblem:
    """The design is `rows - outer(roots, offsets)`, and `norms` are its columns'."""

    rows: Matrix
    roots: np.ndarray
    offsets: np.ndarray
    norms: np.ndarray
    alpha: float

    def solve(self, sides: np.ndarray) -> np.ndarray | None:
        """A row of coefficients for each side; None if the direct route would do better."""
        order, width = min(self.rows.shape), self.rows.shape[1]
        limit, only_way = min(10 * order, MAX_STEPS), order * width > MAX_DENSE
        if not only_way:  # so give up at about the cost of the direct route
            limit = min(limit, order**2 * width // (100 * (self.rows.nnz + width)))
        coef, doubtful = np.empty((len(sides), width)), False
        for row, side in zip(coef, sides, strict=True):
            row[:], solved = self._iterate(side, np.ones(width), limit + 200)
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
        (n_rows, width), columns, ridge = self.rows.shape, self.rows.T, np.sqrt(self.alpha)

        def image(coef: np.ndarray) -> np.ndarray:
            fitted = self.rows @ coef - self.roots * (self.offsets * coef).sum()
            return np.concatenate([fitted, ridge * coef])

        def pull(u: np.ndarray) -> np.ndarray:
            top = u[:n_rows]
            return columns @ top - self.offsets * (self.roots * top).sum() + ridge * u[n_rows:]

        operator = LinearOperator(
            (n_rows + width, width),
            lambda x: image(units * x),
            lambda u: units * pull(u),
            dtype=float,
        )
        side = np.concatenate([side, np.zeros(width)])
        coef = units * lsqr(operator, side, 0, 1e-14, 1e-14, 1e10, limit)[0]
        # LSQR's own test is relative to the largest column, which can hide all the others.
        allowed = MAX_COSINE * np.hypot(self.norms, ridge) * np.linalg.norm(side)
        return coef, bool(
            np.all((np.abs(pull(side - image(coef))) <= allowed) | (self.norms == 0))
        )
