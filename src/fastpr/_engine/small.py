"""The plain functions on two small arrays, as jobs that are kept from call to call."""

from typing import Any

import numpy as np

from fastpr._engine.comparison import compare, layout_for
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
    metric, dtype = find_metric(name, {}), float_type(dtype)
    if metric is None or not metric.replays:
        return None
    left, right = tables = [Checked(np.ones(shape, dtype), 1, 1) for shape in shapes]
    layout, comparison = layout_for(metric, left, right), compare(metric, left, right, 1)
    source = comparison.distances(1)
    out = np.empty(source.shape, source.dtype)
    fill, sides = source.plan_matrix(out), (comparison.left, comparison.right)
    derived = list(zip(tables, sides, strict=True)) * (type(metric) is not Metric)

    def run() -> np.ndarray:
        for table, kept in derived:
            fresh = layout.prepare(metric, table, 1, False)
            for target, values in zip(kept[:3], fresh[:3], strict=True):
                if target is not None and target is not values:
                    target[...] = values
        fill()
        return out.astype(dtype)

    return Job(tuple(table.matrix for table in tables), run)


def _knn_job(
    name: str, dtype: np.dtype, shape: tuple, query_shape: tuple, k: int
) -> Job | None:
    metric = find_metric(name, {})
    if type(metric) is not Metric:
        return None
    dtype = float_type(dtype)
    index = Index(metric, Checked(np.zeros(shape, dtype), 1, 1))
    return index.nearest_job(np.zeros(query_shape, dtype), k, 1, rows_change=True)
