"""Kernels that users supply, as a matrix or as a Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpr._engine.groups import Groups, offsets_of
from fastpr._engine.rows import FLOAT64, check_rows, is_sparse, to_dense
from fastpr._engine.runtime import core_for

BAND_VALUES = 2**21
SYMMETRY_TILE = 128


def check_gram(matrix: np.ndarray, name: str) -> None:
    """Refuse what is commonly mistaken for a square kernel matrix."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, but has shape {matrix.shape}.")
    lowest, highest = matrix.min(), matrix.max()
    if asymmetry(matrix) > 1e-4 * max(highest, -lowest):
        raise ValueError(
            f"{name} is not symmetric. If it is one triangle of a kernel, fill in the other."
        )
    if highest > 0 and max(-lowest, matrix.diagonal().max()) <= 1e-2 * matrix.mean():
        raise ValueError(
            f"{name} looks like a distance matrix: its diagonal is zero and the rest is "
            "positive. A kernel measures similarity, as exp(-gamma * distance) does."
        )


def asymmetry(matrix: np.ndarray) -> float:
    step, size = SYMMETRY_TILE, len(matrix)
    return max(
        np.abs(matrix[i : i + step, j : j + step] - matrix[j : j + step, i : i + step].T).max()
        for i in range(0, size, step)
        for j in range(0, i + 1, step)
    )


def call_pairwise(function: Callable, a: Any, b: Any, name: str) -> np.ndarray:
    """The validated float64 matrix of `function(a, b)`."""
    matrix = function(a, b)
    matrix = check_rows(matrix.toarray() if is_sparse(matrix) else matrix, name).matrix
    expected = tuple(x.shape[0] if hasattr(x, "shape") else len(x) for x in (a, b))
    if matrix.shape != expected:
        raise ValueError(f"{name} has shape {matrix.shape}, but should have {expected}.")
    return to_dense(matrix, FLOAT64)


class FunctionSource:
    """A solver's source for `values(left_rows, right_rows)`, called a band at a time."""

    dtype, factor, cost = FLOAT64, None, 2000.0

    def __init__(self, values: Callable[[np.ndarray, np.ndarray], np.ndarray], n_threads: int):
        self.values, self.n_threads, self.core = values, n_threads, core_for(FLOAT64)

    def _bands(self, left: Groups, right: Groups) -> Any:
        """Yield the group, left positions, right positions and values of each band."""
        for group in np.flatnonzero(left.sizes * right.sizes):
            columns = slice(right.starts[group], right.stops[group])
            step = max(1, BAND_VALUES // right.sizes[group])
            for start in range(left.starts[group], left.stops[group], step):
                rows = slice(start, min(start + step, left.stops[group]))
                yield group, rows, columns, self.values(left.at(rows), right.at(columns))

    def store(self, out: np.ndarray, starts: np.ndarray, left: Groups, right: Groups) -> None:
        for group, rows, _, values in self._bands(left, right):
            start = starts[group] + (rows.start - left.starts[group]) * values.shape[1]
            out[start : start + values.size] = values.reshape(-1)

    def blocks(self, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        offsets = offsets_of(groups.sizes**2)
        out = np.zeros(offsets[-1] + self.core.VECTOR_LANES)
        self.store(out, offsets, groups, groups)
        return out, offsets

    def add_product(
        self, out: np.ndarray, left: Groups, coef: np.ndarray, right: Groups
    ) -> None:
        for _, rows, columns, values in self._bands(left, right):
            out[..., columns] += np.einsum("i,ij->j", coef[rows], values)
