"""Distances through cheaper sums, where that is both safe and faster.

    sum (x - y)^2  =  |x|^2 + |y|^2  -  2 sum x y
    sum |x - y|    =  sum x + sum y  -  2 sum min(x, y)

Each right side saves an operation for each column. Its last term is at most the sum of the
rows' sizes: |x|^2, or twice the sum of |x|. The tile sums in chunks of at most 400 columns, and
so errs by about that many roundings of the sizes. A pair that is further apart than the two
rows' *margins* thus keeps the promised digits, and `Exact` measures the others.

Where additions have pipes of their own, PAIRED replaces a third of the multiplications by
additions. Its products (x0 + y1)(x1 + y0) are at most x0^2 + x1^2 + y0^2 + y1^2, so paired
columns count twice in a size.
"""

from typing import Any

import numpy as np

from fastpr._engine.affine import project
from fastpr._engine.bank import Form, Kernel, Measure, single_bank
from fastpr._engine.rows import (
    Matrix,
    is_sparse,
    native_rows,
    row_arrays,
    run_pass,
    sample_rows,
    squared_norms,
)
from fastpr._engine.runtime import ISA, core_for
from fastpr._engine.source import Source, measured_source, unit_roundoff
from fastpr._native.cpu import ADDS_APART
from fastpr._native.exact import Exact

PAIRS = ADDS_APART and ISA.startswith("avx512")  # elsewhere, loading the rows takes too long
ERROR = {4: 8e-5, 8: 5e-11}  # relative, by item size
# Preparing is repaid by so many bytes in all pairs' rows, beyond those that pay for the review.
MIN_BYTES, REVIEW_BYTES = 1.5e8, 192
MIN_ROWS = 256
PROBE_ROWS = 48
MAX_CLOSE = 0.002  # the share of pairs that may be measured again


def matrix_tiles(
    left: Matrix,
    right: Matrix,
    kernel: Kernel,
    n_threads: int,
    exact: Any = None,
    floor: float = 0,
    square: float | None = None,
) -> Source:
    """As `measured_source`, for a job that takes at least a good share of the values.

    `square` is every row's squared length, if that is known.
    """
    source = measured_source(left, right, kernel, n_threads, exact, floor)
    measure, rooted = kernel.measure, kernel.form == Form.ROOT
    through = _cheaper_sum(left, right, measure)
    if through is None:
        return source
    cheaper = Kernel(through, Form.IDENTITY if rooted else kernel.form, *kernel[2:])
    left_own = _own(left, through, n_threads, square)
    native = source.core.Expanded(
        source.core.Recipe(*single_bank(cheaper, left.shape[1])),
        native_rows(left),
        native_rows(right),
        exact or Exact(row_arrays(left), row_arrays(right), measure),
        floor,
        left_own,
        left_own if right is left else _own(right, through, n_threads, square),
        rooted,
    )
    return source._replace(native=native)


def _own(
    rows: np.ndarray, through: Measure, n_threads: int, square: float | None = None
) -> np.ndarray:
    """Each row's term, and its margin."""
    width = rows.shape[1]
    if through == Measure.PAIRED:
        terms, sizes = both = np.empty((2, len(rows)))
        run_pass(core_for(rows.dtype).Pairing(native_rows(rows), both), rows, n_threads)
    elif through == Measure.DOT:
        terms = sizes = np.full(len(rows), square) if square else squared_norms(rows, n_threads)
    else:
        origin, twice = np.zeros((1, width), rows.dtype), Kernel(Measure.ABSOLUTE, gamma=2)
        sizes = measured_source(origin, rows, twice, n_threads).matrix()[0]
        terms = project(rows, np.ones(width), n_threads)
    additions = min(width, 400) * (2 / 3 if through == Measure.PAIRED else 1) + width / 200
    # The terms are summed in float64, in one run.
    error = (additions + 15) * unit_roundoff(rows.dtype) + width * 2.0**-53
    return np.array([terms, sizes * (error / ERROR[rows.itemsize])], rows.dtype)


def _cheaper_sum(left: Matrix, right: Matrix, measure: Measure) -> Measure | None:
    """The fastest sum that leaves few pairs of a sample to be measured again, if any does."""
    sums = {
        Measure.SQUARED: [Measure.PAIRED] * PAIRS + [Measure.DOT],
        Measure.ABSOLUTE: [Measure.LESSER],
    }.get(measure)
    if not sums or is_sparse(left):
        return None
    saved = len(left) * len(right) * (left.shape[1] * left.itemsize - REVIEW_BYTES)
    if saved < MIN_BYTES or min(len(left), len(right)) < MIN_ROWS:
        return None
    a, b = sample_rows(left, PROBE_ROWS), sample_rows(right, 2 * PROBE_ROWS)[PROBE_ROWS:]
    apart = measured_source(a, b, Kernel(measure), 1).matrix()
    for through in sums:
        margins = _own(a, through, 1)[1, :, None] + _own(b, through, 1)[1]
        if float(margins.max()) < 1e200 and np.mean(apart <= margins) <= MAX_CLOSE:
            return through
    return None
