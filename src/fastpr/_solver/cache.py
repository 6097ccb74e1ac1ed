"""Keep the rows of a costly kernel, within a budget."""

from typing import Any

import numpy as np

from fastpr._engine.groups import Groups, offsets_of
from fastpr._engine.tables import table_source
from fastpr._solver.duals import Duals

# Below this cost, on 64-byte vectors, computing a value beats fetching it from memory.
WORTH_CACHING = 160
MIN_ROWS = 768  # a cache that holds fewer rows of each problem is emptied too often


class RowCache:
    """Serves a source's products from stored rows.

    A row is stored class by class, so problems that share a class share those values. A
    full cache starts afresh. Stored and computed values are the same to the bit.
    """

    def __init__(self, source: Any, rows: np.ndarray, labels: np.ndarray, n_bytes: float):
        self.source, self.labels = source, labels
        self.members = rows[labels[rows].argsort(kind="stable")]
        self.bounds = offsets_of(np.bincount(labels[rows]))
        self.lengths = np.diff(self.bounds)
        positions = np.zeros(len(labels), np.int64)
        positions[self.members] = np.arange(len(rows)) - self.bounds[labels[self.members]]
        self.values = np.empty(
            min(int(n_bytes) // source.dtype.itemsize, len(rows) ** 2), source.dtype
        )
        self.starts = np.full((len(labels), len(self.lengths)), -1)
        self.used = 0
        self.table = table_source(self.values, self.starts, labels, positions, source.n_threads)

    def add_product(
        self, out: np.ndarray, left: Groups, coef: np.ndarray, right: Groups
    ) -> None:
        assert left.rows is not None
        assert right.rows is not None
        # A problem's rows are ordered by class, so its two ends name its classes.
        ends = np.array([right.starts, right.stops - 1]).repeat(left.sizes, axis=1)
        classes = self.labels[right.rows.take(ends, mode="clip")]
        needed = np.unique(classes * len(self.labels) + left.rows)
        stored = self._store(*np.divmod(needed, len(self.labels)))
        (self.table if stored else self.source).add_product(out, left, coef, right)

    def _store(self, classes: np.ndarray, rows: np.ndarray) -> bool:
        """Make sure of each row's values against its class; False if they cannot fit."""
        missing = self.starts[rows, classes] < 0
        if self.used + self.lengths[classes[missing]].sum() <= len(self.values):
            classes, rows = classes[missing], rows[missing]
        elif self.lengths[classes].sum() <= len(self.values):
            self.starts[:], self.used = -1, 0
        else:
            return False
        if len(rows) == 0:
            return True
        starts = self.used + offsets_of(self.lengths[classes])
        self.starts[rows, classes], self.used = starts[:-1], starts[-1]
        firsts = classes.searchsorted(np.arange(len(self.bounds)))
        self.source.store(
            self.values,
            starts[firsts[:-1]],
            Groups(rows, firsts[:-1], firsts[1:]),
            Groups(self.members, self.bounds[:-1], self.bounds[1:]),
        )
        return True


def worth_caching(source: Any) -> bool:
    vector_bytes = source.core.VECTOR_LANES * source.dtype.itemsize
    return source.factor is None and source.cost * 64 >= WORTH_CACHING * vector_bytes


def bytes_needed(source: Any, duals: Duals) -> np.ndarray:
    """By problem, the least cache that is of use."""
    return duals.sizes * np.minimum(duals.sizes, MIN_ROWS) * source.dtype.itemsize
