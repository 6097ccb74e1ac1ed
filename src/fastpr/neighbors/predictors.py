"""Estimators that predict from neighbours."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
)
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastpr._validation import check_target, encode_labels
from fastpr.neighbors.base import Neighbors


class _Predictor(MultiOutputMixin, Neighbors):
    _parameter_constraints: ClassVar[dict] = {
        **Neighbors._parameter_constraints,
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
        if self._private_state[0] not in self.__dict__:  # the targets, which `fit` sets last
            check_is_fitted(self, self._private_state)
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

    _private_state = ("_labels",)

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

    def _tallies(self, X: Any) -> list[tuple[Any, np.ndarray]]:
        """By output: the classes, and each query's votes for each."""
        indices, weights = self._votes(X)
        if weights is not None:  # the sign makes the argmax that of the shares
            weights = (weights * np.sign(weights.sum(axis=1, keepdims=True))).ravel()
        tallies = []
        for output, labels in enumerate(self._labels):
            classes = self.classes_[output] if self.outputs_2d_ else self.classes_
            cells, size = labels.take(indices), len(indices) * len(classes)
            if len(indices) > 1:
                cells += np.arange(0, size, len(classes))[:, None]
            votes = np.bincount(cells.ravel(), weights, size)
            tallies.append((classes, votes.reshape(-1, len(classes))))
        return tallies

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; with several outputs, a list of such arrays."""
        shares = [votes / votes.sum(axis=1, keepdims=True) for _, votes in self._tallies(X)]
        return shares if self.outputs_2d_ else shares[0]

    def predict(self, X: Any) -> np.ndarray:
        """The class with most votes. With `X=None`, each row is judged by the others."""
        winners = [classes.take(votes.argmax(1)) for classes, votes in self._tallies(X)]
        return np.column_stack(winners) if self.outputs_2d_ else winners[0]


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """Predict the mean target of the nearest training rows.

    Parameters
    ----------
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a row by the inverse distance. A callable maps distances to weights.
    ...
    """

    _private_state = ("_y",)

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
            return np.add.reduce(self._y.take(indices, 0), 1) / indices.shape[1]
        weights = weights / weights.sum(axis=1, keepdims=True)
        return np.einsum("qk,qk...->q...", weights, self._y[indices])
