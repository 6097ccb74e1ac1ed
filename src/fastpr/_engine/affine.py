"""Linear discriminants, summed in float64 without a float64 copy of the data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.groups import whole
from fastpr._engine.replay import Job, summing_job
from fastpr._engine.rows import FLOAT32, FLOAT64, Matrix, check_rows, is_sparse, native_rows
from fastpr._engine.runtime import core_for
from fastpr._engine.source import PARALLEL_COST, Source, measured_source, require_shapes

STREAMED_ROWS = 18  # of coefficients; more of them repay packing the data
PASS_COST = 6  # of one stored value, in multiply-adds of the tile


def _plan_projection(
    rows: Matrix, vector: np.ndarray, out: np.ndarray, n_threads: int
) -> Callable[[], None]:
    require_shapes(len(vector) == rows.shape[1])
    core = core_for(rows.dtype)
    n_threads = n_threads if rows.size * PASS_COST > PARALLEL_COST else 1
    native = core.LinearPass(native_rows(rows), np.require(vector[None], FLOAT64, ["C", "W"]))
    spans = core.Spans(*whole(len(out)))
    return partial(native.project, spans, out, 2 * n_threads - 1, n_threads)


def project(rows: Matrix, vector: np.ndarray, n_threads: int) -> np.ndarray:
    """`rows @ vector`; a row's result does not depend on the other rows."""
    out = np.zeros(rows.shape[0])
    _plan_projection(rows, vector, out, n_threads)()
    return out


def _products(rows: np.ndarray, coef: np.ndarray, n_threads: int) -> Source:
    single = rows.dtype == FLOAT32
    if len(coef) > STREAMED_ROWS and not single:
        return measured_source(coef, rows, Kernel(Measure.DOT), n_threads)
    require_shapes(coef.shape[1] == rows.shape[1])
    source = measured_source(coef, coef, Kernel(Measure.DOT), n_threads)
    recipe, left = source.core.Recipe(*source.bank), native_rows(coef)
    source = source._replace(shape=(len(coef), len(rows)), symmetric=False)
    if len(coef) > STREAMED_ROWS:
        return source._replace(native=source.core.Widened(recipe, left, rows))
    native = source.core.Streamed(recipe, left, rows.reshape(-1).view(np.uint8), single)
    return source._replace(native=native, lane_bytes=1, least_tiles=STREAMED_ROWS // 6)


def linear_decisions(rows: Matrix, coef: Matrix, n_threads: int) -> np.ndarray:
    """`rows @ coef.T`, in any memory order."""
    if is_sparse(rows) and not is_sparse(coef) and len(coef) == 1:
        return project(rows, coef[0], n_threads)[:, None]
    if is_sparse(rows) or (is_sparse(coef) and coef.shape[0] > 1):
        product = rows @ coef.T
        return product.toarray() if is_sparse(product) else product
    coef = coef.toarray() if is_sparse(coef) else np.ascontiguousarray(coef)
    if len(coef) == 1:
        return project(rows, coef[0], n_threads)[:, None]
    return _products(rows, coef, n_threads).matrix().T


def linear_scores(
    rows: Matrix, coef: np.ndarray, offsets: np.ndarray, n_threads: int
) -> np.ndarray:
    """With one row of `coef`, a vector. The rows need not have been checked for NaN."""
    scores = linear_decisions(rows, coef, n_threads)
    scores += offsets
    if not np.isfinite(scores).all():
        _refuse(rows)
    return scores[:, 0] if len(coef) == 1 else scores


def linear_winners(
    rows: Matrix, coef: np.ndarray, offsets: np.ndarray, n_threads: int
) -> np.ndarray:
    """The argmax of `linear_scores`; with one row of `coef`, whether it is positive."""
    if is_sparse(rows) or len(coef) == 1:
        scores = linear_scores(rows, coef, offsets, n_threads)
        return scores > 0 if len(coef) == 1 else scores.argmax(axis=1)
    require_shapes(offsets.shape == (len(coef),))
    source = _products(rows, np.ascontiguousarray(coef), n_threads)
    out = np.empty(len(rows), np.int64)
    source.plan(
        source.core.Highest(offsets, out), whole(len(coef)), whole(len(rows)), tiles=4
    )()
    if out.min() < 0:
        _refuse(rows)
    return out


def linear_job(coef: Matrix, offsets: np.ndarray, width: int) -> Job | None:
    """For one row's scores, with a column for each row of `coef`."""
    if is_sparse(coef) or not (coef.flags.carray and coef.dtype == FLOAT64):
        return None
    row, sums = np.zeros((1, width)), np.zeros((1, len(coef)))
    if len(coef) == 1:
        return summing_job(row, sums, _plan_projection(row, coef[0], sums[0], 1), offsets)
    return summing_job(row, sums, _products(row, coef, 1).plan_matrix(sums), offsets)


def _refuse(rows: Matrix) -> None:
    check_rows(rows)
    raise ValueError("The scores overflow on X; its values are too large.")
