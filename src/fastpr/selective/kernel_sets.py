"""The three forms that `modalities` takes. Each gives the solver a family of kernels, and
turns its weights into the terms of a decision function.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from fastpr._engine.affine import linear_decisions
from fastpr._engine.composite import Joined
from fastpr._engine.memory import require_memory
from fastpr._engine.rows import FLOAT64, check_rows, converted, refuse_masked, take_columns
from fastpr._solver.algebra import times
from fastpr._solver.duals import Duals
from fastpr._solver.variance import column_family, kernel_family
from fastpr._validation import Targets, check_input
from fastpr.selective.custom import CustomKernels, CustomTerm, check_kernel, plain_stack
from fastpr.selective.modality import Modality, naming, recipes_of
from fastpr.selective.table import Table
from fastpr.selective.tiled import TiledKernels, TiledTerm, is_tiled

STACK_PROBE_ROWS = 300  # on which each precomputed kernel is checked


def read_input(estimator: Any, X: Any, reset: bool) -> Any:
    """A matrix, a stack or a Table, by the form of the estimator's `modalities`."""
    if estimator.modalities is None:
        return check_input(estimator, X, reset=reset).matrix
    if isinstance(estimator.modalities, Mapping):
        table = Table(X)
        validate_data(estimator, table.data, reset=reset, skip_check_array=True)
        return table
    refuse_masked(X, "X")
    stack = np.asarray(X)
    expected = (len(stack), stack.shape[-1]) if reset else estimator._stack_shape
    if stack.ndim != 3 or stack.shape[1:] != expected:
        raise ValueError(
            "Precomputed kernels need the shape (n_rows, n_training_rows, n_kernels), "
            f"but X has shape {stack.shape}."
        )
    if reset:
        estimator.n_features_in_, estimator._stack_shape = len(stack), expected
    return check_rows(stack.reshape(len(stack), -1)).matrix.reshape(stack.shape)


@dataclass
class ColumnsTerm:
    columns: np.ndarray
    coef: np.ndarray

    def read(self, matrix: Any) -> Any:
        return matrix

    def add(self, out: np.ndarray, matrix: Any, rows: slice, coef: Any, n_threads: int) -> None:
        matrix = matrix if len(out) == matrix.shape[0] else matrix[rows]
        if len(self.columns) < matrix.shape[1]:
            matrix = take_columns(matrix, self.columns)
        out += linear_decisions(matrix, self.coef, n_threads)


@dataclass
class StackTerm:
    support: np.ndarray
    kernels: np.ndarray
    weights: np.ndarray

    def read(self, stack: np.ndarray) -> np.ndarray:
        return stack

    def add(
        self, out: np.ndarray, stack: np.ndarray, rows: slice, coef: Any, n_threads: int
    ) -> None:
        values = np.einsum(
            "qsk,k->qs", stack[rows, self.support[:, None], self.kernels], self.weights
        )
        out += times(values, coef)[:, None] if coef.ndim == 1 else values @ coef


TERMS = {"columns": ColumnsTerm, "stack": StackTerm, "tiled": TiledTerm, "custom": CustomTerm}


class ColumnSet:
    """A linear kernel for each column."""

    def __init__(self, estimator: Any, matrix: Any, weights: np.ndarray, n_threads: int):
        self.family, self.centre, self.scales = column_family(
            converted(matrix, FLOAT64, False), weights, estimator.normalize, n_threads
        )
        names = getattr(estimator, "feature_names_in_", None)
        self.modality_names = self.kernel_names = None if names is None else names.tolist()
        self.owners = self.order = None
        self.rows, self.spare_bytes = np.arange(len(weights)), estimator.cache_size * 2**20

    def terms(
        self, weights: np.ndarray, support: np.ndarray, duals: Duals, sign: float
    ) -> tuple:
        """The terms, and what they add to the intercepts."""
        kept = weights.nonzero()[0]
        require_memory(8 * duals.n_problems * len(weights), "coef_")
        coef = self.family.focus(kept, duals, 0, None).coefficients(duals)
        coef *= sign * (weights * self.scales)[kept]
        return [ColumnsTerm(kept, coef)], -times(coef, self.centre[kept])


class StackSet:
    """Kernels that the user has computed."""

    modality_names = kernel_names = owners = order = None

    def __init__(self, estimator: Any, stack: np.ndarray, weights: np.ndarray, n_threads: int):
        present = weights.nonzero()[0]
        probe = present[:: -(-len(present) // STACK_PROBE_ROWS)]
        for k in range(stack.shape[2]):
            with naming(k):
                check_kernel(
                    stack[probe[:, None], probe, k], "The precomputed kernel", n_threads
                )
        source = plain_stack(stack.astype(FLOAT64, copy=False).transpose(2, 0, 1), n_threads)
        self.family = kernel_family(source, weights, estimator.normalize, int)
        self.rows, self.spare_bytes = np.arange(len(weights)), estimator.cache_size * 2**20

    def terms(
        self, weights: np.ndarray, support: np.ndarray, duals: Duals, sign: float
    ) -> tuple:
        kept = weights.nonzero()[0]
        return [StackTerm(support, kept, (weights * self.family.scales)[kept])], 0.0


class ModalitySet:
    """Named modalities. The solver sees only the rows that have weight, class by class as it
    reads them. It sees the kernels part by part; `order` puts them back as they were given.
    """

    def __init__(self, estimator: Any, table: Table, targets: Targets, n_threads: int):
        if not estimator.modalities:
            raise ValueError("modalities is empty.")
        weights, self.modality_names = targets.sample_weights, list(estimator.modalities)
        self.rows = weights.nonzero()[0]
        self.rows = self.rows[targets.labels[self.rows].argsort(kind="stable")]
        recipes = []
        for owner, (name, given) in enumerate(estimator.modalities.items()):
            modality = given if isinstance(given, Modality) else Modality(given)
            with naming(name):
                recipes += recipes_of(owner, name, modality, table.resolve(modality.columns))
        self.kernel_names = [label for recipe in recipes for label in recipe.labels]
        counts = [len(recipe.labels) for recipe in recipes]
        self.owners = np.repeat([recipe.owner for recipe in recipes], counts)

        weights, tiled = weights[self.rows], [is_tiled(recipe, table) for recipe in recipes]
        self.parts: list[Any] = []
        if any(tiled):
            self.parts.append(
                TiledKernels(list(compress(recipes, tiled)), table, self.rows, weights)
            )
        for recipe in compress(recipes, np.logical_not(tiled)):
            with naming(recipe.name):
                self.parts.append(CustomKernels(recipe, table, self.rows, weights, n_threads))
        given = np.argsort(np.repeat(np.logical_not(tiled), counts), kind="stable")
        self.order = np.argsort(given)

        sources, unused = [], estimator.cache_size * 2**20
        for part in self.parts:
            source, used = part.source(unused, n_threads)
            sources.append(source)
            unused -= used
        self.spare_bytes = max(unused, estimator.cache_size * 2**20 / 4)
        self.cuts = np.cumsum([source.n_kernels for source in sources])[:-1]
        self.family = kernel_family(
            sources[0] if len(sources) == 1 else Joined(sources, n_threads),
            weights,
            estimator.normalize,
            lambda kernel: self.modality_names[self.owners[given[kernel]]],
        )

    def terms(
        self, weights: np.ndarray, support: np.ndarray, duals: Duals, sign: float
    ) -> tuple:
        shares = np.split(weights * self.family.scales, self.cuts)
        return [
            p.term(w, support) for p, w in zip(self.parts, shares, strict=True) if w.any()
        ], 0.0


def kernel_set(estimator: Any, data: Any, targets: Targets, n_threads: int) -> Any:
    if isinstance(data, Table):
        return ModalitySet(estimator, data, targets, n_threads)
    kind = StackSet if data.ndim == 3 else ColumnSet
    return kind(estimator, data, targets.sample_weights, n_threads)
