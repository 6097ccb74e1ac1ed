"""A training set with its kernels, which can be solved for any `mu` and `C`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.runtime import thread_count
from fastpr._solver.duals import Duals, pair_duals
from fastpr._solver.rkm import RelevancePath
from fastpr._solver.skm import SupportPath, empty_model
from fastpr._solver.weighted import Selection, WeightedSvm, fit_plain
from fastpr._validation import check_targets
from fastpr.selective.kernel_sets import kernel_set, read_input
from fastpr.selective.table import Table

SEARCH_STEP = 2.0  # by which mu falls while looking for a model that keeps enough
SEARCH_FITS = 60
RETURN_SHARES = 0.98 ** np.arange(1, 16)  # of the mu at which too many are first kept


class Solution(NamedTuple):
    mu: float
    C: float
    duals: Duals
    selection: Selection


class Problem:
    """Reads `X` for the estimator, which thereby records its width and column names."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any):
        self.estimator, self.n_threads = estimator, thread_count(estimator.n_jobs)
        data = read_input(estimator, X, reset=True)
        n_rows = data.n_rows if isinstance(data, Table) else data.shape[0]
        self.targets = check_targets(
            estimator, y, n_rows, sample_weight, estimator.class_weight
        )
        self.kernels = kernel_set(estimator, data, self.targets, self.n_threads)
        self.labels = self.targets.labels[self.kernels.rows]
        self._costs = self.targets.row_weights[self.kernels.rows]
        self._paths: dict[float, Any] = {}  # at most one, by its C

    def _duals(self, C: float) -> Duals:
        return pair_duals(self.labels, C * self._costs, len(self.targets.classes))

    def solve(
        self,
        mu: float,
        C: float,
        warm: bool = False,
        report: Callable[[float], None] | None = None,
    ) -> Solution:
        """`warm` shares work between successive calls with one `C`."""
        model, family = self.estimator, self.kernels.family
        if warm and mu > 0 and C in self._paths:
            svm = self._paths[C].svm
        else:
            self._paths.clear()
            svm = WeightedSvm(
                self._duals(C), self.labels, self.kernels.spare_bytes, self.n_threads
            )
        if mu == 0 and family.sizes.any():
            selection = fit_plain(family, svm, model.tol)
        elif model._drops_kernels or not family.sizes.any():
            if not self._paths:
                self._paths[C] = SupportPath(family, svm, model.tol, model.max_iter)
            selection = self._paths[C].solve(mu, report)
        else:
            path = self._paths.get(C) or RelevancePath(family, svm, model.tol, model.max_iter)
            self._paths = {C: path} if warm else {}
            selection = path.solve(mu, report, last=not warm)
        duals = replace(svm.duals, alpha=svm.duals.alpha / selection.shrinkage)
        return Solution(mu, C, duals, selection)

    def by_modality(self, values: np.ndarray) -> np.ndarray:
        """Sums of one value for each of the solver's kernels."""
        if self.kernels.owners is None:
            return values
        return np.bincount(self.kernels.owners, values[self.kernels.order])

    def n_kept(self, solution: Solution) -> int:
        return int(np.count_nonzero(self.by_modality(solution.selection.weights)))

    @cached_property
    def emptying_mu(self) -> float:
        """About the least mu at which the SKM keeps nothing when C is 1. It grows as C does."""
        duals = self._duals(1.0)
        duals.alpha[:] = empty_model(duals)[0]
        mu = float(np.sqrt(max(self.kernels.family.norms(duals).max(), 0)))
        if np.all(np.abs(duals.alpha) == duals.upper - duals.lower) or mu == 0:
            return mu or 1.0
        # With unbalanced classes that is only an upper bound.
        lowest, step = mu * 1e-6, SEARCH_STEP
        while step > 1.1 and mu > lowest:
            if self.n_kept(self.solve(mu / step, 1.0)):
                step = np.sqrt(step)
            else:
                mu /= step
        return mu

    def solve_within(self, limit: int, C: float) -> Solution:
        """The SKM that keeps as many modalities as can be found, up to `limit`."""
        if np.count_nonzero(self.by_modality(self.kernels.family.sizes)) <= limit:
            return self.solve(0.0, C)
        low, high = 0.0, C * self.emptying_mu
        best = last = self.solve(high, C)
        for _ in range(SEARCH_FITS):
            if self.n_kept(best) == limit or high < low * (1 + 1e-4):
                break
            last = self.solve(np.sqrt(low * high) if low else high / SEARCH_STEP, C, warm=True)
            if self.n_kept(last) > limit:
                low = last.mu
            else:
                high = last.mu
                best = last if self.n_kept(last) >= self.n_kept(best) else best
        # The count is not monotone: after it has jumped past the limit, it may come back.
        for mu in low * RETURN_SHARES if low else ():
            if self.n_kept(best) == limit or self.n_kept(last) > 2 * limit + 2:
                break
            last = self.solve(float(mu), C, warm=True)
            best = last if self.n_kept(best) < self.n_kept(last) <= limit else best
        return best
