"""One kind of kernel on one modality, evaluated between prepared objects."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastpr._engine.bank import KERNELS, Kernel, build_bank, named_kernel
from fastpr._engine.opaque import call_pairwise
from fastpr._engine.rows import (
    FLOAT64,
    alike,
    check_histograms,
    directions,
    is_sparse,
    scale_columns,
)
from fastpr._engine.source import measured_source
from fastpr.distances import pairwise_distances
from fastpr.selective.table import Table, present_rows


@dataclass
class View:
    name: Any
    columns: np.ndarray
    single: bool  # whether a function gets the one column as a 1-D array
    kind: Any
    is_distance: bool
    allow_missing: bool
    gammas: list
    coef0: float
    degree: int
    centre: Any = None  # for standardising; None if that is not done
    scales: Any = None
    params: dict = field(default_factory=dict)  # of a named distance

    @property
    def is_native(self) -> bool:
        return not self.is_distance and isinstance(self.kind, str) and self.kind in KERNELS

    def read(self, table: Table, numeric: bool = False) -> tuple[Any, np.ndarray]:
        """The columns, and which rows have them."""
        numeric = numeric or self.scales is not None or not callable(self.kind)
        values = table.numbers(self.columns) if numeric else table.objects(self.columns)
        return values, present_rows(values, self.allow_missing)

    def prepare(self, values: Any, n_threads: int) -> Any:
        """Turn rows that have the modality into the objects that the kernel takes."""
        shiftable = self.is_native and self.kind in ("linear", "rbf", "laplacian")
        if is_sparse(values) and (
            self.kind in ("chi2", "precomputed") or (self.centre is not None and not shiftable)
        ):
            values = values.toarray()
        if self.centre is not None and self.centre.any():
            values = (values.toarray() if is_sparse(values) else values) - self.centre
        if self.scales is not None:
            values = scale_columns(values, self.scales)
        if self.is_native and self.kind == "chi2":
            check_histograms(values, "the modality")
        if self.is_native and self.kind == "cosine":
            return directions(values, n_threads)
        return (
            values[:, 0]
            if self.single and callable(self.kind) and not is_sparse(values)
            else values
        )

    def native(self, a: Any, b: Any, n_threads: int) -> Any:
        a, b = alike(a, b, FLOAT64)
        columns = np.arange(1 if is_sparse(a) else a.shape[1])
        kernel = named_kernel(self.kind, 1.0, self.coef0, self.degree)
        return measured_source(a, b, build_bank([kernel], [self.gammas], [columns]), n_threads)

    def base(self, a: Any, b: Any, n_threads: int) -> np.ndarray:
        """What all widths share: the distances, or a kernel that has no width.

        With "precomputed", `b` holds positions among the columns of `a`.
        """
        noun = "The distance" if self.is_distance else "The kernel"
        if self.kind == "precomputed":
            matrix = a.take(b, axis=1)
        elif callable(self.kind):
            matrix = call_pairwise(self.kind, a, b, noun)
        elif self.is_native:
            return measured_source(a, b, Kernel(KERNELS[self.kind][0]), n_threads).matrix()
        else:
            matrix = pairwise_distances(a, b, self.kind, n_jobs=n_threads, **self.params)
        if self.is_distance and matrix.min() < -1e-7 * matrix.max():
            raise ValueError("The distance has negative values.")
        return matrix

    def from_base(self, kernels: Any, base: np.ndarray) -> Iterator[np.ndarray]:
        return (np.exp(-self.gammas[k] * base) if self.is_distance else base for k in kernels)

    def matrices(self, kernels: Any, a: Any, b: Any, n_threads: int) -> Iterator[np.ndarray]:
        if not self.is_native:
            return self.from_base(kernels, self.base(a, b, n_threads))
        source = self.native(a, b, n_threads)
        return (source.select(np.array([k]), np.ones(1)).matrix() for k in kernels)
