"""The fitted index and the queries that all neighbour estimators share."""

from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from fastpr._engine.replay import Job
from fastpr._engine.rows import Checked, check_rows, float_type, stored_values
from fastpr._engine.runtime import thread_count
from fastpr._engine.search import check_k, make_index
from fastpr._estimator import Estimator
from fastpr._validation import check_input

_SHARED_DOC = """
    n_neighbors : int, default=5
    algorithm, leaf_size : ignored
        Every method gives the same neighbours, so fastpr takes the fastest for the data.
    metric : str or callable, default="minkowski"
        Any metric of `fastpr.knn`. With "precomputed", `X` holds distances to the training
        rows, as a matrix or as a sparse graph.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
    n_jobs : int, optional
        The number of threads; by default every available core.

    Attributes
    ----------
    n_samples_fit_ : int
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
    """


class Neighbors(Estimator):
    _parameter_constraints: ClassVar[dict] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "metric": [str, callable],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_neighbors: int,
        algorithm: str,
        leaf_size: int,
        metric: Any,
        p: float,
        metric_params: dict | None,
        n_jobs: int | None,
    ):
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._fill_doc("...", _SHARED_DOC)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _fit_rows(self, X: Any) -> None:
        self._begin_fit()
        rows = check_input(self, X, reset=True)
        metric, params = self.metric, dict(self.metric_params or {})
        if metric in ("minkowski", "p"):
            params = {"p": self.p, **params}
            name = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(params["p"])
            if name and params.get("w") is None:
                metric, params = name, {}
        # The caller may go on to edit X, unless it has been converted on the way.
        converted = type(X) is np.ndarray and not np.may_share_memory(
            X, stored_values(rows.matrix)
        )
        rows = rows if converted else rows._replace(matrix=rows.matrix.copy())
        self._index = make_index(metric, params, rows)
        self._index.build(self.n_neighbors or 5, thread_count(self.n_jobs))
        self._fit_X, self.n_samples_fit_ = rows.matrix, rows.matrix.shape[0]
        self.effective_metric_, self.effective_metric_params_ = metric, params

    @cached_property
    def _index(self) -> Any:
        """Set by `fit`; a loaded model builds it anew for its own processor."""
        check_is_fitted(self, "n_samples_fit_")
        index = make_index(
            self.effective_metric_, self.effective_metric_params_, check_rows(self._fit_X)
        )
        index.build(self.n_neighbors or 5, thread_count(self.n_jobs))
        return index

    def _queries(self, X: Any) -> Checked | None:
        return None if X is None else check_input(self, X, reset=False)

    def _row_job(self, dtype: np.dtype, k: int) -> Job | None:
        row = np.zeros((1, self.n_features_in_), float_type(dtype))
        return self._index.nearest_job(row, k, thread_count(self.n_jobs))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, ordered by distance and then by index.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the training rows, each left out of its own result.
        n_neighbors : int, optional
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        index, k = self._index, self.n_neighbors if n_neighbors is None else n_neighbors
        check_k(k, self.n_samples_fit_, X is None, "n_neighbors")
        found = self._one_row(X, self._row_job, k)
        found = found or index.nearest(self._queries(X), k, thread_count(self.n_jobs))
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """The result of `kneighbors` as a sparse matrix of ones or of distances."""
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.reshape(-1), indices.reshape(-1), offsets, mode)

    def _graph(self, distances: Any, indices: Any, offsets: Any, mode: str) -> csr_matrix:
        if mode not in ("connectivity", "distance"):
            raise ValueError(f'mode must be "connectivity" or "distance", got {mode!r}.')
        values = distances if mode == "distance" else np.ones(len(indices))
        return csr_matrix((values, indices, offsets), (len(offsets) - 1, self.n_samples_fit_))
