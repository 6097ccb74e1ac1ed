"""The Support and Relevance Kernel Machines."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval

from fastpr._progress import progress
from fastpr.selective.base import DropsKernels, SelectiveMachine
from fastpr.selective.problem import Problem, Solution


class _Machine(SelectiveMachine):
    _parameter_constraints: ClassVar[dict] = {
        **SelectiveMachine._parameter_constraints,
        "mu": [Interval(Real, 0, 1e100, closed="both")],
        "C": [Interval(Real, 0, 1e100, closed="right")],
    }

    def __init__(
        self,
        modalities: Any = None,
        *,
        mu: float = 1.0,
        C: float = 1.0,
        normalize: bool = True,
        tol: float = 1e-4,
        class_weight: dict | str | None = None,
        cache_size: float = 200,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.modalities = modalities
        self.mu = mu
        self.C = C
        self.normalize = normalize
        self.tol = tol
        self.class_weight = class_weight
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of n counts as n copies of the row, and 0 as its absence.

        Returns
        -------
        self
        """
        self._begin_fit()
        problem = Problem(self, X, y, sample_weight)
        solution = self._solve(problem)
        self._adopt(problem, solution)
        self.mu_ = solution.mu
        self._warn_if_short(solution)
        self._warn_if_empty(problem, solution)
        return self

    def _solve(self, problem: Problem) -> Solution:
        with progress(type(self).__name__, self.verbose) as report:
            return problem.solve(float(self.mu), float(self.C), report=report)


class SupportKernelMachine(DropsKernels, _Machine):
    """A multiple-kernel SVM that drops kernels: their weights are exactly zero.

    The criterion is convex, and the fit stops on its duality gap. `selected_modalities_`
    lists what was kept, and `mu_` is the selectivity that was used.

    Parameters
    ----------
    modalities
    mu : float, default=1.0
        The selectivity. At 0 this is an SVM on the sum of the kernels; more drops more.
    C : float, default=1.0
        The cost of a unit of hinge loss.
    max_modalities : int, optional
        In place of `mu`: search for a model that keeps as many modalities as it can, up to
        this number.
    ...
    """

    _parameter_constraints: ClassVar[dict] = {
        **_Machine._parameter_constraints,
        "max_modalities": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        modalities: Any = None,
        *,
        mu: float = 1.0,
        C: float = 1.0,
        normalize: bool = True,
        max_modalities: int | None = None,
        tol: float = 1e-4,
        class_weight: dict | str | None = None,
        cache_size: float = 200,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        super().__init__(
            modalities,
            mu=mu,
            C=C,
            normalize=normalize,
            tol=tol,
            class_weight=class_weight,
            cache_size=cache_size,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.max_modalities = max_modalities

    def _solve(self, problem: Problem) -> Solution:
        if self.max_modalities is None:
            return super()._solve(problem)
        return problem.solve_within(self.max_modalities, float(self.C))


class RelevanceKernelMachine(_Machine):
    """A multiple-kernel SVM that ranks kernels: their weights shrink, but never to zero.

    The criterion is not convex. The answer is the fixed point that alternating an SVM with
    the weight update reaches from equal weights.

    Parameters
    ----------
    modalities
    mu : float, default=1.0
        The selectivity. At 0 this is an SVM on the sum of the kernels. The penalty grows
        with it, so let `C` grow too.
    C : float, default=1.0
        The cost of a unit of hinge loss.
    ...
    """

    _drops_kernels = False
