"""Template matching."""

from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastpr._engine.affine import linear_job, linear_scores, linear_winners
from fastpr._engine.metrics import find_metric
from fastpr._engine.replay import Job
from fastpr._engine.rows import FLOAT64, check_rows, converted, is_sparse, scale_columns
from fastpr._engine.runtime import thread_count
from fastpr._engine.statistics import Moments, class_medians, class_moments
from fastpr._estimator import Estimator
from fastpr._pairs import classes_at, scores_from, winners
from fastpr._validation import (
    check_chunk,
    check_input,
    check_target,
    check_targets,
    encode_labels,
    input_matrix,
)
from fastpr.distances import pairwise_distances

EUCLIDEAN = ("euclidean", "l2", "sqeuclidean")
MANHATTAN = ("manhattan", "l1", "cityblock")
FAR = 1e3  # times their own spread from the origin, templates are measured from their mean


class NearestCentroid(ClassifierMixin, Estimator):
    """Classify by the nearest template: each class's centroid, or the user's own.

    Parameters
    ----------
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`. For "manhattan" the centroid is the median, as
        in scikit-learn; otherwise it is the mean.
    shrink_threshold : float, optional
        Shrinks the centroids towards their mean, which removes weak columns.
    priors : {"uniform", "empirical"} or array-like, default="uniform"
        Unless they are equal, columns are divided by their spread within the classes, and
        the score is ``2 * log(prior) - distance**2``, as in scikit-learn.
    metric_params : dict, optional
    n_jobs : int, optional
        The number of threads; by default every available core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have positive weight.
    centroids_ : ndarray of shape (n_templates, n_features)
    class_prior_ : ndarray of shape (n_classes,)
    within_class_std_dev_ : ndarray of shape (n_features,)
    deviations_ : ndarray of shape (n_classes, n_features)
    coef_, intercept_ : ndarray
        Of the linear discriminants ``2 <x, m> - |m|^2``, if the metric is Euclidean and each
        class has one template m. With two classes there is one row, the difference. For
        templates far from the origin, a term that all classes share is left out.
    """

    _parameter_constraints: ClassVar[dict] = {
        "metric": [str, callable],
        "shrink_threshold": [Interval(Real, 0, None, closed="neither"), None],
        "priors": ["array-like", StrOptions({"uniform", "empirical"})],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }
    _private_state = ("_all_classes", "_moments", "_template_labels")
    _derived = ("_linear",)

    def __init__(
        self,
        metric: Any = "euclidean",
        *,
        shrink_threshold: float | None = None,
        priors: Any = "uniform",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ):
        self.metric = metric
        self.shrink_threshold = shrink_threshold
        self.priors = priors
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric in (*EUCLIDEAN, *MANHATTAN, "cosine")
        return tags

    def _begin_fit(self) -> None:
        super()._begin_fit()
        if self.metric in ("precomputed", "inner_product"):
            raise ValueError(f"The metric {self.metric!r} is only for finding neighbours.")
        find_metric(self.metric, self.metric_params or {})

    @classmethod
    def from_templates(cls, templates: Any, labels: Any, **params: Any) -> Self:
        """Make a fitted classifier from the user's own templates.

        Parameters
        ----------
        templates : array-like of shape (n_templates, n_features)
        labels : array-like of shape (n_templates,)
            A class may have several templates; the nearest counts.
        **params
            `metric`, `metric_params` and `n_jobs`.
        """
        model = cls(**params)
        model._begin_fit()
        if model.shrink_threshold is not None or not np.array_equal(model.priors, "uniform"):
            raise ValueError("shrink_threshold and priors need training data.")
        rows = check_input(model, templates, reset=True).matrix
        classes, positions = encode_labels(check_target(model, labels, rows.shape[0]))
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        order = positions.argsort(kind="stable")
        model.classes_, model.class_prior_ = classes, np.full(len(classes), 1 / len(classes))
        model.centroids_ = (rows.toarray() if is_sparse(rows) else rows)[order].astype(FLOAT64)
        model._template_labels = positions[order]
        return model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Compute the centroids. A weight of n counts as n copies of the row."""
        self._begin_fit()
        rows = input_matrix(self, X, reset=True)
        classes, labels, weights, _ = check_targets(self, y, rows.shape[0], sample_weight)
        moments, medians = self._measure(rows, labels, weights, len(classes)), None
        if self.metric in MANHATTAN:
            medians = class_medians(rows, labels, weights, len(classes))
        self._finish(classes, moments, medians)
        return self

    @available_if(lambda self: self.metric not in MANHATTAN)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a chunk of rows. The first call needs all the `classes`.

        It is not available for "manhattan", whose medians need all rows at once.
        """
        first = not hasattr(self, "_moments")
        if first:
            if hasattr(self, "centroids_"):
                raise ValueError("partial_fit cannot add to the user's own templates.")
            self._begin_fit()
        rows = input_matrix(self, X, reset=first)
        classes, labels, weights = check_chunk(self, y, rows.shape[0], sample_weight, classes)
        moments = self._measure(rows, labels, weights, len(classes))
        self._finish(
            classes, moments if first else Moments(*self._moments).merged(moments), None
        )
        return self

    def _measure(self, rows: Any, labels: Any, weights: Any, n_classes: int) -> Moments:
        moments = class_moments(rows, labels, weights, n_classes, thread_count(self.n_jobs))
        if not np.isfinite(moments.scatter).all():
            check_rows(rows)
            raise ValueError(
                "The variance of X overflows: it has large values and needs scaling."
            )
        return moments

    def _finish(self, classes: np.ndarray, moments: Moments, medians: Any) -> None:
        seen = moments.totals > 0
        priors = self._priors(moments.totals)[seen]
        totals, means, scatter = (moment[seen] for moment in moments)
        centroids = means if medians is None else medians
        scatter = scatter.sum(axis=0) + np.einsum("c,cj->j", totals, (centroids - means) ** 2)
        freedom = totals.sum() - len(totals)
        spread = np.sqrt(scatter / (freedom if freedom > 0 else totals.sum()))
        centre = moments.pooled().means[0]
        errors = np.outer(
            np.sqrt(np.maximum(1 / totals - 1 / totals.sum(), 0)), spread + np.median(spread)
        )
        deviations = np.divide(
            centroids - centre, errors, np.zeros(errors.shape), where=errors > 0
        )
        if self.shrink_threshold:
            deviations = np.sign(deviations) * np.maximum(
                np.abs(deviations) - self.shrink_threshold, 0
            )
            centroids = np.where(errors > 0, centre + errors * deviations, centroids)
        self._all_classes, self._moments = classes, tuple(moments)
        self.classes_, self.class_prior_ = classes[seen], priors / (priors.sum() or 1)
        self.centroids_, self.deviations_ = centroids, deviations
        self.within_class_std_dev_ = spread
        self._warm("_linear")

    def _priors(self, totals: np.ndarray) -> np.ndarray:
        if isinstance(self.priors, str):
            return totals if self.priors == "empirical" else np.ones(len(totals))
        priors = np.asarray(self.priors, FLOAT64)
        if priors.shape != totals.shape or not (
            priors.min() >= 0 and 0 < priors.sum() < np.inf
        ):
            raise ValueError(
                f"priors must be non-negative, one for each of the {len(totals)} classes."
            )
        return priors

    def _weighing(self) -> tuple[Any, Any]:
        """The columns' factors and the classes' bonuses, or Nones if the priors are equal."""
        if np.allclose(self.class_prior_, 1 / len(self.classes_)):
            return None, None
        spread = self.within_class_std_dev_
        return 1 / np.where(spread > 0, spread, 1), 2 * np.log(
            np.maximum(self.class_prior_, 1e-300)
        )

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray] | None:
        check_is_fitted(self, "centroids_")
        if self.metric not in EUCLIDEAN or len(self.centroids_) > len(self.classes_):
            return None
        factors, bonus = self._weighing()
        squares, bonus = (1.0, 0.0) if factors is None else (factors**2, bonus)
        origin = self.centroids_.mean(axis=0)
        two, spread = len(self.classes_) == 2, np.abs(self.centroids_ - origin).max()
        origin = origin * (two or np.abs(origin).max() > FAR * spread)
        moved = self.centroids_ - origin
        coef = 2 * moved * squares
        intercept = bonus - np.einsum("cj,cj->c", coef, moved / 2 + origin)
        if len(coef) == 1:  # partial_fit has seen one class so far
            return 0 * coef, -np.ones(1)
        return (
            (coef[1:] - coef[:1], intercept[1:] - intercept[:1]) if two else (coef, intercept)
        )

    def _linear_part(self, part: int) -> np.ndarray:
        if self._linear is None:
            raise AttributeError(
                "Linear discriminants need the Euclidean metric and one template a class."
            )
        return self._linear[part].copy()

    @property
    def coef_(self) -> np.ndarray:
        return self._linear_part(0)

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear_part(1)

    def _row_job(self, _dtype: np.dtype) -> Job | None:
        return linear_job(*self._linear, self.n_features_in_) if self._linear else None

    def decision_function(self, X: Any) -> np.ndarray:
        """The discriminant functions, whose argmax `predict` always is.

        They are linear where `coef_` exists, and otherwise the negated distances. With two
        classes there is one value, which is positive for the second.
        """
        if (scores := self._one_row(X, self._row_job)) is not None:
            return scores_from(scores, len(self.classes_), "ovo")
        linear, n_threads = self._linear, thread_count(self.n_jobs)
        rows = input_matrix(self, X, reset=False)
        if linear:
            return linear_scores(rows, *linear, n_threads)
        (factors, bonus), templates = self._weighing(), self.centroids_
        rows, params = converted(rows, FLOAT64, False), self.metric_params or {}
        if factors is not None:
            rows, templates = scale_columns(rows, factors), templates * factors
        scores = -pairwise_distances(rows, templates, self.metric, n_jobs=n_threads, **params)
        if factors is not None:
            scores = bonus - scores**2
        if len(templates) > len(self.classes_):
            firsts = self._template_labels.searchsorted(np.arange(len(self.classes_)))
            scores = np.maximum.reduceat(scores, firsts, axis=1)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of the nearest template; the first, on a tie."""
        if (scores := self._one_row(X, self._row_job)) is not None:
            return winners(self.classes_, scores)
        if not self._linear:
            return winners(self.classes_, self.decision_function(X))
        rows = input_matrix(self, X, reset=False)
        n_threads = thread_count(self.n_jobs)
        return classes_at(self.classes_, linear_winners(rows, *self._linear, n_threads))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([0 * scores, scores])[:, : len(self.classes_)]
        if self._linear and self._weighing()[0] is None and hasattr(self, "_moments"):
            scores /= np.mean(self.within_class_std_dev_**2) or 1
        return log_softmax(scores / 2 if self._linear else scores, axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores; if they are linear, the posterior of Gaussian classes."""
        return np.exp(self.predict_log_proba(X))
