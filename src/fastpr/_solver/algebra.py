"""Solves with K + diag(d), for K given as a matrix or as a thin factor.

Nothing here calls a threaded BLAS routine, whose rounding would depend on the thread count.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas

from fastpr._engine.affine import project
from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.groups import positions_in
from fastpr._engine.rows import FLOAT64, Matrix, is_sparse, scale_columns
from fastpr._engine.runtime import core_for
from fastpr._engine.source import PARALLEL_COST, measured_source

THREADED_SIZE = 2**17  # a smaller product is done before the threads have started
_CORE = core_for(FLOAT64)


def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Of two float64 arrays."""
    return _CORE.dot(a.ravel(), b.ravel())


def times(
    matrix: Matrix, vector: np.ndarray, transposed: bool = False, n_threads: int = 1
) -> np.ndarray:
    """`matrix @ vector`, or `matrix.T @ vector`. The thread count does not change it."""
    if is_sparse(matrix):
        return vector @ matrix if transposed else matrix @ vector
    matrix, out = np.ascontiguousarray(matrix, FLOAT64), np.zeros(matrix.shape[transposed])
    if n_threads > 1 and matrix.size > THREADED_SIZE and not transposed:
        return project(matrix, vector, n_threads)
    _CORE.multiply(matrix, np.ascontiguousarray(vector, FLOAT64), out, transposed)
    return out


def gram(rows: Matrix, n_threads: int) -> np.ndarray:
    """`rows @ rows.T`."""
    if 0 in rows.shape:
        return np.zeros((rows.shape[0], rows.shape[0]))
    return measured_source(rows, rows, Kernel(Measure.DOT), n_threads).matrix()


class Factors:
    """Factors matrices in place, given flat as by `Source.blocks`.

    Matrix g acts on span g of `offsets`. Directions that rounding has lost are left out.
    """

    def __init__(
        self, values: np.ndarray, starts: np.ndarray, offsets: np.ndarray, n_threads: int
    ):
        core, sizes = core_for(FLOAT64), offsets[1:] - offsets[:-1]
        self._panel, self._filled = core.PANEL_LANES, sizes.nonzero()[0]
        self._n_threads = n_threads if len(values) * 20 > PARALLEL_COST else 1
        counting = np.arange(sizes.max() + 1)
        self._native = core.Factors(values, starts, offsets, counting, np.zeros_like(sizes))
        firsts, groups = np.nonzero(counting[:: self._panel, None] < sizes)
        self._native.factor(groups.copy(), firsts * self._panel, self._n_threads)

    def whiten(self, sides: np.ndarray) -> None:
        """Turn `sides` into W with `W @ W.T == sides @ inverse @ sides.T`, span by span."""
        firsts = np.arange(0, len(sides), self._panel)
        groups = self._filled.repeat(len(firsts))
        self._native.whiten(sides, groups, np.tile(firsts, len(self._filled)), self._n_threads)


def add_to_diagonals(
    values: np.ndarray, starts: np.ndarray, offsets: np.ndarray, amounts: Any
) -> None:
    """For matrices that are laid out as by `Source.blocks`."""
    sizes = offsets[1:] - offsets[:-1]
    within = positions_in(0 * sizes, sizes)
    values[starts[:-1].repeat(sizes) + within * (sizes + 1).repeat(sizes)] += amounts


class Cholesky:
    """Solves with `matrix + diag(diagonal)`, which it overwrites."""

    def __init__(self, matrix: np.ndarray, diagonal: Any, n_threads: int):
        values, bounds = matrix.reshape(-1), np.array([0, len(matrix)])
        values[:: len(matrix) + 1] += diagonal
        self.whiten = Factors(values, bounds, bounds, n_threads).whiten
        self.upper = matrix.T

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        return blas.dtrsv(self.upper, blas.dtrsv(self.upper, rhs, trans=True), overwrite_x=True)


def is_semidefinite(matrix: np.ndarray, n_threads: int) -> bool:
    """Up to the errors of a kernel that was computed in float32."""
    largest = np.abs(matrix.diagonal()).max()
    if largest == 0:
        return not matrix.any()
    scaled = np.divide(matrix, largest, dtype=FLOAT64, order="C")
    return bool(
        Cholesky(scaled, 1e-5 * np.sqrt(len(matrix)), n_threads).upper.diagonal().max() < 1e99
    )


class Woodbury:
    """Solves with `columns.T @ diag(weights) @ columns + diag(diagonal)`, on the small side."""

    def __init__(self, columns: Matrix, weights: Any, diagonal: np.ndarray, n_threads: int):
        self.columns, self.weights, self.diagonal = columns, weights, diagonal
        self.n_threads = n_threads
        inner = gram(scale_columns(columns, diagonal**-0.5), n_threads)
        self.refines = np.max(inner.diagonal() * weights) > 1e7
        self.inner = Cholesky(inner, 1 / weights, n_threads)

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Small diagonal entries magnify rounding, which one refinement takes back."""
        solution = self._solve(rhs)
        if not self.refines:
            return solution
        coef = self.weights * times(self.columns, solution, n_threads=self.n_threads)
        image = times(self.columns, coef, True) + self.diagonal * solution
        return solution + self._solve(rhs - image)

    def _solve(self, rhs: np.ndarray) -> np.ndarray:
        coef = self.inner.solve(
            times(self.columns, rhs / self.diagonal, n_threads=self.n_threads)
        )
        return (rhs - times(self.columns, coef, True)) / self.diagonal


class SumKeeping:
    """Solves `M @ x + b = rhs` for x and a constant b, given the sum of x."""

    def __init__(self, system: Cholesky | Woodbury, size: int):
        self.system = system
        self.response = system.solve(np.ones(size))
        self.total = self.response.sum()

    def solve(self, rhs: np.ndarray, total: float = 0.0) -> np.ndarray:
        solution = self.system.solve(rhs)
        return solution - (solution.sum() - total) / self.total * self.response
