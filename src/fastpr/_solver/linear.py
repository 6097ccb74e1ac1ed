"""The linear kernel as a source whose products cost one pass over the rows."""

from typing import Any

import numpy as np

from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.groups import Groups, whole
from fastpr._engine.rows import FLOAT64, Matrix, is_sparse, native_rows, stored_values, to_csr, to_dense
from fastpr._engine.runtime import core_for
from fastpr._engine.source import PARALLEL_COST, measured_source

MAX_WEIGHTS = 2**22  # held at once, when there are many problems and many columns
PASS_COST = 6  # of one stored value, in multiply-adds of the tile


class LinearSource:
    """K = factor @ factor.T, for a float64 matrix."""

    def __init__(self, factor: Matrix, n_threads: int):
        self.factor, self.n_threads = factor, n_threads
        self.tiles = measured_source(factor, factor, Kernel(Measure.DOT), n_threads)
        self.dtype, self.core, self.cost = FLOAT64, self.tiles.core, self.tiles.cost
        self.blocks = self.tiles.blocks
        self.row_cost = PASS_COST * (8 + len(stored_values(factor)) / factor.shape[0])
        self._rows = native_rows(factor)

    def weights(self, left: Groups, coef: np.ndarray) -> np.ndarray:
        """`coef @ factor`, group by group."""
        weights = np.zeros((len(left.starts), self.factor.shape[1]))
        native = self.core.LinearPass(self._rows, weights)
        native.gather(self.core.Spans(*left), coef, self._threads_for(len(coef)))
        return weights

    def add_projection(self, out: np.ndarray, weights: np.ndarray, right: Groups) -> None:
        """Add `factor @ weights[g]` to `out`, group by group."""
        n_threads = self._threads_for(len(out))
        native = self.core.LinearPass(self._rows, weights)
        native.project(self.core.Spans(*right), out, -(-n_threads // len(weights)), n_threads)

    def add_product(
        self, out: np.ndarray, left: Groups, coef: np.ndarray, right: Groups
    ) -> None:
        step = max(1, MAX_WEIGHTS // self.factor.shape[1])
        for start in range(0, len(left.starts), step):
            part = slice(start, start + step)
            weights = self.weights(Groups(left.rows, left.starts[part], left.stops[part]), coef)
            targets = Groups(right.rows, right.starts[part], right.stops[part])
            self.add_projection(out, weights, targets)

    def _threads_for(self, n_rows: int) -> int:
        return self.n_threads if n_rows * self.row_cost > PARALLEL_COST else 1


def centred(matrix: Matrix, weights: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """A float64 copy without the offsets that would swamp its products, and those offsets.

    Of a sparse matrix only the columns that are mostly filled are moved. The others have
    no offset beyond their own spread.
    """
    shares = weights / weights.sum()
    if not is_sparse(matrix):
        centre = np.einsum("i,ij->j", shares, matrix)
        return matrix - centre, centre
    matrix = to_csr(matrix, FLOAT64)
    entry_shares = shares.repeat(np.diff(matrix.indptr))
    filled = np.bincount(matrix.indices, entry_shares, matrix.shape[1]) > 0.9
    centre: Any = np.where(filled, shares @ matrix, 0)
    if filled.any():
        ones = to_csr(np.ones((matrix.shape[0], 1)), FLOAT64)
        matrix = to_csr(matrix - ones @ to_csr(centre[None], FLOAT64), FLOAT64)
    return matrix, centre


def linear_decisions(rows: Matrix, coef: Matrix, n_threads: int) -> np.ndarray:
    """`rows @ coef.T`, summed in float64."""
    if is_sparse(rows) or (is_sparse(coef) and coef.shape[0] > 1):
        product = rows @ coef.T
        return np.ascontiguousarray(product.toarray() if is_sparse(product) else product)
    weights = coef.toarray() if is_sparse(coef) else coef
    if len(weights) > 2:
        kernel = Kernel(Measure.DOT)
        return measured_source(to_dense(rows, FLOAT64), weights, kernel, n_threads).matrix()
    core, out = core_for(rows.dtype), np.zeros((len(weights), len(rows)))
    n_threads = n_threads if rows.size * PASS_COST > PARALLEL_COST else 1
    for row, vector in zip(out, weights, strict=True):
        native = core.LinearPass(native_rows(rows), vector[None].copy())
        native.project(core.Spans(*whole(len(rows))), row, n_threads, n_threads)
    return np.ascontiguousarray(out.T)
