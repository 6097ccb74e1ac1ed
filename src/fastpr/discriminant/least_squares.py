"""Linear and generalised linear discriminants, trained by least squares."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from fastpr._engine.affine import linear_job, linear_scores, linear_winners
from fastpr._engine.replay import Job
from fastpr._engine.rows import Matrix, as_matrix
from fastpr._engine.runtime import thread_count
from fastpr._estimator import Estimator
from fastpr._pairs import classes_at, scores_from, winners
from fastpr._solver import regression
from fastpr._validation import check_chunk, check_targets, input_matrix


class LeastSquaresClassifier(ClassifierMixin, Estimator):
    """Fit each class's indicator by least squares, and predict the largest.

    The coefficients are those of the pseudo-inverse: where several fit equally well, the
    ones of least norm.

    Parameters
    ----------
    basis : callable or transformer, optional
        Maps `X` to the design matrix, as `PolynomialFeatures` or `SplineTransformer` do.
    alpha : float, default=0.0
        The weight of the squared norm of the coefficients, as in `RidgeClassifier`.
    fit_intercept : bool, default=True
        The intercept is no part of the norm.
    n_jobs : int, optional
        The number of fastpr's threads. The matrix products run on BLAS's own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_basis_functions)
        With two classes there is one row: the second class's less the first's.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    basis_ : callable, fitted transformer or None
    """

    _parameter_constraints: ClassVar[dict] = {
        "basis": [callable, HasMethods(["fit", "transform"]), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "n_jobs": [Integral, None],
    }
    _private_state = ("_all_classes", "_summary")
    _summary: dict[str, Any]
    coef_: np.ndarray

    def __init__(
        self,
        basis: Any = None,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        *,
        n_jobs: int | None = None,
    ):
        self.basis = basis
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _design(self, X: Any, first: bool, y: Any = None, sample_weight: Any = None) -> Matrix:
        if first:
            self.basis_ = self.basis
        if self.basis_ is None:
            return input_matrix(self, X, reset=first)
        if not hasattr(self.basis_, "transform"):
            rows = input_matrix(self, X, reset=first)
            return as_matrix(self.basis_(rows.astype(np.float64)), "The result of basis")
        validate_data(self, X, reset=first, skip_check_array=True)
        if getattr(X, "dtype", None) is not None and X.dtype.kind in "biuf":
            X = X.astype(np.float64, copy=False)
        if first:
            weighted = sample_weight is not None and has_fit_parameter(
                self.basis, "sample_weight"
            )
            extra = {"sample_weight": sample_weight} if weighted else {}
            self.basis_ = clone(self.basis).fit(X, y, **extra)
        return as_matrix(self.basis_.transform(X), "The result of basis")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of n counts as n copies of the row."""
        self._begin_fit()
        design = self._design(X, True, y, sample_weight)
        classes, labels, weights, _ = check_targets(self, y, design.shape[0], sample_weight)
        return self._add(design, classes, labels, weights)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a chunk of rows; the result is that of `fit` on all chunks so far.

        The first call needs all the `classes`, and fits `basis` if that is a transformer.
        """
        first = not hasattr(self, "_summary")
        if first:
            self._begin_fit()
        design = self._design(X, first, y, sample_weight)
        return self._add(design, *check_chunk(self, y, design.shape[0], sample_weight, classes))

    def _add(
        self, design: Matrix, classes: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> Self:
        earlier = regression.restore(self._summary) if hasattr(self, "_summary") else None
        if earlier is not None:
            self._check_width(design)
        chunk = regression.Sample(design, labels, weights, len(classes), self.fit_intercept)
        n_threads = thread_count(self.n_jobs)
        summary = regression.summarise(earlier, chunk, n_threads)
        coef, intercept = summary.solve(float(self.alpha), n_threads)
        if len(classes) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        self._summary, self.classes_ = vars(summary), classes
        self._all_classes = classes
        self.coef_, self.intercept_ = np.ascontiguousarray(coef), intercept
        return self

    def _check_width(self, design: Matrix) -> None:
        if design.shape[1] != self.coef_.shape[1]:
            raise ValueError(
                f"basis gave {design.shape[1]} columns, but {self.coef_.shape[1]} before."
            )

    def _arguments(self, X: Any) -> tuple:
        design = self._design(X, False)
        self._check_width(design)
        return design, self.coef_, self.intercept_, thread_count(self.n_jobs)

    def _row_job(self, _dtype: np.dtype) -> Job | None:
        if self.basis_ is not None:
            return None
        return linear_job(self.coef_, self.intercept_, self.n_features_in_)

    def _row_scores(self, X: Any) -> np.ndarray | None:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        return self._one_row(X, self._row_job)

    def decision_function(self, X: Any) -> np.ndarray:
        """The fitted indicators; with two classes, the second's less the first's."""
        if (scores := self._row_scores(X)) is not None:
            return scores_from(scores, len(self.classes_), "ovo")
        return linear_scores(*self._arguments(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest discriminant function."""
        if (scores := self._row_scores(X)) is not None:
            return winners(self.classes_, scores)
        return classes_at(self.classes_, linear_winners(*self._arguments(X)))
