"""The named distances. A metric is an entry in `METRICS`.

Each says what `Exact` measures, and which *proxy* rows give the tile nearly the same sum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastpr._engine.bank import Form, Kernel, Measure
from fastpr._engine.rows import (
    Matrix,
    check_rows,
    is_sparse,
    rescale_each_row,
    squared_norms,
    unit_rows,
)
from fastpr._engine.source import measured_source, unit_roundoff


class Prepared(NamedTuple):
    rows: Matrix  # what Exact reads
    proxy: Matrix  # what the tile reads
    terms: np.ndarray | None = None  # one for each row, for Exact
    error: float = 0.0  # how far rounding may have moved a proxy row
    marked: bool = False  # whether a proxy row holds NaN, which sends its pairs to Exact


@dataclass(frozen=True)
class Metric:
    """A measure that the tile has itself."""

    measure: Measure
    form: Form = Form.IDENTITY
    power: float = 1.0
    takes_sparse: bool = False
    needs_float64: bool = False
    whitener: np.ndarray | None = None
    proxy_square: ClassVar[float | None] = None  # if every proxy row has one squared length

    @property
    def tile_measure(self) -> Measure:
        direct = Measure.DOT < self.measure < Measure.ANGULAR
        return self.measure if direct else Measure.SQUARED

    def for_rows(self, rows: Matrix) -> Metric:
        """The metric with whatever it learns from the reference rows."""
        return self

    def prepare(self, matrix: Matrix, n_threads: int, is_query: bool) -> Prepared:
        return Prepared(matrix, matrix)


@dataclass(frozen=True)
class Angular(Metric):
    """Between rows whose squared length is 1/2, the squared distance is the cosine distance."""

    centred: bool = False
    proxy_square = 0.5

    def prepare(self, matrix: Matrix, n_threads: int, is_query: bool) -> Prepared:
        if self.centred:
            # The first pass makes a constant row exactly zero, and removes any large offset.
            matrix = matrix - matrix[:, :1]
            matrix -= matrix.mean(axis=1, keepdims=True)
        proxy, squares = unit_rows(matrix, n_threads, self.proxy_square**0.5)
        if not 1e-100 < squares.min() <= squares.max() < 1e100:
            matrix = rescale_each_row(matrix)
            proxy, squares = unit_rows(matrix, n_threads, self.proxy_square**0.5)
        empty = np.flatnonzero(squares == 0)
        if is_sparse(matrix) and len(empty):
            marks = (np.full(len(empty), np.nan, matrix.dtype), (empty, 0 * empty))
            proxy = proxy + type(matrix)(marks, shape=matrix.shape)
        return Prepared(matrix, proxy, squares, 2 * unit_roundoff(matrix.dtype), len(empty) > 0)


@dataclass(frozen=True)
class InnerProduct(Metric):
    """One more column lifts the rows to a sphere, where nearer means a larger product."""

    longest: float = 1.0

    def for_rows(self, rows: Matrix) -> Metric:
        return replace(self, longest=float(_lengths(rows).max()) or 1.0)

    def prepare(self, matrix: Matrix, n_threads: int, is_query: bool) -> Prepared:
        lengths = _lengths(matrix, n_threads)
        divisors = np.where(lengths > 0, lengths, 1.0) if is_query else np.array([self.longest])
        proxy = np.empty((len(matrix), matrix.shape[1] + 1), matrix.dtype)
        np.multiply(matrix, 1 / divisors[:, None], out=proxy[:, :-1], casting="same_kind")
        proxy[:, -1] = 0 if is_query else np.sqrt(np.maximum(1 - (lengths / divisors) ** 2, 0))
        # Rounding of the product itself is not relative to the distance on the sphere.
        error = 2 * unit_roundoff(matrix.dtype) + np.sqrt((matrix.shape[1] + 8) * 2.0**-51)
        # A zero query stays at the centre, where all rows tie and so all are measured.
        return Prepared(matrix, proxy, 1 / (divisors * self.longest), error)


def _lengths(matrix: Matrix, n_threads: int = 1) -> np.ndarray:
    squares = squared_norms(matrix, n_threads)
    if squares.max() > 1e290 or np.any(matrix[squares < 1e-290]):
        raise ValueError("Inner products need rows with norms between 1e-145 and 1e145, or 0.")
    return np.sqrt(squares)


class Haversine(Metric):
    def prepare(self, matrix: Matrix, n_threads: int, is_query: bool) -> Prepared:
        if matrix.shape[1] != 2:
            raise ValueError("The haversine metric needs 2 columns: latitude and longitude.")
        north, east = matrix.T
        radius = np.cos(north)
        proxy = np.column_stack([radius * np.cos(east), radius * np.sin(east), np.sin(north)])
        return Prepared(matrix, proxy, error=2.0**-51 * (1 + np.abs(matrix).max() / 4))


@dataclass(frozen=True)
class Mahalanobis(Metric):
    centre: np.ndarray | None = None
    diagonal: bool = False  # whether a whitener that is learnt ignores correlations

    def for_rows(self, rows: Matrix) -> Metric:
        whitener = self.whitener
        if whitener is None:
            if len(rows) < 2:
                raise ValueError("A covariance cannot be estimated from one row.")
            covariance = np.atleast_2d(np.cov(rows.T, dtype=np.float64))
            covariance = np.diag(covariance.diagonal()) if self.diagonal else covariance
            whitener = _matrix_root(covariance, -0.5, "The covariance of X")
        if whitener.shape[1] != rows.shape[1]:
            raise ValueError(
                f"The metric is for {whitener.shape[1]} columns, but X has {rows.shape[1]}."
            )
        centre = np.median(rows[:: 1 + len(rows) // 64], axis=0).astype(np.float64)
        return replace(self, whitener=whitener, centre=centre)

    def prepare(self, matrix: Matrix, n_threads: int, is_query: bool) -> Prepared:
        assert self.whitener is not None
        centred = matrix - self.centre
        proxy = measured_source(centred, self.whitener, Kernel(Measure.DOT), n_threads).matrix()
        sizes = np.einsum("ij,j->i", np.abs(self.whitener), np.abs(centred).max(axis=0))
        error = (matrix.shape[1] + 2) * 2.0**-52 * np.sqrt((sizes**2).sum())
        return Prepared(matrix, proxy, error=error)


def _matrix_root(matrix: Any, exponent: float, name: str) -> np.ndarray:
    """W with `W.T @ W` equal to the matrix (exponent 1/2) or to its inverse (-1/2)."""
    matrix = check_rows(matrix, name).matrix.astype(np.float64)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but has shape {matrix.shape}.")
    # Taking out the columns' units first keeps the small eigenvalues accurate.
    units = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(units, units))
    if values[0] <= (1e-13 if exponent < 0 else -1e-7):
        raise ValueError(
            f"{name} is not positive definite, as happens with constant or collinear columns."
        )
    root = np.maximum(values, 0)[:, None] ** exponent * vectors.T * units ** (2 * exponent)
    return np.ascontiguousarray(root)


class Jaccard(Metric):
    def prepare(self, matrix: Matrix, n_threads: int, is_query: bool) -> Prepared:
        flags = np.empty((len(matrix), matrix.shape[1] + 1), matrix.dtype)
        flags[:, :-1] = matrix != 0
        flags[:, -1] = flags[:, :-1].sum(axis=1)
        return Prepared(flags, flags)


def _minkowski(p: Any = 2, w: None = None) -> Metric:
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a positive number, got {p!r}.")
    if w is not None:
        raise ValueError('Weights w need the metric to be spelt "minkowski".')
    name = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}.get(float(p))
    if name:
        return METRICS[name]()
    return Metric(Measure.MINKOWSKI, power=float(p), needs_float64=float(p) < 1)


def _mahalanobis(VI: Any = None, V: Any = None, diagonal: bool = False) -> Metric:
    whitener = None
    if VI is not None:
        whitener = _matrix_root(VI, 0.5, "VI")
    elif V is not None:
        whitener = _matrix_root(np.diag(V) if diagonal else V, -0.5, "V")
    return Mahalanobis(
        Measure.MAHALANOBIS, Form.ROOT, needs_float64=True, whitener=whitener, diagonal=diagonal
    )


METRICS: dict[str, Callable[..., Metric]] = {
    "euclidean": lambda: Metric(Measure.SQUARED, Form.ROOT, takes_sparse=True),
    "sqeuclidean": lambda: Metric(Measure.SQUARED, takes_sparse=True),
    "manhattan": lambda: Metric(Measure.ABSOLUTE, takes_sparse=True),
    "chebyshev": lambda: Metric(Measure.LARGEST),
    "minkowski": _minkowski,
    "cosine": lambda: Angular(Measure.ANGULAR, takes_sparse=True),
    "correlation": lambda: Angular(Measure.ANGULAR, needs_float64=True, centred=True),
    "hamming": lambda: Metric(Measure.UNEQUAL),
    "jaccard": lambda: Jaccard(Measure.JACCARD),
    "mahalanobis": partial(_mahalanobis, diagonal=False),
    "seuclidean": lambda V=None: _mahalanobis(V=V, diagonal=True),
    "haversine": lambda: Haversine(Measure.HAVERSINE, Form.ARC, needs_float64=True),
    "inner_product": lambda: InnerProduct(Measure.DOT),
}
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
}
# These are left to SciPy, at its speed.
BOOLEAN_METRICS = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
SCIPY_METRICS = ("braycurtis", "canberra", "jensenshannon", *BOOLEAN_METRICS)


def find_metric(name: Any, params: dict[str, Any]) -> Metric | None:
    """None stands for a callable, for "precomputed" and for the metrics of SciPy's."""
    if callable(name) or name in (*SCIPY_METRICS, "precomputed"):
        return None
    if name == "minkowski" and params.get("w") is not None:
        return None
    if not isinstance(name, str) or ALIASES.get(name, name) not in METRICS:
        names = [*METRICS, *SCIPY_METRICS, "precomputed"]
        raise ValueError(f"Unknown metric {name!r}; choose a callable or one of {names}.")
    try:
        return METRICS[ALIASES.get(name, name)](**params)
    except TypeError as error:
        raise TypeError(f"The metric {name!r} does not take {list(params)}.") from error
