"""Families of kernels K_i, and what the selective machines ask of them at a given alpha.

- `norms`: each alpha @ K_i @ alpha, averaged over the problems.
- `image`: (sum of r_i K_i) @ alpha.
- `products`: some K_i @ alpha, at some variables.
- `source`: the sum of r_i K_i, for the SVM solver.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastpr._engine.groups import Groups, positions_in
from fastpr._engine.memory import written_zeros
from fastpr._engine.rows import Matrix, is_sparse, scale_columns, take_columns
from fastpr._solver.algebra import times
from fastpr._solver.duals import Duals
from fastpr._solver.linear import MAX_WEIGHTS, LinearSource

CHUNK_VALUES = 2**22


class Family(Protocol):
    @property
    def sizes(self) -> np.ndarray:
        """By kernel, the mean of its diagonal; 0 for a constant one."""

    def norms(self, duals: Duals) -> np.ndarray: ...

    def image(self, duals: Duals, weights: np.ndarray) -> np.ndarray: ...

    def products(
        self, duals: Duals, kernels: np.ndarray, variables: np.ndarray
    ) -> np.ndarray: ...

    def source(self, weights: np.ndarray) -> Any: ...

    def focus(self, kernels: np.ndarray, duals: Duals, n_bytes: float, last: Any) -> Family:
        """Some kernels, in a form fit for repeated use. `last` is the previous result."""


def quadratic_forms(
    source: Any, kernels: np.ndarray, groups: Groups, coef: np.ndarray
) -> np.ndarray:
    """By kernel, coef @ K @ coef summed over the groups, from one triangle of each."""
    sizes = groups.sizes
    band = np.maximum(32, sizes // 512 * 64)
    counts = -(-sizes // band)
    firsts, band = groups.starts.repeat(counts), band.repeat(counts)
    starts = firsts + band * positions_in(0 * counts, counts)
    bands = Groups(groups.rows, starts, np.minimum(starts + band, groups.stops.repeat(counts)))
    forms, step = np.zeros(len(kernels)), max(1, CHUNK_VALUES // max(1, len(coef)))
    for first in range(0, len(kernels) * (len(coef) > 0), step):
        chunk = kernels[first : first + step]
        part = source.select(chunk, np.ones(len(chunk)))
        sums = written_zeros((len(chunk), len(coef)))
        part.add_product(sums, Groups(groups.rows, firsts, starts), 2 * coef, bands)
        part.add_product(sums, bands, coef, bands)
        forms[first : first + step] = times(sums, coef)
    return forms


@dataclass(frozen=True)
class Kernels:
    """Some kernels of a source, each times its scale, computed on demand."""

    bank: Any
    members: np.ndarray
    scales: np.ndarray
    sizes: np.ndarray

    def source(self, weights: np.ndarray) -> Any:
        active = weights.nonzero()[0]
        return self.bank.select(self.members[active], (weights * self.scales)[active])

    def norms(self, duals: Duals) -> np.ndarray:
        used = duals.alpha.nonzero()[0]
        forms = quadratic_forms(
            self.bank, self.members, duals.groups_at(used), duals.alpha[used]
        )
        return forms * self.scales / duals.n_problems

    def image(self, duals: Duals, weights: np.ndarray) -> np.ndarray:
        used, image = duals.alpha.nonzero()[0], np.zeros(len(duals.rows))
        self.source(weights).add_product(
            image, duals.groups_at(used), duals.alpha[used], duals.groups
        )
        return image

    def products(self, duals: Duals, kernels: np.ndarray, variables: np.ndarray) -> np.ndarray:
        products = written_zeros((len(kernels), len(variables)))
        self.add_products(products, duals, duals.alpha, kernels, duals.groups_at(variables))
        return products

    def add_products(
        self, out: np.ndarray, duals: Duals, coef: np.ndarray, kernels: Any, right: Groups
    ) -> None:
        used = coef.nonzero()[0]
        if len(used) and out.size:
            source = self.bank.select(self.members[kernels], self.scales[kernels])
            source.add_product(out, duals.groups_at(used), coef[used], right)

    def focus(self, kernels: np.ndarray, duals: Duals, n_bytes: float, last: Any) -> Family:
        part = replace(
            self,
            members=self.members[kernels],
            scales=self.scales[kernels],
            sizes=self.sizes[kernels],
        )
        if 8 * len(kernels) * len(duals.rows) > n_bytes:
            return part
        return Tracked(part, duals, last if isinstance(last, Tracked) else None)


class Tracked:
    """Keeps every K_i @ alpha, and updates it by the variables that have moved."""

    def __init__(self, kernels: Kernels, duals: Duals, last: Tracked | None):
        self.kernels, self.sizes, self.source = kernels, kernels.sizes, kernels.source
        self.focus, self.alpha = kernels.focus, duals.alpha.copy()
        self.stored = written_zeros((len(self.sizes), len(duals.rows)))
        new = np.arange(len(self.sizes))
        if last is not None:
            places = last.kernels.members.searchsorted(kernels.members)
            known = last.kernels.members.take(places, mode="clip") == kernels.members
            self.stored[known], new = last._current(duals)[places[known]], new[~known]
        if len(new) and self.alpha.any():
            self.stored[new] = kernels.products(duals, new, np.arange(len(duals.rows)))

    def _current(self, duals: Duals) -> np.ndarray:
        change = duals.alpha - self.alpha
        if n_moved := np.count_nonzero(change):
            # When nearly all have moved, starting afresh is no dearer, and sheds rounding.
            if n_moved > 0.9 * np.count_nonzero(duals.alpha):
                self.stored[:], change = 0, duals.alpha
            self.kernels.add_products(self.stored, duals, change, slice(None), duals.groups)
            self.alpha[:] = duals.alpha
        return self.stored

    def norms(self, duals: Duals) -> np.ndarray:
        return times(self._current(duals), duals.alpha) / duals.n_problems

    def image(self, duals: Duals, weights: np.ndarray) -> np.ndarray:
        return times(self._current(duals), weights, transposed=True)

    def products(self, duals: Duals, kernels: np.ndarray, variables: np.ndarray) -> np.ndarray:
        stored = self._current(duals)
        return (stored if len(kernels) == len(stored) else stored[kernels]).take(
            variables, axis=1
        )


@dataclass(frozen=True)
class Columns:
    """One linear kernel for each column. K_i @ alpha is the column times its coefficient."""

    matrix: Matrix
    sizes: np.ndarray
    n_threads: int

    @cached_property
    def _passes(self) -> LinearSource:
        return LinearSource(self.matrix, self.n_threads)

    def _coefficients(self, duals: Duals) -> Any:
        """Yield runs of problems, with alpha @ matrix for each problem of the run."""
        used = duals.alpha.nonzero()[0]
        left, step = duals.groups_at(used), max(1, MAX_WEIGHTS // len(self.sizes))
        for start in range(0, duals.n_problems, step):
            run = slice(start, start + step)
            yield run, self._passes.weights(left.some(run), duals.alpha[used])

    def coefficients(self, duals: Duals) -> np.ndarray:
        return np.vstack([coef for _, coef in self._coefficients(duals)])

    def norms(self, duals: Duals) -> np.ndarray:
        squares: Any = sum(np.einsum("pi,pi->i", c, c) for _, c in self._coefficients(duals))
        return squares / duals.n_problems

    def image(self, duals: Duals, weights: np.ndarray) -> np.ndarray:
        image = np.zeros(len(duals.rows))
        for run, coef in self._coefficients(duals):
            self._passes.add_projection(image, coef * weights, duals.groups.some(run))
        return image

    def products(self, duals: Duals, kernels: np.ndarray, variables: np.ndarray) -> np.ndarray:
        coef = np.vstack([coef[:, kernels] for _, coef in self._coefficients(duals)])
        rows = take_columns(self.matrix[duals.rows[variables]], kernels)
        rows = rows.toarray() if is_sparse(rows) else rows
        rows *= coef[duals.offsets.searchsorted(variables, "right") - 1]
        return np.ascontiguousarray(rows.T)

    def source(self, weights: np.ndarray) -> Any:
        active = weights.nonzero()[0] if weights.any() else np.zeros(1, np.int64)
        matrix = (
            self.matrix if len(active) == len(weights) else take_columns(self.matrix, active)
        )
        return LinearSource(scale_columns(matrix, np.sqrt(weights[active])), self.n_threads)

    def focus(self, kernels: np.ndarray, duals: Duals, n_bytes: float, last: Any) -> Columns:
        if len(kernels) == len(self.sizes):
            return self
        return Columns(take_columns(self.matrix, kernels), self.sizes[kernels], self.n_threads)
