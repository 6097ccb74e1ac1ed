"""Solve one SVM dual from a good start, by eliminating the variables that stay free.

It is the smooth directions among those that make SMO crawl. What is left without them, their
Schur complement, is a small and well-conditioned problem on a box.
"""

import numpy as np
from scipy.linalg import blas

from fastpr._solver.algebra import Cholesky, dot, gram, times
from fastpr._solver.boxed import minimise_on_box
from fastpr._solver.interior import restore_sum
from fastpr._solver.outright import Quadratic

ROUNDS = 5
CAUTION = 0.5  # a variable that would use this share of its room is not eliminated again
ACCURACY = 1e-4


def condense(model: Quadratic) -> np.ndarray:
    """A new alpha, or the old one if that is better."""
    problem = model.problem
    low, high, inner = (
        problem.lower - problem.alpha,
        problem.upper - problem.alpha,
        problem.free,
    )
    step, overshoot = 0 * low, 1.0
    for _ in range(ROUNDS):
        if not inner.any():
            break
        step = _step(model, inner.nonzero()[0], (~inner).nonzero()[0], low, high)
        used = np.maximum(step[inner] / low[inner], step[inner] / high[inner])
        overshoot = max(1.0, used.max())
        if overshoot == 1:
            break
        inner[inner] = used < CAUTION
    step /= overshoot
    alpha = np.where(step >= high, problem.upper, problem.alpha + step)
    alpha = np.where(step <= low, problem.lower, alpha)
    restore_sum(alpha, problem.lower, problem.upper, problem.alpha.sum())
    return model.better(alpha)


def _step(
    model: Quadratic, inner: np.ndarray, outer: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The best step if the inner variables had no bounds. They keep the sum at zero."""
    gradient, rows, n_threads = model.problem.gradient, model.matrix[outer], model.n_threads
    system = Cholesky(model.matrix[inner].take(inner, 1), model.ridge[inner], n_threads)
    sides = np.vstack([rows.take(inner, 1), gradient[inner], np.ones(len(inner))])
    system.whiten(sides)
    products = gram(sides, n_threads)
    # The intercept is `level - links @ step[outer] / mass`.
    links, mass = products[-1, :-2] - 1, products[-1, -1]
    level = products[-1, -2] / mass
    hessian = rows.take(outer, 1) - products[:-2, :-2] + np.outer(links, links / mass)
    np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), 0) + model.ridge[outer])
    slope = products[-2, :-2] - gradient[outer] - links * level
    step = np.empty(len(gradient))
    step[outer] = minimise_on_box(hessian, slope, low[outer], high[outer], ACCURACY)
    level -= dot(links, step[outer]) / mass
    pull = times(sides, np.append(-step[outer], [1, -level]), transposed=True)
    step[inner] = blas.dtrsv(system.upper, pull)
    return step
