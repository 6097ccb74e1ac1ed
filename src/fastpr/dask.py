"""Nearest neighbours over a reference set that is spread across Dask workers.

Needs the ``dask`` extra.
"""

from typing import Any

import dask.array as da
import numpy as np

from fastpr._engine.index import without_self
from fastpr._engine.metrics import find_metric
from fastpr._engine.rows import FLOAT32, FLOAT64, check_rows
from fastpr._engine.runtime import thread_count
from fastpr._engine.search import check_k, make_index

__all__ = ["knn"]

MERGE_WIDTH = 8
# Distances travel in float64 whatever the data, since that is what orders neighbours.
_FOUND = np.dtype([("distance", np.float64), ("index", np.int64)])


def knn(
    X: Any,
    queries: Any = None,
    k: int = 5,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = 1,
    **params: Any,
) -> tuple[da.Array, da.Array]:
    """`fastpr.knn` over Dask arrays, with exactly its result.

    Each chunk of `X` is searched where it lies, and only the short lists travel.

    Parameters
    ----------
    X : Dask array of shape (n_rows, n_features)
    queries : Dask array or array-like of shape (n_queries, n_features), optional
        By default the rows of `X`, each left out of its own result.
    k : int, default=5
    metric : str or callable, default="euclidean"
        Any but "precomputed". "mahalanobis" and "seuclidean" need their parameter.
    n_jobs : int, default=1
        Threads for each task. Dask already runs a task on each core.
    **params
        The metric's parameters.

    Returns
    -------
    distances, indices : Dask arrays of shape (n_queries, k)
        Lazy; compute them together, as ``dask.compute(distances, indices)``.
    """
    if metric == "precomputed" or (metric in ("mahalanobis", "seuclidean") and not params):
        raise ValueError(f"Chunks cannot be searched apart under {metric!r} as it is given.")
    find_metric(metric, params)
    skip_self = queries is None
    rows = _by_rows(X, "X")
    queries = rows if skip_self else _by_rows(queries, "queries")
    if rows.shape[1] != queries.shape[1]:
        raise ValueError(f"X has {rows.shape[1]} columns, but queries has {queries.shape[1]}.")
    check_k(k, rows.shape[0], skip_self)

    width = k + skip_self
    lists = da.blockwise(
        _search, "qr", queries, "qc", rows, "rc", _numbers(rows), "r",
        adjust_chunks={"r": tuple(min(width, size) for size in rows.chunks[0])},
        concatenate=True, meta=np.empty((0, 0), _FOUND),
        k=width, metric=metric, params=params, n_jobs=n_jobs,
    )  # fmt: skip
    while lists.numblocks[1] > 1:
        sizes = np.add.reduceat(lists.chunks[1], range(0, lists.numblocks[1], MERGE_WIDTH))
        chunks = (lists.chunks[0], tuple(np.minimum(sizes, width).tolist()))
        lists = lists.rechunk({1: tuple(sizes.tolist())})
        lists = lists.map_blocks(_merge, width, chunks=chunks, meta=lists._meta)
    if skip_self:
        own, chunks = _numbers(queries)[:, None], (lists.chunks[0], (k,))
        lists = da.map_blocks(_drop_self, lists, own, chunks=chunks, meta=lists._meta)
    dtype = FLOAT32 if rows.dtype.type is queries.dtype.type is np.float32 else FLOAT64
    return lists["distance"].astype(dtype), lists["index"]


def _by_rows(table: Any, name: str) -> da.Array:
    array = (
        table if isinstance(table, da.Array) else da.from_array(check_rows(table, name).matrix)
    )
    if array.ndim != 2 or not np.prod(array.shape) > 0:
        raise ValueError(
            f"{name} must be 2-D and not empty, with known chunks; its shape is {array.shape}."
        )
    return array.rechunk({0: tuple(size for size in array.chunks[0] if size), 1: -1})


def _numbers(array: da.Array) -> da.Array:
    return da.arange(array.shape[0], chunks=(array.chunks[0],))


def _packed(distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
    found = np.empty(indices.shape, _FOUND)
    found["distance"], found["index"] = distances, indices
    return found


def _search(
    queries: Any, rows: Any, numbers: np.ndarray, k: int, metric: Any, params: dict, n_jobs: Any
) -> np.ndarray:
    index = make_index(metric, params, check_rows(rows))
    distances, indices = index.nearest(
        check_rows(queries, "queries"), min(k, len(numbers)), thread_count(n_jobs), FLOAT64
    )
    return _packed(distances, numbers[indices])


def _merge(found: np.ndarray, k: int) -> np.ndarray:
    return np.take_along_axis(found, found["distance"].argsort(axis=1, kind="stable")[:, :k], 1)


def _drop_self(found: np.ndarray, own: np.ndarray) -> np.ndarray:
    return _packed(*without_self(found["distance"], found["index"], own[:, 0]))
