"""The support vector classifier."""

import warnings
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _num_samples, check_is_fitted

from fastpr._engine.affine import linear_decisions, linear_job
from fastpr._engine.bank import named_kernel
from fastpr._engine.expansion import matrix_tiles
from fastpr._engine.memory import written_zeros
from fastpr._engine.opaque import call_pairwise
from fastpr._engine.replay import Job, summing_job
from fastpr._engine.rows import (
    FLOAT64,
    alike,
    fastest_layout,
    float_type,
    is_sparse,
    working_dtype,
)
from fastpr._engine.runtime import thread_count
from fastpr._engine.statistics import column_moments, scale_gamma
from fastpr._estimator import Estimator
from fastpr._pairs import (
    Decide,
    class_scores,
    pair_coefficients,
    scores_from,
    set_support,
    winners,
)
from fastpr._progress import progress
from fastpr._solver import single
from fastpr._solver.duals import pair_duals
from fastpr._validation import check_input, check_targets

MANY_VECTORS = 2000  # fewer cannot repay making dense queries sparse


class SVC(ClassifierMixin, Estimator):
    """C-support vector classification, one class against one.

    A replacement for `sklearn.svm.SVC`, with the same parameters, attributes and signs. For
    probabilities, wrap it in `CalibratedClassifierCV`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss. Infinity asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable
        A callable takes two collections of objects and returns their kernel matrix.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether to set aside, for a while, the rows that look settled.
    tol : float, default=1e-3
        The largest violation of optimality that may remain, as in LIBSVM. It is checked on
        all rows, and a fit that falls short of it warns.
    cache_size : float, default=200
        Megabytes for kernel rows. Kernels that are faster to compute than to fetch use none.
    class_weight : dict or "balanced", optional
        Multiplies `C` for each class.
    verbose : bool, default=False
        Whether a long fit shows a progress bar.
    max_iter : int, default=-1
        The most SMO steps for each pair of classes; -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=False
        Whether tied votes go to the highest decision value, not to the first class.
    random_state : ignored
        The fit is deterministic.
    n_jobs : int, optional
        The number of threads; by default every available core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have positive weight.
    class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        Rows of the training set, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Empty if the kernel is precomputed or callable.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
    intercept_ : ndarray of shape (n_pairs,)
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        Only for the linear kernel.
    objective_ : float
        ``|w|^2 / 2 + C * sum(hinge losses)``, averaged over the pairs of classes.
    duality_gap_ : float
        The objective is at most this share above its minimum.
    n_iter_ : ndarray of shape (n_pairs,)
        SMO steps.
    fit_status_ : int
        0 if `tol` was reached, else 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
    """

    _parameter_constraints: ClassVar[dict] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [
            StrOptions({"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"}),
            callable,
        ],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _derived = ("_pair_coef", "_vectors")
    dual_coef_: Any

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ):
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the Gram matrix. For a callable, any objects.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of n counts as n copies of the row, and 0 as its absence.

        Returns
        -------
        self
        """
        self._begin_fit()
        n_threads, cache_bytes = thread_count(self.n_jobs), self.cache_size * 2**20
        if not callable(self.kernel):
            checked = check_input(self, X, reset=True, sparse=self.kernel != "precomputed")
            X = checked.matrix
        n_rows = _num_samples(X)
        targets = check_targets(self, y, n_rows, sample_weight, self.class_weight)
        weights = targets.sample_weights

        kernel: single.TrainingKernel
        if callable(self.kernel):
            kernel = single.function_kernel(self.kernel, X, n_rows, cache_bytes, n_threads)
        elif self.kernel == "precomputed":
            kernel = single.precomputed_kernel(X, n_threads)
        elif self.kernel == "linear":
            kernel = single.linear_kernel(fastest_layout(X), weights, n_threads)
        else:
            checked = checked._replace(matrix=fastest_layout(X))
            self._gamma = self._choose_gamma(checked.matrix, weights)
            tile = named_kernel(self.kernel, self._gamma, self.coef0, self.degree)
            kernel = single.tiled_kernel(checked, tile, weights, n_threads)

        costs = single.finite_cost(self.C, kernel) * targets.row_weights
        duals = pair_duals(targets.labels, costs, len(targets.classes))
        with progress("SVC", self.verbose) as report:
            solution = single.solve(
                kernel,
                duals,
                self.tol,
                labels=targets.labels,
                cache_bytes=cache_bytes,
                max_steps=np.inf if self.max_iter == -1 else self.max_iter,
                shrinking=self.shrinking,
                report=report,
                hard_margin=np.inf == self.C,
            )

        self.classes_, self.class_weight_ = targets.classes, targets.class_weights
        self.shape_fit_ = getattr(X, "shape", (n_rows,))
        self.objective_, self.duality_gap_ = solution.objective, solution.gap
        self.n_iter_ = solution.steps.clip(max=2**31 - 1).astype(np.int32)
        self._float32 = solution.source.dtype != FLOAT64
        intercepts = solution.intercepts
        if self.kernel == "linear":
            coef, intercepts = single.linear_model(kernel, duals, intercepts, is_sparse(X))
            self._coef = -coef if len(self.classes_) == 2 else coef
        set_support(self, duals, targets.labels, intercepts)
        self._keep_support(X)
        self._warm("_pair_coef")
        if self.kernel != "linear":
            self._warm("_vectors")
        self._warn_if_short(solution.violation)
        return self

    def _choose_gamma(self, X: Any, weights: np.ndarray) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto":
            return 1 / X.shape[1]
        return scale_gamma(*column_moments(X, weights))

    def _keep_support(self, X: Any) -> None:
        self.support_vectors_ = np.empty((0, 0))
        if callable(self.kernel):
            self._support_objects = _safe_indexing(X, self.support_)
        elif self.kernel != "precomputed":
            self.support_vectors_ = X[self.support_]
            if is_sparse(X):
                self.support_vectors_ = csr_matrix(self.support_vectors_)
                self.dual_coef_ = csr_matrix(self.dual_coef_)

    @cached_property
    def _pair_coef(self) -> Any:
        return pair_coefficients(self.dual_coef_, self.n_support_)

    @cached_property
    def _vectors(self) -> Any:
        """The support vectors in their fastest layout, which the queries then follow."""
        vectors = self.support_vectors_
        settled = is_sparse(vectors) or len(vectors) < MANY_VECTORS
        return vectors if settled else fastest_layout(vectors)

    def _warn_if_short(self, violation: float) -> None:
        self.fit_status_ = int(violation >= self.tol)
        if self.fit_status_:
            cause = "Rounding errors prevent more; scale the columns, lower C or raise tol."
            if 0 <= self.max_iter <= self.n_iter_.max():
                cause = f"It terminated early (max_iter={self.max_iter})."
            warnings.warn(
                f"The solver reached {violation:.2g}, short of tol={self.tol:g}. {cause}",
                ConvergenceWarning,
                stacklevel=3,
            )

    @property
    def coef_(self) -> Any:
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if is_sparse(self._coef):
            return self._coef.copy()
        view = self._coef.view()
        view.flags.writeable = False
        return view

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute decision values.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, positive for the second. Otherwise see `decision_function_shape`.
        """
        return self._scores(X, self.decision_function_shape)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row of `X`, by the pairs' votes."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        scores = self._scores(X, "ovr" if self.break_ties else "votes")
        return winners(self.classes_, scores)

    def _scores(self, X: Any, kind: str) -> np.ndarray:
        if not hasattr(self, "support_"):
            check_is_fitted(self, "support_")
        if (decisions := self._one_row(X, self._row_job)) is not None:
            return scores_from(decisions, len(self.classes_), kind)
        return class_scores(self, *self._decider(X), kind)

    def _plan(self, queries: Any, dtype: np.dtype, out: np.ndarray, n_threads: int) -> Any:
        tile = named_kernel(self.kernel, self._gamma, self.coef0, self.degree)
        vectors = self._vectors if queries.shape[0] > 1 else self.support_vectors_
        source = matrix_tiles(*alike(vectors, queries, dtype), tile, n_threads)
        return source.plan_combinations(out, self._pair_coef)

    def _row_job(self, dtype: np.dtype) -> Job | None:
        if self.kernel == "linear":
            return linear_job(self._coef, self.intercept_, self.n_features_in_)
        if is_sparse(self.support_vectors_) or self.support_vectors_.size == 0:
            return None
        dtype = float_type(dtype) if self._float32 else FLOAT64
        row, sums = (
            np.zeros((1, self.n_features_in_), dtype),
            np.zeros((1, len(self.intercept_))),
        )
        return summing_job(row, sums, self._plan(row, dtype, sums, 1), self.intercept_)

    def _decider(self, X: Any) -> tuple[Decide, int]:
        n_threads, n_pairs = thread_count(self.n_jobs), len(self.intercept_)
        if not callable(self.kernel):
            checked = check_input(self, X, reset=False, sparse=self.kernel != "precomputed")
            X = checked.matrix

        def decide(rows: slice) -> np.ndarray:
            n_rows = rows.stop - rows.start
            if self.kernel == "linear":
                return linear_decisions(X[rows], self._coef, n_threads)
            if len(self.support_) == 0:
                return np.zeros((n_rows, n_pairs))
            if self.kernel == "precomputed":
                return (X[rows, self.support_] @ self._pair_coef).reshape(n_rows, n_pairs)
            if callable(self.kernel):
                objects = _safe_indexing(X, np.arange(rows.start, rows.stop))
                values = call_pairwise(
                    self.kernel, objects, self._support_objects, "The kernel"
                )
                return (values @ self._pair_coef).reshape(n_rows, n_pairs)
            dtype = working_dtype(checked) if self._float32 else FLOAT64
            decisions = written_zeros((n_rows, n_pairs))
            self._plan(X if n_rows == X.shape[0] else X[rows], dtype, decisions, n_threads)()
            return decisions

        return decide, _num_samples(X) if callable(self.kernel) else X.shape[0]
