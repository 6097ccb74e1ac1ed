"""Exact nearest-neighbour search."""

from numbers import Integral

import numpy as np

from fastpr._engine.groups import bands, whole
from fastpr._engine.metrics import Metric, compare
from fastpr._engine.rows import Checked, result_dtype

SHARD_ROWS = 4096  # fewer than this are not worth a thread and a merge


def check_k(k: int, n_rows: int, skip_self: bool, name: str = "k") -> None:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise ValueError(f"{name} must be a positive integer, got {k!r}.")
    if k > n_rows - skip_self:
        rows = f"{n_rows - 1} other rows" if skip_self else f"{n_rows} rows"
        raise ValueError(f"{name}={k} exceeds the {rows} to search (n_samples={n_rows}).")


def search(
    metric: Metric, rows: Checked, queries: Checked | None, k: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest rows; without queries, each row's k nearest other rows."""
    skip_self = queries is None
    queries = queries or rows
    comparison = compare(metric, rows, queries)
    source = comparison.source(n_threads, finished=False)
    n_rows, n_queries = source.shape

    # With too few queries to occupy the threads, the rows are divided instead.
    n_shards = n_threads // -(-n_queries // source.core.PANEL_LANES)
    shards = bands(n_rows, max(SHARD_ROWS, k, -(-n_rows // max(n_shards, 1))))
    n_shards = len(shards.starts)
    distances = np.full((n_shards, n_queries, k), np.inf)
    indices = np.full((n_shards, n_queries, k), n_rows)
    ending = source.core.Nearest(
        comparison.exact,
        distances,
        indices,
        *comparison.error_bounds(),
        metric.take_root,
        skip_self,
    )
    source.sweep(ending, shards, whole(n_queries, n_shards), lane_bytes=48 * k)
    distances, indices = merge_nearest(distances, indices, k)
    with np.errstate(over="ignore"):
        distances *= comparison.factor
        return distances.astype(result_dtype(rows, queries), copy=False), indices


def merge_nearest(
    distances: np.ndarray, indices: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Merge sorted lists from shards of consecutive rows, given in the rows' order."""
    if len(distances) == 1:
        return distances[0], indices[0]
    distances, indices = np.hstack(list(distances)), np.hstack(list(indices))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)
