"""The plain functions on two small arrays, as jobs that are kept from call to call."""

from typing import Any

import numpy as np

from fastpr._engine.comparison import compare
from fastpr._engine.index import Index
from fastpr._engine.metrics import Metric, find_metric
from fastpr._engine.replay import Job, Replay
from fastpr._engine.rows import Checked, float_type
from fastpr._engine.source import PARALLEL_COST

MAX_VALUES = 2**14  # in one table
_distances, _searches = Replay(), Replay()


def _are_small(X: Any, Y: Any) -> bool:
    return (
        type(X) is type(Y) is np.ndarray
        and X.ndim == Y.ndim == 2
        and X.shape[1] == Y.shape[1]
        and X.dtype is Y.dtype
        and X.dtype.kind in "biuf"
        and 0 < X.size <= MAX_VALUES
        and 0 < Y.size <= MAX_VALUES
        and len(X) * len(Y) * (X.shape[1] + 16) < PARALLEL_COST
    )


def small_distances(X: Any, Y: Any, metric: Any) -> np.ndarray | None:
    """None leaves the call to the general path."""
    if type(metric) is str and _are_small(X, Y):
        return _distances.run((X, Y), _distance_job, metric, X.dtype, X.shape, Y.shape)
    return None


def small_knn(X: Any, queries: Any, k: Any, metric: Any) -> tuple | None:
    if type(metric) is str and type(k) is int and _are_small(X, queries) and 0 < k <= len(X):
        return _searches.run((queries, X), _knn_job, metric, X.dtype, X.shape, queries.shape, k)
    return None


def _distance_job(name: str, dtype: np.dtype, *shapes: tuple) -> Job | None:
    metric = find_metric(name, {})
    if type(metric) is not Metric:
        return None
    dtype = float_type(dtype)
    left, right = (Checked(np.zeros(shape, dtype), 1, 1) for shape in shapes)
    source = compare(metric, left, right, 1).distances(1)
    out = np.empty(source.shape, dtype)
    fill = source.plan_matrix(out)

    def run() -> np.ndarray:
        fill()
        return out.copy()

    return Job((left.matrix, right.matrix), run)


def _knn_job(
    name: str, dtype: np.dtype, shape: tuple, query_shape: tuple, k: int
) -> Job | None:
    metric = find_metric(name, {})
    if type(metric) is not Metric:
        return None
    dtype = float_type(dtype)
    index = Index(metric, Checked(np.zeros(shape, dtype), 1, 1))
    return index.nearest_job(np.zeros(query_shape, dtype), k, 1, rows_change=True)
