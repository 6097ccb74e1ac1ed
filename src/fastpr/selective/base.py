"""What a fitted selective machine holds, and how it predicts."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from fastpr._engine.memory import written_zeros
from fastpr._engine.runtime import thread_count
from fastpr._estimator import Estimator
from fastpr._pairs import class_scores, pair_coefficients, set_support, winners
from fastpr.selective.kernel_sets import TERMS, read_input
from fastpr.selective.problem import Problem, Solution
from fastpr.selective.table import Table

SHARED_PARAMETERS = """
    normalize : bool, default=True
        Whether each kernel is centred and scaled to unit variance in its feature space, on
        the training rows, so that units do not decide the selection.
    tol : float, default=1e-4
        For the SKM, the relative duality gap over all kernels and rows. For the RKM, the
        relative change of the weights.
    class_weight : dict or "balanced", optional
        Multiplies `C` for each class.
    cache_size : float, default=200
        Megabytes for each of two stores: distances or kernel values, and the kernels' products
        with the dual coefficients. What does not fit is computed when it is needed. An RKM
        path or search holds the products twice.
    max_iter : int, default=1000
        The most steps of the outer loop.
    n_jobs : int, optional
        The number of threads; by default every available core.
    verbose : bool, default=False
        Whether a long fit shows a progress bar.

    Attributes
    ----------
    kernel_names_ : list
    kernel_weights_ : ndarray of shape (n_kernels,)
        Each kernel's weight r. A constant kernel has none.
    kernel_norms_ : ndarray of shape (n_kernels,)
        The size t of each kernel's part in the decision function.
    modality_importances_ : dict
        Each modality's share of the summed `kernel_norms_`.
    objective_ : float
    duality_gap_ : float
        Relative. For the RKM it is that of the last SVM.
    n_iter_ : int
    classes_, support_, n_support_, dual_coef_, intercept_ : ndarray
        Laid out as in `SVC`.
    coef_ : ndarray of shape (n_pairs, n_features)
        Only with ``modalities=None``; in the units of `X`.
    feature_importances_ : ndarray of shape (n_features,)
        Only with ``modalities=None``; free of units.
    """
MODALITIES_DOC = """
    modalities : dict, None or "precomputed", default=None
        A dict maps names to `Modality` objects, or to bare columns for the default RBF
        kernel. With None, every column is a modality with a linear kernel. With
        "precomputed", `X` has the shape (n_rows, n_training_rows, n_kernels)."""


class SelectiveMachine(ClassifierMixin, Estimator):
    _drops_kernels: ClassVar[bool]
    _parameter_constraints: ClassVar[dict] = {
        "modalities": [Mapping, StrOptions({"precomputed"}), None],
        "normalize": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _derived = ("_predictor",)
    modalities: Any
    tol: float
    max_iter: int
    n_jobs: int | None
    support_: np.ndarray
    intercept_: np.ndarray

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._fill_doc("modalities", MODALITIES_DOC)
        cls._fill_doc("...", SHARED_PARAMETERS)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        stacked = isinstance(self.modalities, str)
        tags.input_tags.pairwise = tags.input_tags.three_d_array = stacked
        tags.input_tags.sparse = tags.input_tags.two_d_array = not stacked
        return tags

    def _adopt(self, problem: Problem, solution: Solution) -> None:
        """Set the fitted attributes."""
        kernels, (_, _, duals, selection) = problem.kernels, solution
        self.classes_ = problem.targets.classes
        set_support(self, duals, problem.labels, selection.intercepts)
        terms = []
        if selection.weights.any():
            sign = -1.0 if len(self.classes_) == 2 else 1.0
            terms, shifts = kernels.terms(selection.weights, self.support_, duals, sign)
            self.intercept_ = self.intercept_ + shifts
        kinds = {kind: name for name, kind in TERMS.items()}
        self._terms = [(kinds[type(term)], vars(term)) for term in terms]
        self.support_ = kernels.rows[self.support_].astype(np.int32)

        order = slice(None) if kernels.order is None else kernels.order
        self.kernel_weights_ = selection.weights[order]
        self.kernel_norms_ = selection.lengths[order]
        self._kernel_names, self._modality_names = kernels.kernel_names, kernels.modality_names
        self._owners = kernels.owners
        self.objective_, self.duality_gap_ = selection.objective, selection.gap
        self.n_iter_ = max(1, selection.n_iter)
        self._warm("_predictor")

    def _warn_if_short(self, solution: Solution) -> None:
        shortfall = solution.selection.shortfall
        if not shortfall <= self.tol:
            cause = "Rounding errors prevent more; scale the kernels, lower C or raise tol."
            if solution.selection.n_iter == self.max_iter:
                cause = f"It stopped at max_iter={self.max_iter}."
            warnings.warn(
                f"At mu={solution.mu:.4g} and C={solution.C:.4g} the solver reached "
                f"{shortfall:.2g}, short of tol={self.tol:g}. {cause}",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _warn_if_empty(self, problem: Problem, solution: Solution) -> None:
        if not solution.selection.weights.any():
            cure = f"Lower mu (now {solution.mu:.4g}) or raise C."
            if getattr(self, "max_modalities", None):
                cure = (
                    "More modalities than max_modalities enter at once, as they can with "
                    'unequal classes. Raise it, or set class_weight="balanced".'
                )
            if not problem.kernels.family.sizes.any():
                cure = "Every kernel is constant on the training rows."
            message = f"No kernel was kept, so the model predicts the largest class. {cure}"
            warnings.warn(message, UserWarning, stacklevel=3)

    def _by_modality(self, values: np.ndarray) -> np.ndarray:
        return values if self._owners is None else np.bincount(self._owners, values)

    def _names_at(self, positions: Any) -> list:
        names = self._modality_names
        return positions.tolist() if names is None else [names[i] for i in positions]

    def _importances(self) -> np.ndarray:
        check_is_fitted(self, "kernel_norms_")
        return self._by_modality(self.kernel_norms_) / (self.kernel_norms_.sum() or 1)

    @property
    def kernel_names_(self) -> list:
        check_is_fitted(self, "kernel_norms_")
        return list(self._kernel_names or range(len(self.kernel_norms_)))

    @cached_property
    def modality_importances_(self) -> dict:
        shares = self._importances()
        return dict(zip(self._names_at(np.arange(len(shares))), shares.tolist(), strict=True))

    def _require_columns(self, name: str) -> None:
        if self.modalities is not None:
            raise AttributeError(f"{name} is only available with modalities=None.")

    @property
    def feature_importances_(self) -> np.ndarray:
        self._require_columns("feature_importances_")
        return self._importances()

    @property
    def coef_(self) -> np.ndarray:
        self._require_columns("coef_")
        check_is_fitted(self, "kernel_norms_")
        coef = np.zeros((len(self.intercept_), self.n_features_in_))
        for _, term in self._terms:
            coef[:, term["columns"]] = term["coef"]
        return coef

    @cached_property
    def _predictor(self) -> tuple[list, Any]:
        check_is_fitted(self, "kernel_norms_")
        terms = [TERMS[kind](**fields) for kind, fields in self._terms]
        return terms, pair_coefficients(self.dual_coef_, self.n_support_)

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute decision values. Dropped modalities are not read.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for the second. Otherwise each class's votes, plus
            less than a third for its summed margins.
        """
        (terms, coef), n_threads = self._predictor, thread_count(self.n_jobs)
        data = read_input(self, X, reset=False)
        inputs = [term.read(data) for term in terms]

        def decide(rows: slice) -> np.ndarray:
            out = written_zeros((rows.stop - rows.start, len(self.intercept_)))
            for term, values in zip(terms, inputs, strict=True):
                term.add(out, values, rows, coef, n_threads)
            return out

        return class_scores(
            self, decide, data.n_rows if isinstance(data, Table) else data.shape[0], "ovr"
        )

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest decision value."""
        scores = self.decision_function(X)
        return winners(self.classes_, scores)


class DropsKernels(SelectiveMachine):
    _drops_kernels = True

    @property
    def selected_modalities_(self) -> list:
        check_is_fitted(self, "kernel_weights_")
        return self._names_at(self._by_modality(self.kernel_weights_).nonzero()[0])

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Which columns were kept, as a mask or as indices. Needs ``modalities=None``."""
        self._require_columns("get_support")
        check_is_fitted(self, "kernel_weights_")
        return self.kernel_weights_.nonzero()[0] if indices else self.kernel_weights_ > 0
