"""Distance matrices and nearest neighbours."""

from typing import Any

import numpy as np

from fastpr._engine.comparison import compare
from fastpr._engine.direct import (
    direct_into,
    direct_matrix,
    direct_nearest,
    for_distances,
    keyed,
)
from fastpr._engine.foreign import foreign_matrix
from fastpr._engine.metrics import find_metric
from fastpr._engine.output import check_out, deliver
from fastpr._engine.rows import check_pair
from fastpr._engine.runtime import thread_count
from fastpr._engine.search import check_k, make_index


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
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan" or "cosine", which take sparse input too;
        "correlation", "chebyshev", "minkowski" (with `p`), "hamming", "jaccard", "haversine",
        "mahalanobis" (with `VI`) or "seuclidean" (with `V`); another of SciPy's names; or a
        function of two rows. Under "cosine" a zero row is at distance 0 from another zero
        row and 1 from the rest; so is a constant row under "correlation".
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
        respectively, however close the rows and however far from the origin. Only for angles
        below 1e-5 is the error absolute.
    """
    if metric in ("inner_product", "precomputed"):
        raise ValueError(f"The metric {metric!r} is only for finding neighbours.")
    key, others = keyed(metric, params), X if Y is None else Y
    if (
        out is None
        and (found := direct_matrix(X, others, for_distances, key, n_jobs)) is not None
    ):
        return found
    if metric in ("mahalanobis", "seuclidean") and not params and Y is not None and Y is not X:
        raise ValueError(f"With two tables, the metric {metric!r} needs its parameter VI or V.")
    measured, n_threads = find_metric(metric, params), thread_count(n_jobs)
    if measured is None:
        return foreign_matrix(metric, X, Y, out, params)
    left, right = check_pair(X, Y, n_threads)
    out = check_out(out, (left, right))
    if direct_into(out, left, right, for_distances, key, n_jobs):
        return out
    return deliver(compare(measured, left, right, n_threads).distances(n_threads), out)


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
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or one of two more. "inner_product" finds the largest
        products, and reports them negated. With "precomputed", `X` is the square matrix of
        distances among the rows, and `queries` holds distances to them.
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
    if found := direct_nearest(X, queries, k, keyed(metric, params), n_jobs):
        return found
    n_threads = thread_count(n_jobs)
    rows, checked = check_pair(X, queries, n_threads, "queries")
    check_k(k, rows.matrix.shape[0], skip_self=queries is None)
    index = make_index(metric, params, rows)
    return index.nearest(None if queries is None else checked, k, n_threads)
