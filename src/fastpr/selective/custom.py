"""Kernels that need Python: functions, distances, ready values, sparse and missing data.

An object that lacks the modality stands for the weighted mean of those that have it, so its
kernel values are the means of theirs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import eigh

from fastpr._engine.bank import Kernel, Measure, build_bank
from fastpr._engine.composite import FunctionSource
from fastpr._engine.memory import require_memory
from fastpr._engine.opaque import asymmetry, check_gram
from fastpr._engine.rows import BAND_VALUES, is_sparse
from fastpr._engine.statistics import column_moments, scale_gamma
from fastpr._engine.tables import stack_source
from fastpr._solver.algebra import dot, is_semidefinite, times
from fastpr.selective.modality import Recipe, naming
from fastpr.selective.table import Table
from fastpr.selective.view import View

PROBE_ROWS = 2000  # on which a user's kernel is checked
# For these, exp(-gamma * distance) is positive semidefinite on any data.
SAFE_DISTANCES = (
    *("euclidean", "l2", "minkowski", "sqeuclidean", "seuclidean", "mahalanobis"),
    *("manhattan", "l1", "cityblock", "hamming", "jaccard"),
    *("cosine", "correlation", "haversine"),
)


def plain_stack(stack: np.ndarray, n_threads: int) -> Any:
    """A source whose kernel k is `stack[k]`."""
    count = len(stack)
    bank = build_bank([Kernel(Measure.DOT)] * count, [[1]] * count, [np.zeros(1, int)] * count)
    return stack_source(stack, bank, n_threads)


def check_kernel(matrix: np.ndarray, name: str, n_threads: int) -> None:
    check_gram(matrix, name)
    if not is_semidefinite(matrix, n_threads):
        raise ValueError(f"{name} is indefinite: it has a negative eigenvalue.")


@dataclass
class CustomTerm:
    """One view's part of a fitted decision function."""

    view: Any  # the fields of a View
    weights: np.ndarray
    references: Any  # objects, of which the support vectors are some or all
    places: np.ndarray  # each support vector's reference; one past the last if it has none
    shares: Any  # of the references in a missing object, if a support vector is one
    clips: list  # by kernel: None, or U and V such that the clipped rows are K - K @ U @ V.T
    missing_row: np.ndarray  # a missing object's values against the support vectors

    def read(self, table: Table) -> tuple[Any, np.ndarray]:
        with naming(self.view["name"]):
            return View(**self.view).read(table)

    def add(self, out: np.ndarray, read: tuple, rows: slice, coef: Any, n_threads: int) -> None:
        view, (values, present) = View(**self.view), read
        out[~present[rows]] += self.missing_row @ coef
        having = present[rows].nonzero()[0]
        step = max(1, BAND_VALUES // max(1, self.references.shape[0]))
        for start in range(0, len(having) * (self.references.shape[0] > 0), step):
            band = having[start : start + step]
            with naming(view.name):
                objects = view.prepare(values[rows.start + band], n_threads)
                matrices = view.matrices(
                    range(len(self.weights)), objects, self.references, n_threads
                )
                total: Any = sum(
                    weight * (matrix if clip is None else matrix - matrix @ clip[0] @ clip[1].T)
                    for weight, matrix, clip in zip(
                        self.weights, matrices, self.clips, strict=True
                    )
                )
            if self.shares is not None:
                total = np.column_stack([total, times(total, self.shares)])
            total = total.take(self.places, axis=1)
            out[band] += times(total, coef)[:, None] if coef.ndim == 1 else total @ coef


class CustomKernels:
    def __init__(
        self,
        recipe: Recipe,
        table: Table,
        rows: np.ndarray,
        weights: np.ndarray,
        n_threads: int,
    ):
        modality, self.n_threads = recipe.modality, n_threads
        self.view = view = View(
            recipe.name,
            recipe.columns,
            np.isscalar(modality.columns),
            recipe.kind,
            recipe.is_distance,
            modality.allow_missing,
            list(recipe.gammas),
            modality.coef0,
            modality.degree,
        )
        values, present = view.read(table, numeric=recipe.standardize)
        self.present, rows = present[rows], rows[present[rows]]
        if len(rows) == 0:
            raise ValueError("No training row has it.")
        self.places = np.where(self.present, self.present.cumsum() - 1, len(rows))
        self.shares = weights[self.present] / weights[self.present].sum()
        values = values[rows]
        if recipe.standardize or view.is_native or view.kind in ("mahalanobis", "seuclidean"):
            self._learn_columns(values, recipe.standardize)
        self.objects = self.references = view.prepare(values, n_threads)
        if view.kind == "precomputed":
            self.references = _reference_positions(table, recipe, rows)
        self.base: Any = None
        self.clips: list = [None] * len(view.gammas)
        self.means = np.zeros((len(view.gammas), len(rows) + 1))

    def _learn_columns(self, values: Any, standardize: bool) -> None:
        view = self.view
        means, variances = column_moments(values, self.shares)
        if standardize or view.kind == "linear":
            view.scales = np.where(standardize & (variances > 0), variances, 1) ** -0.5
            # Sparse columns are shifted only where that matters, or where it fills in nothing.
            kept_sparse = is_sparse(values) and view.kind in ("linear", "rbf", "laplacian")
            offset = (
                kept_sparse and view.kind == "linear" and np.any(means**2 > 1e6 * variances)
            )
            view.centre = means * (not kept_sparse or offset)
            means, variances = 0 * means, variances * view.scales**2
        if view.is_distance and view.kind in ("mahalanobis", "seuclidean"):
            objects = view.prepare(values, self.n_threads)
            spread = np.atleast_2d(np.cov(objects.T, aweights=self.shares, ddof=0))
            view.params = {"V": spread if view.kind == "mahalanobis" else spread.diagonal()}
        elif view.is_native and view.kind != "chi2":
            view.gammas = [
                scale_gamma(means, variances) if g == "scale" else g for g in view.gammas
            ]

    def _bands(self) -> Iterator[np.ndarray]:
        size = len(self.shares)
        return iter(np.array_split(np.arange(size), min(size, -(-(size**2) // BAND_VALUES))))

    def _base(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self.base is not None:
            return self.base[np.ix_(left, right)]
        return self.view.base(self.objects[left], self.references[right], self.n_threads)

    def _present_values(self, kernels: Any, left: np.ndarray, right: np.ndarray) -> Iterator:
        view = self.view
        if view.is_native:
            yield from view.matrices(
                kernels, self.objects[left], self.objects[right], self.n_threads
            )
            return
        for k, matrix in zip(
            kernels, view.from_base(kernels, self._base(left, right)), strict=True
        ):
            clip = self.clips[k]
            yield (
                matrix
                if clip is None
                else matrix - (clip[1][left] * clip[2]) @ clip[1][right].T
            )

    def _values(self, kernels: Any, left: np.ndarray, right: np.ndarray) -> Iterator:
        """The kernels between any training rows."""
        last = len(self.shares) - 1
        a, b = self.places[left], self.places[right]
        with naming(self.view.name):
            matrices = self._present_values(kernels, a.clip(max=last), b.clip(max=last))
            for k, matrix in zip(kernels, matrices, strict=True):
                if not self.present.all():
                    matrix = np.where(b > last, self.means[k, a, None], matrix)
                    matrix = np.where(a[:, None] > last, self.means[k, b], matrix)
                yield matrix

    def source(self, spare_bytes: float, n_threads: int) -> tuple[Any, float]:
        """The training source, and the memory that it takes from the cache."""
        view, size, n_rows = self.view, len(self.shares), len(self.places)
        kernels, everyone = np.arange(len(view.gammas)), np.arange(size)
        with naming(view.name):
            used = self._study(spare_bytes)
            if view.allow_missing:
                for band in self._bands():
                    for k, matrix in enumerate(self._present_values(kernels, band, everyone)):
                        self.means[k, band] = times(matrix, self.shares)
                self.means[:, -1] = times(np.ascontiguousarray(self.means[:, :-1]), self.shares)
        if view.is_native and self.present.all():
            return view.native(self.objects, self.objects, n_threads), used
        n_bytes = 8 * len(kernels) * n_rows**2
        if used + n_bytes > spare_bytes:
            return FunctionSource(self._values, len(kernels), n_threads), used
        stack, rows = np.empty((len(kernels), n_rows, n_rows)), np.arange(n_rows)
        for band in np.array_split(rows, -(-(n_rows**2) // BAND_VALUES)):
            for k, matrix in enumerate(self._values(kernels, band, rows)):
                stack[k, band] = matrix
        self.base = None
        return plain_stack(stack, n_threads), n_bytes

    def _study(self, spare_bytes: float) -> float:
        """Check the user's values, set the widths and clip. Returns the memory that is kept."""
        view, size = self.view, len(self.shares)
        everyone = np.arange(size)
        clipped = view.is_distance and view.kind not in SAFE_DISTANCES
        if clipped:
            require_memory(40 * size**2, f"the eigenvalues of the modality {view.name!r}")
        if not view.is_native and (clipped or 8 * size**2 <= spare_bytes):
            self.base = view.base(self.objects, self.references, self.n_threads)
        if view.kind == "precomputed" or callable(view.kind):
            probe = everyone[:: 1 if clipped else -(-size // PROBE_ROWS)]
            matrix = self._base(probe, probe)
            if not view.is_distance:
                check_kernel(matrix, "The kernel", self.n_threads)
            elif asymmetry(matrix) > 1e-4 * matrix.max():
                hint = " Are the ids right?" * (view.kind == "precomputed")
                raise ValueError(f"The distance is not symmetric.{hint}")
            elif matrix.diagonal().mean() > matrix.mean():
                raise ValueError("The distance looks like a similarity: its diagonal is large.")
        if "scale" in view.gammas:
            mean = sum(
                dot(self.shares[b], times(self._base(b, everyone), self.shares))
                for b in self._bands()
            )
            view.gammas = [
                (1 / mean if mean > 0 else 1.0) if g == "scale" else g for g in view.gammas
            ]
        if clipped:
            self.base = (self.base + self.base.T) / 2
            self.clips = [
                _negative_part(m, self.shares)
                for m in view.from_base(range(len(view.gammas)), self.base)
            ]
        return 0 if self.base is None else self.base.nbytes

    def term(self, weights: np.ndarray, support: np.ndarray) -> CustomTerm:
        kept, places = weights.nonzero()[0], self.places[support]
        clips = [None if self.clips[k] is None else self.clips[k][:2] for k in kept]
        lacking = not self.present[support].all()
        missing_row = times(self.means[kept][:, places], weights[kept], transposed=True)
        references = self.references
        if not lacking and all(clip is None for clip in clips):
            references, places = references[places], np.arange(len(places))
        view = replace(self.view, gammas=[self.view.gammas[k] for k in kept])
        shares = self.shares if lacking else None
        return CustomTerm(
            vars(view), weights[kept], references, places, shares, clips, missing_row
        )


def _negative_part(matrix: np.ndarray, shares: np.ndarray) -> tuple | None:
    """U, V and values with `matrix @ U == V * values`; the part is `(V * values) @ V.T`.

    Eigenvectors are those of the matrix in which each row is repeated by its weight.
    """
    roots = np.sqrt(shares)[:, None]
    values, vectors = eigh(roots * matrix * roots.T, subset_by_value=(-np.inf, -1e-13))
    return (vectors * roots, vectors / roots, values) if len(values) else None


def _reference_positions(table: Table, recipe: Recipe, rows: np.ndarray) -> np.ndarray:
    ids = table.objects(table.resolve(recipe.modality.ids)[:1])
    ids = (ids.toarray() if is_sparse(ids) else ids)[rows, 0].tolist()
    names = {
        name: i
        for i, name in enumerate(table.column_names(recipe.columns))
        if isinstance(name, str)
    }
    positions: dict = {**{i: i for i in range(len(recipe.columns))}, **names}
    for value in ids:
        if value not in positions:
            raise ValueError(
                f"The id {value!r} is neither a name nor a position in its columns."
            )
    return np.array([positions[value] for value in ids])
