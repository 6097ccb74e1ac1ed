"""All named kernels on complete, dense columns, served by one native source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpr._engine.bank import Bank, build_bank, named_kernel
from fastpr._engine.groups import offsets_of, positions_in, spans_of
from fastpr._engine.rows import is_sparse, take_columns
from fastpr._engine.source import measured_source
from fastpr._engine.statistics import column_moments, scale_gamma
from fastpr._engine.tables import stored_measures
from fastpr.selective.modality import STANDARDISED, Recipe, naming
from fastpr.selective.table import Table, present_rows

RAW, CENTRED, SCALED = range(3)
DEEP = 32  # columns in the mean modality, from which its sums are fetched sooner than computed
MAX_DENSE = 2**22  # values; so many are taken out of a sparse table as a dense one


def is_tiled(recipe: Recipe, table: Table) -> bool:
    if recipe.is_distance or recipe.modality.allow_missing or recipe.kind not in STANDARDISED:
        return False
    return not is_sparse(table.data) or np.prod(table.data.shape, dtype=float) <= MAX_DENSE


def read_numbers(table: Table, columns: np.ndarray, groups: Any) -> np.ndarray:
    """The columns as a finite array. `groups` yields names and columns, to place an error."""
    try:
        values = table.numbers(columns)
        values = values.toarray() if is_sparse(values) else values
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    for name, own in groups():
        with naming(name):
            present_rows(table.numbers(own), allow_missing=False)
    raise ValueError("The columns of X do not hold finite numbers.")


@dataclass
class TiledTerm:
    """These kernels' part of a fitted decision function."""

    columns: np.ndarray  # of the table, for each column of `support`
    centre: np.ndarray
    scales: np.ndarray
    support: np.ndarray
    bank: Any  # the arrays of a Bank
    weights: np.ndarray
    names: list  # of the bank's modalities

    def read(self, table: Table) -> np.ndarray:
        bank = Bank(*self.bank)
        distinct, places = np.unique(self.columns, return_inverse=True)

        def groups() -> Any:
            own = np.split(self.columns[bank.columns], bank.column_offsets[1:-1])
            return zip(self.names, own, strict=True)

        values = take_columns(read_numbers(table, distinct, groups), places)
        values -= self.centre
        values *= self.scales
        return values

    def add(
        self, out: np.ndarray, values: np.ndarray, rows: slice, coef: Any, n_threads: int
    ) -> None:
        source = measured_source(self.support, values[rows], Bank(*self.bank), n_threads)
        source.select(np.arange(len(self.weights)), self.weights).plan_combinations(out, coef)()


class TiledKernels:
    """A column appears once for each way in which it is scaled, however many use it."""

    def __init__(
        self, recipes: Sequence[Recipe], table: Table, rows: np.ndarray, weights: np.ndarray
    ):
        self.recipes = recipes
        sizes = np.array([len(recipe.columns) for recipe in recipes])
        modes = [
            SCALED if r.standardize else CENTRED if r.kind == "linear" else RAW for r in recipes
        ]
        keys = 3 * np.concatenate([r.columns for r in recipes]) + np.repeat(modes, sizes)
        used = np.bincount(keys) > 0
        self.columns, mode = np.divmod(used.nonzero()[0], 3)
        distinct, places = np.unique(self.columns, return_inverse=True)
        values = read_numbers(table, distinct, lambda: ((r.name, r.columns) for r in recipes))
        values = values[rows]
        means, variances = (moment[places] for moment in column_moments(values, weights))

        self.centre = means * (mode != RAW)
        self.scales = np.where((mode == SCALED) & (variances > 0), variances, 1) ** -0.5
        self.values = values if len(places) == len(distinct) else values.take(places, axis=1)
        self.values -= self.centre
        self.values *= self.scales
        means, variances = means - self.centre, variances * self.scales**2

        places = (used.cumsum() - 1)[keys]
        columns = [places[span] for span in spans_of(offsets_of(sizes))]
        self.bank = build_bank(
            [named_kernel(r.kind, 1.0, r.modality.coef0, r.modality.degree) for r in recipes],
            [
                [
                    scale_gamma(means[own], variances[own]) if g == "scale" else g
                    for g in r.gammas
                ]
                if "scale" in r.gammas
                else r.gammas
                for r, own in zip(recipes, columns, strict=True)
            ],
            columns,
        )

    def source(self, spare_bytes: float, n_threads: int) -> tuple[Any, float]:
        """The training source, and the memory that it takes from the cache."""
        n_modalities, n_rows = len(self.bank.measures), len(self.values)
        n_bytes = 8 * n_modalities * n_rows**2
        if len(self.bank.columns) < DEEP * n_modalities or n_bytes > spare_bytes:
            return measured_source(self.values, self.values, self.bank, n_threads), 0
        return stored_measures(self.values, self.bank, n_threads), n_bytes

    def term(self, weights: np.ndarray, support: np.ndarray) -> TiledTerm:
        bank, kept = self.bank, weights.nonzero()[0]
        modalities, numbers = np.unique(bank.modalities[kept], return_inverse=True)
        starts, stops = bank.column_offsets[modalities], bank.column_offsets[modalities + 1]
        used, places = np.unique(bank.columns[positions_in(starts, stops)], return_inverse=True)
        offsets = offsets_of(stops - starts)
        return TiledTerm(
            self.columns[used],
            self.centre[used],
            self.scales[used],
            take_columns(self.values[support], used),
            (
                bank.measures[modalities],
                offsets,
                places,
                numbers,
                bank.forms[kept],
                bank.shapes[kept],
            ),
            weights[kept],
            [self.recipes[modality].name for modality in modalities],
        )
