"""Selective machines that choose `mu` and `C` by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from joblib.parallel import get_active_backend
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.parallel import Parallel, delayed

from fastpr._progress import progress
from fastpr._validation import check_target, check_weights
from fastpr.selective.base import DropsKernels, SelectiveMachine
from fastpr.selective.machines import RelevanceKernelMachine, SupportKernelMachine
from fastpr.selective.path import automatic_mus, grid_values, walk
from fastpr.selective.problem import Problem

THREADED_VALUES = 2e7  # in all kernels together
CV_PARAMETERS = """
    mus : int or array-like, default=12
        The values of `mu`, or a count for an automatic grid that includes 0.
    Cs : int or array-like, default=3
        The values of `C`, or a count for an automatic grid. For the RKM that grid is
        multiplied by ``1 + mu``, since its penalty grows so.
    cv : int, splitter or iterable, default=5
        As in `GridSearchCV`.
    scoring : str or callable, optional
        As in `GridSearchCV`; by default accuracy. It must take `sample_weight` if `fit` gets
        one.
    one_se : bool, default=False
        Whether to take the most selective model within one standard error of the best.
    ...
    mu_, C_ : float
        The choice, with which the model is fitted to all rows.
    best_index_ : int
    best_score_ : float
    cv_results_ : dict of arrays
        For each candidate: "param_mu", "param_C", "split0_test_score" and so on,
        "mean_test_score", "std_test_score", "rank_test_score", "mean_n_selected", and
        "series", which numbers the grid's runs along `mu`.
    selection_frequency_ : dict
        The share of folds that kept each modality, at `mu_` and `C_`. The RKM counts a
        modality as kept if its importance is at least the average.
    """


class _Search(NamedTuple):
    """What all folds share. As a tuple it travels with each task, which can thus be rerun
    if a cluster loses a worker; an array would be stored on the workers instead.
    """

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    mus: np.ndarray
    Cs: np.ndarray
    scorer: Any
    ended: list  # gets an entry when the caller stops waiting, as on Ctrl-C

    def stop_if_ended(self, _done: float) -> None:
        if self.ended:
            raise InterruptedError


def _splits(cv: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, groups: Any) -> list:
    """Rows with no weight are absent, so they shape no folds but those that the user gives."""
    splitter = check_cv(cv, y, classifier=True)
    if weights is None:
        return list(splitter.split(X, y, groups))
    if cv is None or isinstance(cv, Integral):
        rows = weights.nonzero()[0]
        return [(rows[train], rows[test]) for train, test in splitter.split(rows, y[rows])]
    splits = list(splitter.split(X, y, groups))
    if not all(weights[test].any() for _, test in splits):
        raise ValueError("A test fold of cv has only rows whose sample_weight is 0.")
    return splits


def _fit_fold(machine: Any, search: _Search, split: tuple) -> tuple[np.ndarray, list, list]:
    """By candidate: the score, and the modalities kept. Also a fit that fell short, if any."""
    (X, y, weights, mus, Cs, scorer, _), (train, test) = search, split
    X_test, y_test = _safe_split(machine, X, y, test, train)
    extra = {} if weights is None else {"sample_weight": weights[test]}
    own_weights = None if weights is None else weights[train]
    X_train, y_train = _safe_split(machine, X, y, train)
    try:
        problem = Problem(machine, X_train, y_train, own_weights)
    except ValueError as error:  # all rows together have passed the same checks
        raise ValueError(f"In a training fold of the cross-validation: {error}") from error
    scores, short = np.empty(len(mus)), []
    kept: list = [None] * len(mus)
    for position, model, solution in walk(problem, mus, Cs, search.stop_if_ended):
        search.stop_if_ended(1)
        if scorer is None:
            hits = model.predict(X_test) == y_test
            scores[position] = np.average(hits, weights=extra.get("sample_weight"))
        else:
            scores[position] = scorer(model, X_test, y_test, **extra)
        if model._drops_kernels:
            kept[position] = model._by_modality(model.kernel_weights_).nonzero()[0]
        else:
            shares = model._importances()
            kept[position] = np.flatnonzero(shares >= shares.mean())
        if not solution.selection.shortfall <= machine.tol:
            short = [solution]
    return scores, kept, short


class _MachineCV(SelectiveMachine):
    _machine: ClassVar[type]
    _C_range: ClassVar[tuple[float, float]]
    _parameter_constraints: ClassVar[dict] = {
        **SelectiveMachine._parameter_constraints,
        "mus": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "one_se": ["boolean"],
    }

    def __init_subclass__(cls, **options: Any) -> None:
        cls._fill_doc("...", CV_PARAMETERS)
        super().__init_subclass__(**options)

    def __init__(
        self,
        modalities: Any = None,
        *,
        mus: Any = 12,
        Cs: Any = 3,
        cv: Any = 5,
        scoring: Any = None,
        one_se: bool = False,
        normalize: bool = True,
        tol: float = 1e-4,
        class_weight: dict | str | None = None,
        cache_size: float = 200,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.modalities = modalities
        self.mus = mus
        self.Cs = Cs
        self.cv = cv
        self.scoring = scoring
        self.one_se = one_se
        self.normalize = normalize
        self.tol = tol
        self.class_weight = class_weight
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search the grid, and fit the choice to all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Used both in fitting and in scoring. If `cv` is a count, the folds are made of the
            rows whose weight is not 0.
        groups : array-like of shape (n_samples,), optional
            For a splitter that needs them.

        Returns
        -------
        self
        """
        self._begin_fit()
        problem = Problem(self, X, y, sample_weight)
        mus, Cs, series = self._grid(problem)
        X, y = indexable(X, check_target(self, y, len(problem.targets.labels)))
        weights = None if sample_weight is None else check_weights(sample_weight, len(y))
        splits = _splits(self.cv, X, y, weights, groups)
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        search = _Search(X, y, weights, mus, Cs, scorer, [])
        scores, kept, short = zip(*self._run_folds(search, splits, problem), strict=True)
        best = self._choose(np.array(scores), kept, mus, Cs, series)

        solution = problem.solve(float(mus[best]), float(Cs[best]))
        self._adopt(problem, solution)
        self.mu_, self.C_ = solution.mu, solution.C
        counts = np.bincount(
            np.concatenate([fold[best] for fold in kept]), minlength=len(self._importances())
        )
        names = self._names_at(np.arange(len(counts)))
        self.selection_frequency_ = dict(
            zip(names, (counts / len(splits)).tolist(), strict=True)
        )
        for fit in [solution, *next(filter(None, short), [])]:
            self._warn_if_short(fit)
        self._warn_if_empty(problem, solution)
        return self

    def _run_folds(self, search: _Search, splits: list, problem: Problem) -> list:
        shared = {name: getattr(self, name) for name in SelectiveMachine._parameter_constraints}
        # Small folds spend their time in Python, where threads would only take turns.
        large = len(search.y) ** 2 * len(problem.kernels.family.sizes) > THREADED_VALUES
        backend, n_jobs = get_active_backend(prefer="threads")
        machines = [self._machine(**shared) for _ in splits]
        if getattr(backend, "uses_threads", False):
            n_jobs = min(problem.n_threads, len(splits)) if large else 1
            for number, machine in enumerate(machines):
                # The pool's helpers get only the cores that the folds of this round leave.
                n_running = min(n_jobs, len(splits) - number // n_jobs * n_jobs)
                machine.n_jobs = problem.n_threads - n_running + 1
        tasks = (
            delayed(_fit_fold)(machine, search, tuple(split))
            for machine, split in zip(machines, splits, strict=True)
        )
        folds = []
        try:
            with progress(type(self).__name__, self.verbose) as report:
                for fold in Parallel(n_jobs or -1, prefer="threads", return_as="generator")(
                    tasks
                ):
                    folds.append(fold)
                    if report:
                        report(len(folds) / len(splits))
        finally:
            search.ended.append(True)
        return folds

    def _grid(self, problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each candidate's mu and C, and the number of its run along mu."""
        given_mus, given_Cs = grid_values(self.mus, "mus"), grid_values(self.Cs, "Cs")
        bases = given_Cs
        if bases is None:
            bases = np.geomspace(*self._C_range, self.Cs) if self.Cs > 1 else np.ones(1)
        mus = np.array(
            [
                automatic_mus(problem, self.mus, C) if given_mus is None else np.sort(given_mus)
                for C in bases
            ]
        )
        Cs = bases[:, None] * (1 + mus * (given_Cs is None and not self._drops_kernels))
        return mus.reshape(-1), Cs.reshape(-1), np.arange(len(mus)).repeat(mus.shape[1])

    def _choose(self, scores: np.ndarray, kept: Any, mus: Any, Cs: Any, series: Any) -> int:
        if not np.isfinite(scores).all():
            raise ValueError("The scorer gave NaN or infinity on some fold.")
        means = scores.mean(axis=0)
        n_selected = np.mean(
            [[len(modalities) for modalities in fold] for fold in kept], axis=0
        )
        self.cv_results_ = {
            "param_mu": mus,
            "param_C": Cs,
            "series": series,
            **{f"split{i}_test_score": row for i, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": rankdata(-means.round(12), "min"),
            "mean_n_selected": n_selected,
        }
        # Small folds tie often. The middle of a plateau is safer than its edge.
        runs = np.pad(means.reshape(series[-1] + 1, -1), [(0, 0), (1, 1)], "edge")
        around = (runs[:, :-2] + runs[:, 2:]).reshape(-1)
        best = np.lexsort((n_selected, -around.round(12), -means.round(12)))[0]
        if self.one_se:
            error = scores[:, best].std() / np.sqrt(max(len(scores) - 1, 1))
            close = np.flatnonzero(means >= means[best] - error - 1e-12)
            best = close[np.lexsort((-mus[close], -means[close], n_selected[close]))[0]]
        self.best_index_, self.best_score_ = int(best), float(means[best])
        return self.best_index_


class SupportKernelMachineCV(DropsKernels, _MachineCV):
    """A `SupportKernelMachine` whose `mu` and `C` are chosen by cross-validation.

    `selected_modalities_` lists what the chosen model keeps.

    Parameters
    ----------
    modalities
    ...
    """

    _machine, _C_range = SupportKernelMachine, (0.1, 10)


class RelevanceKernelMachineCV(_MachineCV):
    """A `RelevanceKernelMachine` whose `mu` and `C` are chosen by cross-validation.

    Parameters
    ----------
    modalities
    ...
    """

    _machine, _C_range, _drops_kernels = RelevanceKernelMachine, (0.3, 30), False
