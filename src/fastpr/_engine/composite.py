"""Sources with the methods of a native one: a Python function, and several side by side."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from fastpr._engine.groups import Groups, offsets_of
from fastpr._engine.rows import BAND_VALUES, FLOAT64
from fastpr._engine.runtime import core_for

# Takes kernels, left rows and right rows, and gives a matrix for each of those kernels.
type Values = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterable[np.ndarray]]


class _Composite:
    dtype, factor, packs_slowly = FLOAT64, None, False

    @property
    def core(self) -> Any:
        return core_for(FLOAT64)

    def store(self, out: np.ndarray, starts: np.ndarray, left: Groups, right: Groups) -> None:
        raise NotImplementedError

    def blocks(self, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        offsets = offsets_of(groups.sizes**2)
        out = np.zeros(offsets[-1] + self.core.VECTOR_LANES)
        self.store(out, offsets, groups, groups)
        return out, offsets


class FunctionSource(_Composite):
    """Calls `values` a band at a time."""

    cost = 2000.0

    def __init__(self, values: Values, n_kernels: int, n_threads: int):
        self.values, self.n_kernels, self.n_threads = values, n_kernels, n_threads
        self.kernels, self.weights = np.arange(n_kernels), np.ones(n_kernels)
        self.unit_diagonals = np.zeros(n_kernels, bool)

    def select(self, kernels: np.ndarray, weights: np.ndarray) -> Self:
        selected = copy(self)
        selected.kernels, selected.weights = kernels, weights
        return selected

    def _bands(self, left: Groups, right: Groups) -> Iterator[tuple]:
        """Yield each band's group, left positions, right positions and matrices."""
        for group in np.flatnonzero(left.sizes * right.sizes):
            columns = slice(right.starts[group], right.stops[group])
            step = max(1, BAND_VALUES // right.sizes[group])
            for start in range(left.starts[group], left.stops[group], step):
                rows = slice(start, min(start + step, left.stops[group]))
                matrices = self.values(self.kernels, left.at(rows), right.at(columns))
                yield group, rows, columns, matrices

    def store(self, out: np.ndarray, starts: np.ndarray, left: Groups, right: Groups) -> None:
        for group, rows, _, matrices in self._bands(left, right):
            values: Any = sum(
                w * matrix for w, matrix in zip(self.weights, matrices, strict=True)
            )
            start = starts[group] + (rows.start - left.starts[group]) * values.shape[1]
            out[start : start + values.size] = values.reshape(-1)

    def add_product(
        self, out: np.ndarray, left: Groups, coef: np.ndarray, right: Groups
    ) -> None:
        for _, rows, columns, matrices in self._bands(left, right):
            for position, matrix in enumerate(matrices):
                product = np.einsum("i,ij->j", self.weights[position] * coef[rows], matrix)
                (out[position] if out.ndim == 2 else out)[columns] += product


class Joined(_Composite):
    """The kernels of several float64 sources, numbered one after another."""

    def __init__(self, parts: Sequence[Any], n_threads: int):
        self.parts, self.n_threads = parts, n_threads
        self.cost = sum(part.cost for part in parts)
        self._offsets = offsets_of(np.array([part.n_kernels for part in parts], np.int64))
        self.n_kernels = int(self._offsets[-1])

    @property
    def unit_diagonals(self) -> np.ndarray:
        return np.concatenate([part.unit_diagonals for part in self.parts])

    def select(self, kernels: np.ndarray, weights: np.ndarray) -> Any:
        cuts = kernels.searchsorted(self._offsets)
        parts = [
            part.select(kernels[start:stop] - first, weights[start:stop])
            for part, first, start, stop in zip(
                self.parts, self._offsets, cuts, cuts[1:], strict=False
            )
            if stop > start
        ]
        return parts[0] if len(parts) == 1 else Joined(parts, self.n_threads)

    def store(self, out: np.ndarray, starts: np.ndarray, left: Groups, right: Groups) -> None:
        sizes = left.sizes * right.sizes
        offsets = offsets_of(sizes)
        total, values = np.zeros(offsets[-1]), np.empty(offsets[-1])
        for part in self.parts:
            part.store(values, offsets, left, right)
            total += values
        for start, offset, size in zip(starts, offsets, sizes, strict=False):
            out[start : start + size] = total[offset : offset + size]

    def add_product(
        self, out: np.ndarray, left: Groups, coef: np.ndarray, right: Groups
    ) -> None:
        first = 0
        for part in self.parts:
            last = first + len(part.kernels)
            part.add_product(out[first:last] if out.ndim == 2 else out, left, coef, right)
            first = last
