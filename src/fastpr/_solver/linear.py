"""The linear kernel as a source whose products cost one pass over the rows."""

import numpy as np

from fastpr._engine.affine import PASS_COST
from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.groups import Groups
from fastpr._engine.output import deliver_bands
from fastpr._engine.rows import (
    FLOAT64,
    Matrix,
    converted,
    is_sparse,
    native_rows,
    stored_values,
    to_csr,
)
from fastpr._engine.source import PARALLEL_COST, measured_source
from fastpr._engine.statistics import column_moments

MAX_WEIGHTS = 2**22  # held at once, when there are many problems and many columns
FAR = 100  # variances, for a squared mean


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
            self.add_projection(out, self.weights(left.some(part), coef), right.some(part))

    def _threads_for(self, n_rows: int) -> int:
        return self.n_threads if n_rows * self.row_cost > PARALLEL_COST else 1


def centred(matrix: Matrix, weights: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """In float64, without the offsets that would swamp its products, and those offsets."""
    if not is_sparse(matrix):
        centre = np.einsum("i,ij->j", weights / weights.sum(), matrix)
        moved = deliver_bands(lambda rows: matrix[rows] - centre, np.empty(matrix.shape))
        return moved, centre  # in bands, to let Ctrl-C in
    return thinly_centred(matrix, *column_moments(matrix, weights))


def thinly_centred(
    matrix: Matrix, means: np.ndarray, variances: np.ndarray
) -> tuple[Matrix, np.ndarray]:
    """The same for a sparse matrix, of which only the columns that are far from zero, and so
    nearly full, are moved.
    """
    matrix, centre = converted(matrix, FLOAT64, True), means * (means**2 > FAR * variances)
    if centre.any():
        ones = to_csr(np.ones((matrix.shape[0], 1)), FLOAT64)
        matrix = to_csr(matrix - ones @ to_csr(centre[None], FLOAT64), FLOAT64)
    return matrix, centre
