"""Small dense quadratic programmes on a box."""

import numpy as np

from fastpr._engine.rows import FLOAT64
from fastpr._engine.runtime import core_for
from fastpr._solver.algebra import times

PIVOTED = 96  # variables; for more, SMO is the quicker if the problem is well conditioned


def minimise_on_box(
    hessian: np.ndarray,
    slope: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    accuracy: float,
) -> np.ndarray:
    """Minimise slope @ x + x @ hessian @ x / 2. The box must hold 0; bounds are met exactly.

    `accuracy` is the violation that may remain, as a share of the opening one.
    """
    units, x = np.sqrt(hessian.diagonal()), np.zeros(len(slope))
    matrix, gradient = hessian / (units[:, None] * units), slope / units
    low, high = lower * units, upper * units
    tol = accuracy * np.maximum(-gradient * (high > 0), gradient * (low < 0)).max(initial=0)
    if len(x) <= PIVOTED or not _run_smo(matrix, x, gradient, low, high, tol):
        core_for(FLOAT64).Pivoting(matrix, x, gradient, low, high).run(tol)
    return np.where(x <= low, lower, np.where(x >= high, upper, x / units))


def _run_smo(
    matrix: np.ndarray,
    x: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    tol: float,
) -> bool:
    """Move x and its gradient for about the cost of pivoting, and say whether that sufficed.

    One more variable, which costs nothing, takes up the sum constraint of an SVM dual.
    """
    core, size, room = core_for(FLOAT64), len(x) + 1, 2 * (high - low).sum()
    values, alpha = np.zeros(size * size + core.VECTOR_LANES), np.zeros(size)
    values[: size * size].reshape(size, size)[:-1, :-1] = matrix
    offsets, allowed = np.array([0, size]), size**2 // 12
    steps, bounds = np.array([allowed]), (np.append(low, -room), np.append(high, room))
    blocks = core.BlockSolver(alpha, np.append(-gradient, 0), *bounds)
    blocks.run(values, offsets, np.arange(size), offsets, np.array([tol]), steps, 1)
    x[:] = alpha[:-1]
    gradient += times(matrix, x)
    return bool(steps[0] < allowed)
