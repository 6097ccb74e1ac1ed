"""Kernel values between two sets of rows, computed on demand by the native sweep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpr._engine.bank import Bank, Form, Kernel, Measure, single_bank
from fastpr._engine.groups import Groups, bands, offsets_of, whole
from fastpr._engine.rows import FLOAT32, Matrix, is_sparse, native_rows
from fastpr._engine.runtime import core_for

BLOCK_BYTES = 400_000  # a packed block should stay in the L2 cache
STRIP_BYTES = 12_288  # and a strip in L1
MAX_ROW_BYTES = 1024  # of a strip
TASKS_PER_THREAD = 4
BAND_ROWS = 960  # left rows for which a block is packed, when storing a matrix

# Costs count multiply-adds on one lane, with other work converted to match.
FORM_COST = 16
SPARSE_COST = 3
LOOKUP_COST = 16
PARALLEL_COST = 1e6  # below this, waking a second thread gains nothing

# A sparse sum below this share of its rows' sizes has lost too many digits.
SPARSE_FLOOR = {4: 2.0**-5, 8: 2.0**-10}

_FIRST, _ONE = np.zeros(1, np.int64), np.ones(1)


@dataclass(frozen=True)
class Source:
    """A weighted sum of some of a bank's kernels, between left rows and right rows."""

    native: Any
    bank: Bank
    dtype: np.dtype
    shape: tuple[int, int]
    lane_bytes: int  # scratch for one packed right row
    cost: float  # of one value
    n_threads: int
    kernels: np.ndarray
    weights: np.ndarray
    factor = None

    @property
    def core(self) -> Any:
        return core_for(self.dtype)

    def select(self, kernels: np.ndarray, weights: np.ndarray) -> "Source":
        """The same rows under other kernels of the bank, which must be in its order."""
        modalities = np.unique(self.bank.modalities[kernels])
        offsets = self.bank.column_offsets
        depth = (offsets[modalities + 1] - offsets[modalities]).sum()
        cost = max(self.cost if len(self.bank.forms) == 1 else 0, depth)
        cost += FORM_COST * len(kernels)
        return replace(self, kernels=kernels, weights=weights, cost=float(cost))

    def sweep(
        self, ending: Any, left: Groups, right: Groups, lane_bytes: int = 0, each: bool = False
    ) -> None:
        """Run `ending`, which needs `lane_bytes` of scratch for each right row."""
        core, itemsize = self.core, self.dtype.itemsize
        right_sizes = right.sizes
        cost = self.cost * float((left.sizes + 8) @ right_sizes)
        n_threads = self.n_threads if cost > PARALLEL_COST else 1
        n_tasks = TASKS_PER_THREAD * n_threads if n_threads > 1 else 1

        lane_bytes += self.lane_bytes
        n_lanes = int(right_sizes.sum())
        fitting = min(BLOCK_BYTES // lane_bytes, MAX_ROW_BYTES // itemsize, n_lanes // n_tasks)
        width = max(1, fitting // core.PANEL_LANES) * core.PANEL_LANES
        width = min(width, -(-max(n_lanes, 1) // core.VECTOR_LANES) * core.VECTOR_LANES)
        # A block that overflows the cache must serve more rows for each time it is read.
        tiles = STRIP_BYTES // (core.ROWS_PER_TILE * width * itemsize)
        tiles = 16 if width * self.lane_bytes > 2 * BLOCK_BYTES else min(max(tiles, 1), 16)
        kernels_per_task = max(1, len(self.kernels))
        if each:
            kernels_per_task = max(32, kernels_per_task // n_tasks)

        sweep = core.Sweep(
            self.native,
            ending,
            core.Spans(*left),
            core.Spans(*right),
            self.kernels,
            self.weights,
        )
        first_block = np.empty(len(right_sizes) + 1, np.int64)
        if len(self.kernels):
            sweep.run(
                width, tiles * core.ROWS_PER_TILE, kernels_per_task, n_threads, first_block
            )

    def store(self, out: np.ndarray, starts: np.ndarray, left: Groups, right: Groups) -> None:
        """Write each group's matrix, C-ordered, from `out[starts[g]]` on."""
        if len(self.kernels) == 0:
            out[:] = 0
        self.sweep(self.core.Store(out, starts, right.sizes), left, right)

    def matrix(self, out: np.ndarray | None = None, first_row: int = 0) -> np.ndarray:
        """All values, or as many rows as `out` has. It must be C-ordered and of this type."""
        out = np.empty(self.shape, self.dtype) if out is None else out
        n_left, n_right = out.shape
        _, starts, stops = bands(n_left, BAND_ROWS)
        left = Groups(None, starts + first_row, stops + first_row)
        self.store(out.reshape(-1), starts * n_right, left, whole(n_right, len(starts)))
        return out

    def blocks(self, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        """Each group's Gram matrix, flat and then a vector of zeros, and their offsets."""
        offsets = offsets_of(groups.sizes**2)
        out = np.empty(offsets[-1] + self.core.VECTOR_LANES, self.dtype)
        out[offsets[-1] :] = 0
        self.store(out, offsets, groups, groups)
        return out, offsets

    def add_product(
        self, out: np.ndarray, left: Groups, coef: np.ndarray, right: Groups
    ) -> None:
        """Add `coef @ K` to `out` group by group; a 2-D `out` has a row for each kernel."""
        each = out.ndim == 2
        ending = self.core.WeightedSum(coef, out if each else out[None], each)
        self.sweep(ending, left, right, each=each)

    def add_combinations(self, out: np.ndarray, coef: Any) -> None:
        """Add `K.T @ coef` to `out`. `coef` is a vector, or CSR with 64-bit indices."""
        left, right = whole(self.shape[0]), whole(self.shape[1])
        if coef.ndim == 1:
            self.add_product(out.reshape(-1), left, coef, right)
        else:
            ending = self.core.WeightedSums(coef.data, coef.indices, coef.indptr, out)
            self.sweep(ending, left, right, lane_bytes=min(8 * coef.shape[1], 1024))


def measured_source(
    left: Matrix,
    right: Matrix,
    kernels: Bank | Kernel,
    n_threads: int,
    exact: Any = None,
    floor: float = 0.0,
) -> Source:
    """The first kernel between two matrices of one type and layout.

    Sums up to `floor` are taken from `exact`. Sparse matrices have just one modality.
    """
    core, sparse, n_columns = core_for(left.dtype), is_sparse(left), left.shape[1]
    bank = kernels
    if isinstance(bank, Kernel):
        bank = single_bank(bank, 1 if sparse else n_columns)
    if sparse and n_columns > 2**16 + 8 * (left.nnz + right.nnz):
        left, right = _drop_empty_columns(left, right)
    left_rows = native_rows(left)
    right_rows = left_rows if right is left else native_rows(right)
    if sparse:
        exact = exact or core.Exact(left_rows, right_rows, bank.measures[0])
        kind, floor = core.Sparse, SPARSE_FLOOR[left.dtype.itemsize]
        cost = SPARSE_COST * left.nnz / left.shape[0]
        depth = min(n_columns, 1 + 4 * right.nnz // right.shape[0])
    else:
        kind, cost, depth = core.Dense, n_columns, n_columns
    return Source(
        native=kind(core.Recipe(*bank), left_rows, right_rows, exact, floor),
        bank=bank,
        dtype=left.dtype,
        shape=(left.shape[0], right.shape[0]),
        lane_bytes=depth * left.dtype.itemsize,
        cost=cost + FORM_COST,
        n_threads=n_threads,
        kernels=_FIRST,
        weights=_ONE,
    )


def _drop_empty_columns(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Scratch has an entry for each column, which hashed features would make huge."""
    used = np.union1d(left.indices, right.indices)

    def narrowed(matrix: Matrix) -> Matrix:
        parts = (matrix.data, np.searchsorted(used, matrix.indices), matrix.indptr)
        return type(matrix)(parts, shape=(matrix.shape[0], len(used) + 1))

    return narrowed(left), narrowed(right)


def table_source(
    values: np.ndarray,
    starts: np.ndarray,
    segments: np.ndarray,
    positions: np.ndarray,
    n_threads: int,
    bank: Bank | None = None,
) -> Source:
    """Stored values: pair (i, j) is at `starts[i, segments[j]] + positions[j]`."""
    core = core_for(values.dtype)
    bank = bank or single_bank(Kernel(Measure.DOT, Form.IDENTITY), 1)
    return Source(
        native=core.Table(core.Recipe(*bank), values, starts, segments, positions),
        bank=bank,
        dtype=values.dtype,
        shape=(len(starts), len(positions)),
        lane_bytes=24,
        cost=LOOKUP_COST,
        n_threads=n_threads,
        kernels=_FIRST,
        weights=_ONE,
    )


def matrix_source(matrix: np.ndarray, n_threads: int) -> Source:
    """The values of a C-ordered matrix."""
    n_left, n_right = matrix.shape
    starts = np.arange(n_left)[:, None] * n_right
    segments = np.zeros(n_right, np.int64)
    return table_source(matrix.reshape(-1), starts, segments, np.arange(n_right), n_threads)


def unit_roundoff(dtype: np.dtype) -> float:
    return 2.0**-24 if dtype == FLOAT32 else 2.0**-53
