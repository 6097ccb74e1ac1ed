"""Distances: what the tile sums for each, and how far that sum can be trusted."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.bank import Form, Kernel, Measure
from fastpr._engine.rows import (
    FLOAT64,
    Checked,
    Matrix,
    alike,
    is_sparse,
    native_rows,
    reduce_rows,
    scale_rows,
    squared_norms,
    stored_values,
    working_dtype,
)
from fastpr._engine.runtime import core_for
from fastpr._engine.source import SPARSE_FLOOR, Source, measured_source, unit_roundoff


class Metric(NamedTuple):
    measure: Measure
    take_root: bool = False
    power: int = 1  # scaling the rows by c scales the distance by c ** power
    on_unit_rows: bool = False


METRICS = {
    "euclidean": Metric(Measure.SQUARED, take_root=True),
    "sqeuclidean": Metric(Measure.SQUARED, power=2),
    "manhattan": Metric(Measure.ABSOLUTE),
    "cosine": Metric(Measure.SQUARED, power=0, on_unit_rows=True),
}
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}

# Unit rows are rounded, so pairs closer than this are measured from the originals.
UNIT_FLOOR = {4: 2.5e-5, 8: 1e-8}
FLOAT64_RANGE = (2.0**-200, 2.0**200)


def find_metric(name: Any, params: dict[str, Any]) -> Metric:
    if name == "minkowski" and params.get("p", 2) in (1, 2):
        params = dict(params)
        name = f"l{params.pop('p', 2):g}"
    if not isinstance(name, str) or ALIASES.get(name, name) not in METRICS:
        raise ValueError(f"Unknown metric {name!r}; choose from {[*METRICS, *ALIASES]}.")
    if params:
        raise TypeError(f"The metric {name!r} takes no parameter {next(iter(params))!r}.")
    return METRICS[ALIASES.get(name, name)]


@dataclass
class Comparison:
    """Two tables, ready to be measured. Distances are `factor` times the sum or its root."""

    metric: Metric
    left: Matrix
    right: Matrix
    exact: Any
    factor: float

    def source(self, n_threads: int, finished: bool) -> Source:
        """Distances if `finished`, else the tile's own sums."""
        kernel = Kernel(self.metric.measure)
        if finished:
            form = Form.ROOT if self.metric.take_root else Form.IDENTITY
            kernel = Kernel(self.metric.measure, form, self.factor)
        exact = self.exact if self.metric.on_unit_rows else None
        floor = UNIT_FLOOR[self.left.dtype.itemsize]
        return measured_source(self.left, self.right, kernel, n_threads, exact, floor)

    def error_bounds(self) -> tuple[float, float]:
        """The relative and absolute error of the root of a sum, against `exact`."""
        dtype, width = self.left.dtype, self.left.shape[1]
        if is_sparse(self.left):
            width = min(width, max(np.diff(m.indptr).max() for m in (self.left, self.right)))
        # Each term is rounded thrice, then once for each addition in and across chunks.
        relative = (min(width, 256) + width / 256 + 8) * unit_roundoff(dtype)
        if is_sparse(self.left):
            relative *= 4 / SPARSE_FLOOR[dtype.itemsize]
        exact_error = (2 * width + 8) * unit_roundoff(FLOAT64)
        if not self.metric.on_unit_rows:
            return relative + exact_error, 0.0
        return relative + 2e3 * exact_error, 4 * unit_roundoff(dtype) + exact_error


def compare(metric: Metric, left: Checked, right: Checked) -> Comparison:
    a, b = alike(left.matrix, right.matrix, working_dtype(left, right))
    same, factor = a is b, 1.0
    largest = max(left.largest, right.largest)
    if largest > FLOAT64_RANGE[1] or min(left.smallest, right.smallest) < FLOAT64_RANGE[0]:
        if metric.on_unit_rows:
            a, b = _rescale_each_row(a), _rescale_each_row(b)
        elif metric.take_root:
            # A power of two changes no digit, and keeps the squares in range.
            scale = 2.0 ** min(490 - np.frexp(largest)[1], 1000)
            a, b, factor = a * scale, b * scale, 1 / scale
    measure = Measure.DOT if metric.on_unit_rows else metric.measure
    exact = core_for(a.dtype).Exact(native_rows(a), native_rows(b), measure)
    if metric.on_unit_rows:
        a = unit_rows(a)
        b, factor = a if same else unit_rows(b), 0.5
    return Comparison(metric, a, b, exact, factor)


def _rescale_each_row(matrix: Matrix) -> Matrix:
    largest = reduce_rows(np.maximum, matrix, np.abs(stored_values(matrix)))
    return scale_rows(matrix, np.ldexp(1.0, np.minimum(-np.frexp(largest)[1], 1000)))


def unit_rows(matrix: Matrix) -> Matrix:
    """Rows of length 1. A zero row gets a NaN, which sends its pairs to the exact measure."""
    norms = np.sqrt(squared_norms(matrix))
    empty = np.flatnonzero(norms == 0)
    norms[empty] = np.nan
    scaled = scale_rows(matrix, 1 / norms)
    if is_sparse(matrix) and len(empty):
        marks = (np.full(len(empty), np.nan, matrix.dtype), (empty, 0 * empty))
        scaled = scaled + type(matrix)(marks, shape=matrix.shape)
    return scaled
