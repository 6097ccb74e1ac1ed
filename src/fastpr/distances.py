"""Distance matrices and nearest neighbours."""

from typing import Any

import numpy as np

from fastpr._engine.metrics import compare, find_metric
from fastpr._engine.output import deliver
from fastpr._engine.rows import check_pair
from fastpr._engine.runtime import thread_count
from fastpr._engine.search import check_k, search


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
    **params: Any,
) -> np.ndarray:
    """Compute the distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), optional
        By default `X`; the result is then exactly symmetric, with a zero diagonal.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
        Under "cosine" a zero row is at distance 0 from another zero row, and 1 from the rest.
    out : ndarray of shape (n_x, n_y), optional
        Where to write the result. It must have the result's dtype, and may be a memmap.
    n_jobs : int, optional
        The number of threads; by default every available core.
    **params
        The metric's parameters.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        float32 if both inputs are, else float64. The relative error is below 1e-4 and 1e-10
        respectively, however close the rows and however far from the origin.
    """
    measured = find_metric(metric, params)
    inputs = check_pair(X, Y)
    source = compare(measured, *inputs).source(thread_count(n_jobs), finished=True)
    return deliver(source, inputs, out)


def knn(
    X: Any,
    queries: Any = None,
    k: int = 5,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = None,
    **params: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the `k` rows of `X` nearest to each query, exactly.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    queries : array-like or sparse matrix of shape (n_queries, n_features), optional
        By default the rows of `X`, each left out of its own result.
    k : int, default=5
    metric : str, default="euclidean"
        As in `pairwise_distances`.
    n_jobs : int, optional
        The number of threads; by default every available core.
    **params
        The metric's parameters.

    Returns
    -------
    distances : ndarray of shape (n_queries, k)
        float32 if both inputs are, else float64.
    indices : ndarray of shape (n_queries, k)
        Rows of `X`, ordered by float64 distance and then by index.
    """
    measured = find_metric(metric, params)
    rows, checked_queries = check_pair(X, queries, "queries")
    check_k(k, rows.matrix.shape[0], skip_self=queries is None)
    return search(
        measured, rows, None if queries is None else checked_queries, k, thread_count(n_jobs)
    )
