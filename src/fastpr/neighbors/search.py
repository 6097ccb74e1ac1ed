"""Estimators that report neighbours."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils._param_validation import Interval, StrOptions

from fastpr._engine.groups import spans_of
from fastpr._engine.runtime import thread_count
from fastpr.neighbors.base import Neighbors


class NearestNeighbors(Neighbors):
    """Exact search for the nearest rows, or for those within a radius.

    Parameters
    ----------
    radius : float, default=1.0
    ...
    """

    _parameter_constraints: ClassVar[dict] = {
        **Neighbors._parameter_constraints,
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
        spans = spans_of(offsets)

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


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Neighbors):
    """Turn rows into a sparse graph of their nearest training rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        With "distance" there is one more neighbour, since a training row finds itself.
    ...
    """

    _parameter_constraints: ClassVar[dict] = {
        **Neighbors._parameter_constraints,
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
