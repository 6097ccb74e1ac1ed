"""Distances that fastpr does not compute itself: callables, SciPy's, and given ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastpr._engine.groups import offsets_of
from fastpr._engine.metrics import BOOLEAN_METRICS
from fastpr._engine.output import check_out, deliver_bands
from fastpr._engine.rows import (
    BAND_VALUES,
    Checked,
    Matrix,
    check_pair,
    is_sparse,
    refuse_masked,
    result_dtype,
    stored_values,
)


class Foreign:
    """Has the methods of an Index. For "precomputed", queries are rows of distances."""

    def __init__(self, metric: Any, params: dict[str, Any], rows: Checked):
        self.metric, self.params, self.rows = metric, params, rows
        if metric == "precomputed":
            self._check_given(rows.matrix)

    def build(self, k: int, n_threads: int) -> None:
        pass

    def nearest_job(self, queries: np.ndarray, k: int, n_threads: int) -> None:
        return None

    def _check_given(self, distances: Matrix) -> None:
        if distances.shape[1] != self.rows.matrix.shape[0]:
            raise ValueError(
                "Precomputed distances need a column for each of the "
                f"{self.rows.matrix.shape[0]} reference rows, but have shape {distances.shape}."
            )
        if stored_values(distances).min(initial=0) < 0:
            raise ValueError("Negative values in data passed to a precomputed distance matrix.")

    def _entries(self, queries: Checked | None, k: int, radii: Any) -> Iterator[tuple]:
        """Yield in bands the ordered candidates: distances, indices, and counts by query."""
        table = (queries or self.rows).matrix
        if self.metric == "precomputed":
            self._check_given(table)
        graph = self.metric == "precomputed" and is_sparse(table)
        step = table.shape[0] if graph else max(1, BAND_VALUES // self.rows.matrix.shape[0])
        for start in range(0, table.shape[0], step):
            band = table[start : start + step]
            if self.metric != "precomputed":
                band = foreign_distances(self.metric, band, self.rows.matrix, self.params)
            if graph:
                owners = np.arange(band.shape[0]).repeat(np.diff(band.indptr))
                indices, values = band.indices.astype(np.int64), band.data
            else:
                last = min(k, band.shape[1] - 1)
                limits = np.partition(band, last)[:, last] if k else radii[start : start + step]
                owners, indices = np.nonzero(band <= limits[:, None])
                values = band[owners, indices]
            kept = np.full(len(values), True) if k else values <= radii[start + owners]
            kept = np.flatnonzero(kept & ((indices != start + owners) | (queries is not None)))
            order = kept[np.lexsort((values[kept], owners[kept]))]
            counts = np.bincount(owners[kept], minlength=band.shape[0])
            yield values[order], indices[order], counts

    def nearest(
        self, queries: Checked | None, k: int, n_threads: int, dtype: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        dtype = dtype or result_dtype(self.rows, queries or self.rows)
        parts = []
        for distances, indices, counts in self._entries(queries, k, None):
            if counts.min() < k:
                raise ValueError(
                    f"{k} neighbors per samples are required, but some samples have only "
                    f"{counts.min()} in the precomputed graph."
                )
            firsts = offsets_of(counts)[:-1, None] + np.arange(k)
            parts.append((distances[firsts].astype(dtype), indices[firsts]))
        return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])

    def within(
        self, queries: Checked | None, radii: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bands = zip(*self._entries(queries, 0, radii), strict=True)
        distances, indices, counts = map(np.concatenate, bands)
        dtype = result_dtype(self.rows, queries or self.rows)
        return distances.astype(dtype), indices, offsets_of(counts)


def foreign_distances(metric: Any, left: Any, right: Any, params: dict) -> np.ndarray:
    """A function takes any objects, and rows of a sparse matrix as matrices of one row."""
    from scipy.spatial.distance import cdist

    if callable(metric):
        others = _objects(right)
        distances = np.empty((left.shape[0], len(others)))
        for i, one in enumerate(_objects(left)):
            distances[i] = np.ravel([metric(one, other, **params) for other in others])
    elif is_sparse(left) or is_sparse(right):
        raise TypeError(f"The metric {metric!r} does not take sparse input.")
    else:
        if metric in BOOLEAN_METRICS:  # SciPy would apply their formulas to the raw numbers
            left, right = left != 0, right != 0
        if metric == "jensenshannon" and any(
            t.min() < 0 or not t.any(axis=1).all() for t in (left, right)
        ):
            raise ValueError("jensenshannon needs non-negative rows that are not all zero.")
        distances = cdist(left, right, metric, **params)
        if metric != "minkowski":  # whose NaN comes from its weights, and is an error
            distances[np.isnan(distances)] = 0  # two zero rows, or a root of a rounding error
    if np.isnan(distances).any():
        raise ValueError(f"The metric {metric!r} gave NaN.")
    return distances


def _objects(table: Any) -> list:
    if is_sparse(table):
        return [table[i : i + 1] for i in range(table.shape[0])]
    return list(table)


def foreign_matrix(metric: Any, X: Any, Y: Any, out: Any, params: dict) -> np.ndarray:
    """All distances between two tables. A function gets booleans and objects as they are."""
    tables = [t if is_sparse(t) else np.asarray(t) for t in (X, X if Y is None else Y)]
    if not callable(metric) or all(t.dtype.kind in "iuf" or is_sparse(t) for t in tables):
        checked = check_pair(X, Y, 1)
        tables = [table.matrix for table in checked]
    elif min(table.size * table.ndim for table in tables) == 0:
        raise ValueError("X and Y must each be a sequence of at least one object.")
    else:
        refuse_masked(X, "X")
        refuse_masked(Y, "Y")
        checked = (Checked(tables[0], 0, 0), Checked(tables[1], 0, 0))
    out = deliver_bands(
        lambda rows: foreign_distances(metric, tables[0][rows], tables[1], params),
        check_out(out, checked),
    )
    if Y is None and not callable(metric):
        np.fill_diagonal(out, 0)
    return out
