"""A quadratic programme on a box, through the SVM solver."""

import numpy as np

from fastpr._engine.tables import matrix_source
from fastpr._solver.duals import Duals
from fastpr._solver.smo import Solver

ACCURACY = 1e-3  # the violation that may remain, as a share of the opening one


def minimise_on_box(
    hessian: np.ndarray, slope: np.ndarray, lower: np.ndarray, upper: np.ndarray, n_threads: int
) -> np.ndarray:
    """Minimise slope @ x + x @ hessian @ x / 2. The box must hold 0; bounds are met exactly.

    One more variable, which costs nothing, takes up the solver's sum constraint.
    """
    size, units = len(slope), np.sqrt(hessian.diagonal())
    matrix = np.zeros((size + 1, size + 1))
    np.divide(hessian, np.outer(units, units), out=matrix[:size, :size])
    low, high = lower * units, upper * units
    room = (high - low).sum()
    duals = Duals(
        np.arange(size + 1),
        np.array([0, size + 1]),
        np.append(low, -2 * room),
        np.append(high, 2 * room),
        np.zeros(size + 1),
        np.append(-slope / units, 0),
    )
    highest, lowest, _ = duals.survey()[:, 0]
    if highest > lowest:
        solver = Solver(matrix_source(matrix, n_threads), 0 * duals.rows, 1.0, cache_bytes=0)
        solver.solve(duals, ACCURACY * (highest - lowest))
    x = duals.alpha[:size]
    return np.where(x <= low, lower, np.where(x >= high, upper, x / units))
