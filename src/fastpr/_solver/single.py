"""An SVM on one kernel: how that kernel is served, and in which precision."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils import _safe_indexing

from fastpr._engine.bank import Form, Kernel, Measure
from fastpr._engine.composite import FunctionSource
from fastpr._engine.expansion import matrix_tiles
from fastpr._engine.opaque import call_pairwise, check_gram
from fastpr._engine.rows import (
    FLOAT32,
    FLOAT64,
    Checked,
    Matrix,
    squared_norms,
    working_dtype,
)
from fastpr._engine.source import measured_source, unit_roundoff
from fastpr._engine.tables import matrix_source
from fastpr._solver.algebra import times
from fastpr._solver.duals import Duals
from fastpr._solver.linear import LinearSource, centred
from fastpr._solver.smo import WHOLE_SIZE, Solver

HARD_MARGIN = 1e10  # C times the largest kernel value, when C is infinite
PROBE_ROWS = 256
LARGE = 1e9  # terms in the Gram matrix; an easy fit on fewer cannot repay preparing its rows


class TrainingKernel(NamedTuple):
    source: Any
    largest: float
    in_float64: Callable[[], Any] | None = None  # the same kernel, if `source` is float32
    centre: Any = None  # what was taken from a linear kernel's rows


class Solution(NamedTuple):
    source: Any
    steps: np.ndarray
    intercepts: np.ndarray
    violation: float
    objective: float
    gap: float


def tiled_kernel(
    rows: Checked, kernel: Kernel, weights: np.ndarray, n_threads: int
) -> TrainingKernel:
    def source(dtype: np.dtype) -> Any:
        matrix = rows.matrix.astype(dtype, copy=False)
        tiles = matrix_tiles if matrix.shape[0] * matrix.size > LARGE else measured_source
        return tiles(matrix, matrix, kernel, n_threads)

    largest, dtype = 1.0, working_dtype(rows)
    if kernel.form == Form.POWER:
        longest = squared_norms(rows.matrix)[weights > 0].max()
        with np.errstate(over="ignore"):
            largest = (kernel.gamma * longest + abs(kernel.coef0)) ** kernel.degree
    if not 1e-10 < largest < 1e10 or not 1e-25 < kernel.gamma < 1e25:
        dtype = FLOAT64
    return TrainingKernel(source(dtype), largest, lambda: source(FLOAT64))


def linear_kernel(matrix: Matrix, weights: np.ndarray, n_threads: int) -> TrainingKernel:
    factor, centre = centred(matrix, weights)
    largest = squared_norms(factor)[weights > 0].max()
    return TrainingKernel(LinearSource(factor, n_threads), largest, centre=centre)


def precomputed_kernel(gram: np.ndarray, n_threads: int) -> TrainingKernel:
    check_gram(gram, "The precomputed kernel")
    return TrainingKernel(
        matrix_source(gram, n_threads),
        float(np.abs(gram.diagonal()).max()),
        lambda: matrix_source(gram.astype(FLOAT64), n_threads),
    )


def function_kernel(
    function: Callable, objects: Any, n_rows: int, cache_bytes: float, n_threads: int
) -> TrainingKernel:
    """The whole Gram matrix if the cache has room, else rows on demand."""

    def values(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        a, b = _safe_indexing(objects, left), _safe_indexing(objects, right)
        return call_pairwise(function, a, b, "The kernel")

    if 8 * n_rows**2 <= cache_bytes:
        gram = call_pairwise(function, objects, objects, "The kernel")
        source: Any = matrix_source(gram, n_threads)
    else:
        probe = np.arange(0, n_rows, -(-n_rows // PROBE_ROWS))
        gram = values(probe, probe)
        source = FunctionSource(lambda _, a, b: [values(a, b)], 1, n_threads)
    check_gram(gram, "The kernel")
    return TrainingKernel(source, float(np.abs(gram.diagonal()).max()))


def finite_cost(C: float, kernel: TrainingKernel) -> float:
    if not kernel.largest < 1e150:
        raise ValueError("The kernel overflows: X has large values and needs scaling.")
    return C if np.inf > C else HARD_MARGIN / (kernel.largest or 1)


def solve(
    kernel: TrainingKernel, duals: Duals, tol: float, hard_margin: bool, **options: Any
) -> Solution:
    """Solve in the kernel's own type as far as its rounding allows, then in float64."""
    solver = Solver(kernel.source, largest_value=kernel.largest, **options)
    steps = np.zeros(duals.n_problems, np.int64)
    costliest = max(duals.upper.max(), -duals.lower.min())
    rounding = 32 * unit_roundoff(FLOAT32) * kernel.largest * costliest
    guided = kernel.source.factor is not None and duals.sizes.max() > WHOLE_SIZE
    if guided and rounding < tol and 1e-10 < kernel.largest < 1e10:
        rough = kernel.source.factor.astype(FLOAT32)
        solver.guide = measured_source(
            rough, rough, Kernel(Measure.DOT), kernel.source.n_threads
        )
    if kernel.source.dtype != FLOAT64:
        assert kernel.in_float64 is not None
        if rounding < tol:
            steps = solver.solve(duals, tol)
        if rounding >= tol or solver.shortfall(duals) >= tol:
            solver.source = kernel.in_float64()
            solver.max_steps -= steps.max()
            duals.refresh(solver.source)
    if solver.source.dtype == FLOAT64:
        steps = steps + solver.solve(duals, tol)

    if hard_margin and np.any(np.abs(duals.alpha) == duals.upper - duals.lower):
        raise ValueError("C is infinite, but this kernel does not separate the classes.")
    intercepts, signs = duals.intercepts(), duals.signs
    half_norms = duals.totals(duals.alpha * (signs - duals.gradient)) / 2
    primal = half_norms.mean() + (0 if hard_margin else duals.loss(intercepts, duals.gradient))
    dual = (duals.totals(signs * duals.alpha) - half_norms).mean()
    if not np.isfinite(primal):
        raise ValueError("The kernel overflows: X has large values and needs scaling.")
    gap = max(0.0, (primal - dual) / abs(primal)) if primal else 0.0
    violation = solver.shortfall(duals)
    return Solution(solver.source, steps, intercepts, violation, float(primal), float(gap))


def linear_model(
    kernel: TrainingKernel, duals: Duals, intercepts: np.ndarray, sparse: bool
) -> tuple[Matrix, np.ndarray]:
    """Each pair's weights, and its intercept for rows that are not centred."""
    if sparse:
        shape = (duals.n_problems, kernel.source.factor.shape[0])
        coef = (
            csr_matrix((duals.alpha, duals.rows, duals.offsets), shape) @ kernel.source.factor
        )
        coef = csr_matrix(coef)
    else:
        coef = kernel.source.weights(duals.groups, duals.alpha)
    return coef, intercepts - times(coef, kernel.centre)
