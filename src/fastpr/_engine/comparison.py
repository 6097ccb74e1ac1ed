"""Two tables under a metric: the tile's source, the exact measure, and how far they differ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastpr._engine.bank import Form, Kernel, Measure
from fastpr._engine.expansion import matrix_tiles
from fastpr._engine.metrics import Metric, Prepared
from fastpr._engine.rows import (
    FLOAT64,
    Checked,
    accurate_dtype,
    converted,
    is_sparse,
    row_arrays,
)
from fastpr._engine.source import SPARSE_FLOOR, Source, measured_source, unit_roundoff
from fastpr._native.exact import Exact

FLOAT64_RANGE = (2.0**-200, 2.0**200)
# The share of a distance by which the rounding of proxy rows may move it.
PROXY_ERROR = {4: 4e-5, 8: 4e-11}


class Layout(NamedTuple):
    """What both tables are converted to."""

    dtype: np.dtype
    sparse: bool
    scale: float

    def prepare(
        self, metric: Metric, table: Checked, n_threads: int, is_query: bool
    ) -> Prepared:
        matrix = converted(table.matrix, self.dtype, self.sparse)
        return metric.prepare(
            matrix if self.scale == 1 else matrix * self.scale, n_threads, is_query
        )


def refuse_sparse(metric: Metric, *tables: Checked) -> None:
    if not metric.takes_sparse and any(is_sparse(table.matrix) for table in tables):
        raise TypeError(
            "Sparse input needs the Euclidean, squared Euclidean, Manhattan or cosine metric."
        )


def layout_for(metric: Metric, left: Checked, right: Checked) -> Layout:
    refuse_sparse(metric, left, right)
    dtype, scale = FLOAT64 if metric.needs_float64 else accurate_dtype(left, right), 1.0
    largest = max(left.largest, right.largest)
    extreme = (
        largest > FLOAT64_RANGE[1] or min(left.smallest, right.smallest) < FLOAT64_RANGE[0]
    )
    if extreme and (metric.measure, metric.form) == (Measure.SQUARED, Form.ROOT):
        # A power of two changes no digit, and keeps the squares in range.
        scale = 2.0 ** min(490 - int(np.frexp(largest)[1]), 1000)
    return Layout(dtype, is_sparse(left.matrix) or is_sparse(right.matrix), scale)


@dataclass
class Comparison:
    metric: Metric
    left: Prepared
    right: Prepared
    scale: float

    def __post_init__(self) -> None:
        metric, left, right = self.metric, self.left, self.right
        self.exact = Exact(
            row_arrays(left.rows),
            row_arrays(right.rows),
            metric.measure,
            metric.form,
            metric.power,
            left.terms,
            right.terms,
            metric.whitener,
        )
        # Distances are this many times what `exact` ranks by.
        self.factor = 1 / self.scale
        self.slack = left.error + right.error

    def distances(self, n_threads: int) -> Source:
        metric, proxy = self.metric, self.left.proxy
        factor = 1 / proxy.shape[1] if metric.measure == Measure.UNEQUAL else self.factor
        floor = (self.slack / PROXY_ERROR[proxy.dtype.itemsize]) ** 2
        return self._source(Kernel(metric.tile_measure, metric.form, factor), n_threads, floor)

    def sums(self, n_threads: int) -> Source:
        """What a filter compares with its limits."""
        return self._source(Kernel(self.metric.tile_measure), n_threads, -1.0)

    def _source(self, kernel: Kernel, n_threads: int, floor: float) -> Source:
        if kernel.measure == Measure.MINKOWSKI:
            floor = 0.0
        doubtful = floor > 0 or self.left.marked or self.right.marked
        doubtful |= kernel.measure == Measure.MINKOWSKI or is_sparse(self.left.proxy)
        exact = self.exact if doubtful else None
        # A filter has a negative floor, and its bound holds only for direct sums.
        arguments = (self.left.proxy, self.right.proxy, kernel, n_threads, exact, floor)
        if floor < 0:
            return measured_source(*arguments)
        return matrix_tiles(*arguments, self.metric.proxy_square)

    def exact_growth(self) -> float:
        """A bound on the relative rounding error of the root of an exact sum."""
        amplified = 2e3 if self.metric.measure == Measure.ANGULAR else 1
        return amplified * (2 * self._terms() + 16) * unit_roundoff(FLOAT64)

    def growth(self) -> float:
        """The same between the root of the tile's sum and of the exact one, plus 1."""
        dtype, n_terms = self.left.proxy.dtype, self._terms()
        # Each term is rounded thrice, then once for each addition in and across chunks.
        roundings = min(n_terms, 400) + n_terms / 200 + 16
        if is_sparse(self.left.proxy):
            roundings = (n_terms + 16) * 4 / SPARSE_FLOOR[dtype.itemsize]
        if self.metric.measure == Measure.MINKOWSKI:  # errors scale with the logarithm
            roundings = (roundings + 4 * np.finfo(dtype).maxexp) / min(self.metric.power, 1)
        return 1 + roundings * unit_roundoff(dtype) + self.exact_growth()

    def _terms(self) -> int:
        left, right = self.left.proxy, self.right.proxy
        if is_sparse(left):
            return int(np.diff(left.indptr).max() + np.diff(right.indptr).max())
        return int(left.shape[1])


def compare(metric: Metric, left: Checked, right: Checked, n_threads: int) -> Comparison:
    layout = layout_for(metric, left, right)
    metric = metric.for_rows(left.matrix)
    rows = layout.prepare(metric, left, n_threads, False)
    others = rows if right is left else layout.prepare(metric, right, n_threads, True)
    return Comparison(metric, rows, others, layout.scale)
