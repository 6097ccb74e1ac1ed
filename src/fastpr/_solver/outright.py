"""Solve one SVM dual by the interior-point method, which needs no good start."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpr._engine.rows import squared_norms, stored_values, transposed
from fastpr._solver.algebra import Cholesky, SumKeeping, Woodbury, dot, times
from fastpr._solver.duals import Duals
from fastpr._solver.interior import centre_with_sum, interior_path, restore_sum

MAX_ORDER = 3000  # of a matrix to factor; two such take 144 MB
TYPICAL_STEPS = 20
STEP_OVERHEAD = 8e6  # in multiply-adds, like every cost
JITTER = 1e-13  # relative to the diagonal; keeps singular kernels factorable


def uses_factor(source: Any, sizes: Any) -> Any:
    """Whether a problem is cheaper to solve through the linear kernel's columns."""
    if source.factor is None:
        return np.zeros_like(sizes, bool)
    return (source.factor.shape[1] < sizes / 2) & (source.factor.shape[1] <= MAX_ORDER)


def factoring_cost(order: Any) -> Any:
    return order**3 / 4 + 80 * order**2 + STEP_OVERHEAD


def outright_costs(source: Any, sizes: np.ndarray) -> np.ndarray:
    costs = factoring_cost(np.minimum(sizes, MAX_ORDER).astype(float))
    if source.factor is not None:
        n_rows, width = source.factor.shape
        per_row = 0.3 * width**2 + 30 * len(stored_values(source.factor)) / n_rows + 1500
        thin = sizes * per_row + width**3 / 4 + STEP_OVERHEAD
        costs = np.where(uses_factor(source, sizes), thin, costs)
    return TYPICAL_STEPS * costs


class Quadratic:
    """One problem as a model for the interior-point method."""

    def __init__(self, source: Any, problem: Duals):
        self.problem, self.columns, self.n_threads = problem, None, source.n_threads
        size = len(problem.rows)
        if uses_factor(source, size):
            rows = source.factor[problem.rows]
            self.columns, self.diagonal = transposed(rows), squared_norms(rows)
        else:
            values = source.blocks(problem.groups)[0][: size * size]
            self.matrix = values.reshape(size, size).astype(float, copy=False)
            self.diagonal = np.abs(self.matrix.diagonal())
        # Rounded to float32, a kernel is indefinite by far more than float64's rounding.
        jitter = max(JITTER, 8 * np.finfo(source.dtype).eps * np.sqrt(size)) * self.diagonal
        self.ridge = problem.ridge + jitter
        self.diagonal = np.maximum(self.diagonal, self.diagonal.mean()) + problem.ridge

    def ascent(self, x: np.ndarray) -> np.ndarray:
        change = x - self.problem.alpha
        if self.columns is None:
            image = times(self.matrix, change)
        else:
            image = times(self.columns, times(self.columns, change), True)
        return self.problem.gradient - image - self.problem.ridge * change

    def linearise(self, x: np.ndarray, damping: np.ndarray) -> Callable:
        system = SumKeeping(
            Cholesky(self.matrix.copy(), damping + self.ridge, self.n_threads)
            if self.columns is None
            else Woodbury(self.columns, 1.0, damping + self.ridge, self.n_threads),
            len(x),
        )
        return lambda rhs: system.solve(rhs, (self.problem.alpha - x).sum())

    def bend(self, step: np.ndarray) -> float:
        return 0.0

    def better(self, alpha: np.ndarray) -> np.ndarray:
        """Of `alpha` and the problem's own."""
        gain = dot(alpha - self.problem.alpha, self.problem.gradient + self.ascent(alpha))
        return alpha if gain > 0 else self.problem.alpha


def solve_outright(model: Quadratic, goal: float) -> np.ndarray:
    """A new alpha with about `goal` as its violation, or the old one if that is better."""
    problem, last = model.problem, None
    lower, upper, total = problem.lower, problem.upper, problem.alpha.sum()
    start = centre_with_sum(lower, upper, total)
    if not np.all((lower < start) & (start < upper)):
        return problem.alpha
    opening = np.abs(model.ascent(start)).mean() + goal
    for last in interior_path(model, start, lower, upper, opening):
        # Each variable must be as good as on its bound, or as good as balanced.
        doubt = np.minimum(last.gaps * model.diagonal, last.forces).max()
        if max(doubt, last.unmet * opening) < goal / 50:
            break
    if last is None:
        return problem.alpha
    on_lower, on_upper = last.gaps * model.diagonal < last.forces
    alpha = np.where(on_lower, lower, np.where(on_upper, upper, last.x.clip(lower, upper)))
    restore_sum(alpha, lower, upper, total)
    return model.better(alpha)
