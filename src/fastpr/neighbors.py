"""Estimators on the exact nearest neighbours."""

from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastpr._engine.rows import Checked, check_rows, stored_values
from fastpr._engine.runtime import thread_count
from fastpr._engine.search import check_k, make_index
from fastpr._estimator import Estimator
from fastpr._validation import check_input, check_target, encode_labels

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


class _Neighbors(Estimator):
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
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("\n    ...\n    ", _SHARED_DOC)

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
        found = index.nearest(self._queries(X), k, thread_count(self.n_jobs))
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


class NearestNeighbors(_Neighbors):
    """Exact search for the nearest rows, or for those within a radius.

    Parameters
    ----------
    radius : float, default=1.0
    ...
    """

    _parameter_constraints: ClassVar[dict] = {
        **_Neighbors._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both"), None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ):
        super().__init__(n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.radius = radius

    def fit(self, X: Any, y: None = None) -> Self:
        """Copy and index the rows of `X`."""
        self._fit_rows(X)
        return self

    def _within(self, X: Any, radius: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        index, queries = self._index, self._queries(X)
        n_queries = self.n_samples_fit_ if queries is None else queries.matrix.shape[0]
        radii = np.asarray(self.radius if radius is None else radius, np.float64).reshape(-1)
        if len(radii) not in (1, n_queries) or not np.all(radii >= 0):
            raise ValueError("radius must be a non-negative number, or one for each query.")
        return index.within(
            queries,
            np.resize(radii, n_queries) if len(radii) > 1 else radii.repeat(n_queries),
            thread_count(self.n_jobs),
        )

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at a distance of at most `radius`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the training rows, each left out of its own result.
        radius : float or array-like of shape (n_queries,), optional
        return_distance : bool, default=True
        sort_results : ignored
            Results are always ordered by distance and then by index.

        Returns
        -------
        distances : ndarray of n_queries arrays
            Only with `return_distance`.
        indices : ndarray of n_queries arrays
        """
        distances, indices, offsets = self._within(X, radius)
        spans = list(map(slice, offsets[:-1].tolist(), offsets[1:].tolist()))

        def split(values: np.ndarray) -> np.ndarray:
            return np.fromiter(map(values.__getitem__, spans), object, len(spans))

        return (split(distances), split(indices)) if return_distance else split(indices)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """The result of `radius_neighbors` as a sparse matrix of ones or of distances."""
        return self._graph(*self._within(X, radius), mode)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Neighbors):
    """Turn rows into a sparse graph of their nearest training rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        With "distance" there is one more neighbour, since a training row finds itself.
    ...
    """

    _parameter_constraints: ClassVar[dict] = {
        **_Neighbors._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ):
        super().__init__(n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.mode = mode

    def fit(self, X: Any, y: None = None) -> Self:
        """Copy and index the rows of `X`."""
        self._fit_rows(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> csr_matrix:
        """The graph, of shape (n_queries, n_samples_fit_)."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class _Predictor(MultiOutputMixin, _Neighbors):
    _parameter_constraints: ClassVar[dict] = {
        **_Neighbors._parameter_constraints,
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ):
        super().__init__(n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.weights = weights

    def _votes(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Each query's neighbours, and their weights unless those are equal."""
        distances, indices = self.kneighbors(X)
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
            totals = weights.sum(axis=-1)
            if weights.shape != indices.shape or not np.all(
                np.isfinite(totals) & (totals != 0)
            ):
                raise ValueError(
                    "weights must return a finite weight for each distance, and not only "
                    "zeros for any query."
                )
            return indices, weights
        if self.weights != "distance":
            return indices, None
        if self.effective_metric_ == "inner_product":
            raise ValueError(
                'weights="distance" needs a distance, which inner products are not.'
            )
        # This quotient cannot overflow, and gives an exact match all the weight.
        nearest = distances[:, :1].astype(np.float64)
        return indices, np.divide(
            nearest, distances, np.ones(indices.shape), where=distances > nearest
        )


class KNeighborsClassifier(ClassifierMixin, _Predictor):
    """Classify by a vote of the nearest training rows. A tie goes to the first class.

    Parameters
    ----------
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a vote by the inverse distance. A callable maps distances to weights.
    ...
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Copy and index the rows of `X`. `y` may have a column for each of several outputs."""
        self._fit_rows(X)
        y = check_target(self, y, self.n_samples_fit_, multioutput=True)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        outputs = (
            y.T if self.outputs_2d_ else [y if y.ndim == 1 else column_or_1d(y, warn=True)]
        )
        classes, self._labels = map(list, zip(*map(encode_labels, outputs), strict=True))
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return self

    def _tallies(self, X: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        """By output: the classes, and each query's share of the votes for each."""
        indices, weights = self._votes(X)
        flat = None if weights is None else weights.reshape(-1)
        totals = indices.shape[1] if weights is None else weights.sum(axis=1, keepdims=True)
        tallies = []
        for classes, labels in zip(
            self.classes_ if self.outputs_2d_ else [self.classes_], self._labels, strict=True
        ):
            size = len(indices) * len(classes)
            cells = labels[indices] + np.arange(0, size, len(classes))[:, None]
            votes = np.bincount(cells.reshape(-1), flat, size).reshape(len(indices), -1)
            tallies.append((classes, votes / totals))
        return tallies

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; with several outputs, a list of such arrays."""
        shares = [shares for _, shares in self._tallies(X)]
        return shares if self.outputs_2d_ else shares[0]

    def predict(self, X: Any) -> np.ndarray:
        """The class with most votes. With `X=None`, each row is judged by the others."""
        winners = [classes.take(shares.argmax(axis=1)) for classes, shares in self._tallies(X)]
        return np.column_stack(winners) if self.outputs_2d_ else winners[0]


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """Predict the mean target of the nearest training rows.

    Parameters
    ----------
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a row by the inverse distance. A callable maps distances to weights.
    ...
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Copy and index the rows of `X`. `y` may have a column for each of several outputs."""
        self._fit_rows(X)
        self._y = check_target(self, y, self.n_samples_fit_, multioutput=True).astype(
            np.float64
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean. With `X=None`, each row is judged by the others."""
        indices, weights = self._votes(X)
        if weights is None:
            return self._y[indices].sum(axis=1) / indices.shape[1]
        weights = weights / weights.sum(axis=1, keepdims=True)
        return np.einsum("qk,qk...->q...", weights, self._y[indices])
