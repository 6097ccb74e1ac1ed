"""Squared distances through products, where that is both safe and faster.

Summing (x - y)^2 takes two operations for each column, and a product takes one. The product's
rounding error is at most 400 roundings of |x|^2 + |y|^2, since the tile sums in chunks. So it
keeps the promised digits for any pair that is at least `SHARE` of that apart, and `Exact`
measures the others.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.rows import (
    Matrix,
    is_sparse,
    native_rows,
    row_arrays,
    sample_rows,
    squared_norms,
)
from fastpr._engine.source import Source, measured_source
from fastpr._native.exact import Exact

SHARE = {4: 0.3, 8: 2.0**-10}  # by item size
MIN_COLUMNS, MIN_ROWS = 64, 256  # below these, preparing costs more than it saves
PROBE_ROWS = 48
MAX_CLOSE = 0.002  # the share of pairs that may be measured again


def matrix_tiles(
    left: Matrix,
    right: Matrix,
    kernel: Kernel,
    n_threads: int,
    exact: Any = None,
    floor: float = 0,
) -> Source:
    """As `measured_source`, for a job that takes each value once."""
    source = measured_source(left, right, kernel, n_threads, exact, floor)
    if kernel.measure != Measure.SQUARED or is_sparse(left) or not _pays(left, right):
        return source
    squares = [squared_norms(rows, n_threads).astype(rows.dtype) for rows in (left, right)]
    native = source.core.Expanded(
        source.core.Recipe(*source.bank._replace(measures=np.array([Measure.DOT], np.int64))),
        native_rows(left),
        native_rows(right),
        exact or Exact(row_arrays(left), row_arrays(right), Measure.SQUARED),
        floor,
        *squares,
        SHARE[left.dtype.itemsize],
    )
    return replace(source, native=native)


def _pays(left: np.ndarray, right: np.ndarray) -> bool:
    if left.shape[1] < MIN_COLUMNS or min(len(left), len(right)) < MIN_ROWS:
        return False
    a, b = sample_rows(left, PROBE_ROWS), sample_rows(right, 2 * PROBE_ROWS)[PROBE_ROWS:]
    squares = squared_norms(a)[:, None] + squared_norms(b)
    if not squares.max() < 1e200:
        return False
    apart = measured_source(a, b, Kernel(Measure.SQUARED), 1).matrix()
    return bool(np.mean(apart <= SHARE[left.dtype.itemsize] * squares) <= MAX_CLOSE)
