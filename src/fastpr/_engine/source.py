"""Kernel values between two sets of rows, computed on demand by the native sweep."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.bank import Bank, Form, Kernel, Measure, single_bank
from fastpr._engine.groups import Groups, bands, offsets_of, whole
from fastpr._engine.rows import FLOAT32, Matrix, is_sparse, native_rows, row_arrays
from fastpr._engine.runtime import core_for
from fastpr._native.exact import Exact

BLOCK_BYTES = 540_000  # a packed block should stay in the L2 cache
STRIP_BYTES = 12_288  # and a strip in L1
MAX_ROW_BYTES = 2048  # of a strip
TASKS_PER_THREAD = 4
BAND_ROWS = (48, 4800)  # left rows for which a block is packed, when storing a matrix
PAGE_BYTES = 2**22  # two huge pages
MIRROR_COST = 48  # a value that costs less is computed twice sooner than it is transposed
PART_KERNELS = 32  # the least that repay packing a block again, for a task of their own
EACH_TILES = 16  # in a strip, for each time that every kernel's sums are fetched
MIRROR_TILES = 8  # in a strip, whose rows then fill whole vectors
MIRROR_BLOCKS = 6  # across a symmetric matrix, since those on its diagonal are computed whole
COMMON_LANES = (
    0.8  # of a vector, that a sparse column must fill to be multiplied as a dense one
)
SPARSE_SAMPLE = 256  # rows

# Costs count multiply-adds on one lane, with other work converted to match.
FORM_COST = 16
PACKING_ROWS = 8  # packing a row costs as much as its values against so many
SPARSE_COST = 3
WIDE_SPARSE = 512  # columns; with more, making a block dense costs as much as using it
MEASURE_COSTS = {Measure.CHI_SQUARED: 10.0, Measure.MINKOWSKI: 10.0}
PARALLEL_COST = 1e6  # below this, waking a second thread gains nothing

# A sparse sum below this share of its rows' sizes has lost too many digits.
SPARSE_FLOOR = {4: 2.0**-5, 8: 2.0**-10}

_FIRST, _ONE = np.zeros(1, np.int64), np.ones(1)


class Source(NamedTuple):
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
    symmetric: bool = False
    packs_slowly: bool = False
    least_vectors: int = 0  # in a block, for its tile to be at full speed
    least_tiles: int = 0  # in a strip
    tasks_per_thread: int = TASKS_PER_THREAD
    column_cost: float = 1.0  # of each column that the bank lists
    block: Any = None  # rows whose Gram matrix is at hand, and `blocks` for them
    factor: None = None

    @property
    def core(self) -> Any:
        return core_for(self.dtype)

    @property
    def n_kernels(self) -> int:
        """In the bank, selected or not."""
        return len(self.bank.forms)

    @property
    def unit_diagonals(self) -> np.ndarray:
        """By kernel of the bank, whether it is known to be 1 between a row and itself."""
        return (self.bank.forms == Form.DECAY) | (self.bank.forms == Form.RUNG)

    def select(self, kernels: np.ndarray, weights: np.ndarray) -> Source:
        """The same rows under other kernels of the bank, which must be in its order."""
        cost = self.column_cost * self.native.depth(kernels) + FORM_COST * len(kernels) + 1
        return self._replace(kernels=kernels, weights=weights, cost=cost)

    def plan(
        self,
        ending: Any,
        left: Groups,
        right: Groups,
        lane_bytes: int = 0,
        each: bool = False,
        tiles: int = 0,
        by_group: bool = False,
    ) -> Callable[[], None]:
        """A function that runs `ending`, with `lane_bytes` of scratch for each right row.

        `each` is for an ending that takes each kernel; `tiles` is the least in a strip.
        `by_group` gives each group, all of one size, to one thread.
        """
        core, itemsize = self.core, self.dtype.itemsize
        left_spans = core.Spans(*left)
        right_spans = left_spans if right is left else core.Spans(*right)
        n_lanes, widest, n_pairs = right_spans.extent(left_spans, PACKING_ROWS)
        n_threads = self.n_threads if self.cost * n_pairs > PARALLEL_COST else 1
        n_tasks = self.tasks_per_thread * n_threads if n_threads > 1 else 1

        n_parts = max(1, min(2 * n_tasks, len(self.kernels) // PART_KERNELS) * each)
        n_tasks = -(-n_tasks // n_parts)

        lane_bytes += self.lane_bytes
        step = max(core.PANEL_LANES, self.least_vectors * core.VECTOR_LANES)
        share = -(-n_lanes // (n_tasks * step)) * step  # so that no thin block is left over
        fitting = min(BLOCK_BYTES // lane_bytes, MAX_ROW_BYTES // itemsize, share)
        if ending.mirrors:
            fitting = min(fitting, widest // MIRROR_BLOCKS)
        width = max(1, fitting // step) * step
        width = min(width, -(-max(n_lanes, 1) // core.VECTOR_LANES) * core.VECTOR_LANES)
        # A block that overflows the cache must serve more rows for each time it is read.
        tiles = max(
            tiles, self.least_tiles, STRIP_BYTES // (core.ROWS_PER_TILE * width * itemsize)
        )
        tiles = 16 if width * self.lane_bytes > 2 * BLOCK_BYTES else min(max(tiles, 1), 16)

        sweep = core.Sweep(
            self.native, ending, left_spans, right_spans, self.kernels, self.weights
        )
        first_block = np.empty(len(right.starts) + 1, np.int64)
        strip_rows = tiles * core.ROWS_PER_TILE
        blocks = -(-widest // width) if by_group else 1
        sweep.divide(width, strip_rows, n_parts, n_threads, first_block, self.cost, blocks)
        return sweep.run

    def store(self, out: np.ndarray, starts: np.ndarray, left: Groups, right: Groups) -> None:
        """Write each group's matrix, C-ordered, from `out[starts[g]]` on."""
        if len(self.kernels) == 0:
            out[:] = 0
        mirrors = left is right and self._mirrors
        ending = self.core.Store(out, starts, right.sizes, mirrors)
        self.plan(ending, left, right, tiles=MIRROR_TILES * mirrors)()

    @property
    def _mirrors(self) -> bool:
        return self.symmetric and self.cost >= MIRROR_COST

    def matrix(self, out: np.ndarray | None = None, first_row: int = 0) -> np.ndarray:
        """All values, or as many rows as `out` has. It must be C-ordered and of this type."""
        out = np.empty(self.shape, self.dtype) if out is None else out
        n_left, n_right = out.shape
        if first_row == 0 and (n_left <= BAND_ROWS[0] or (self._mirrors and n_left == n_right)):
            right = whole(n_right)
            self.store(
                out.reshape(-1), _FIRST, right if n_left == n_right else whole(n_left), right
            )
            return out
        # A fresh page is cleared by the thread that first writes to it, so each band has one
        # thread. Cheap values go in thin bands, which are filled while they are still in cache.
        band_rows = max(BAND_ROWS[0] * (1 + int(self.cost) // 14), PAGE_BYTES // out.strides[0])
        n_bands = -(-n_left // (band_rows * self.n_threads)) * self.n_threads
        by_group = n_bands >= TASKS_PER_THREAD * self.n_threads
        band_rows = -(-n_left // (6 * n_bands)) * 6 if by_group else BAND_ROWS[1]
        _, starts, stops = bands(n_left, band_rows)
        left = Groups(None, starts + first_row, stops + first_row)
        right = whole(n_right, len(starts))
        ending = self.core.Store(out.reshape(-1), starts * n_right, right.sizes, False)
        self.plan(ending, left, right, by_group=by_group)()
        return out

    def plan_matrix(self, out: np.ndarray) -> Callable[[], None]:
        """To write all values of a small source into `out`, in C order."""
        left, right = map(whole, self.shape)
        return self.plan(
            self.core.Store(out.reshape(-1), _FIRST, right.stops, False), left, right
        )

    def blocks(self, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        """Each group's Gram matrix, flat and then a vector of zeros, and their offsets.

        The values are read-only if they are the source's own.
        """
        one_group = len(groups.starts) == 1 and groups.rows is not None
        if self.block and one_group and np.array_equal(groups.at(slice(None)), self.block[0]):
            return self.block[1]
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
        self.plan(ending, left, right, each=each, tiles=EACH_TILES * each)()

    def plan_combinations(self, out: np.ndarray, coef: Any) -> Callable[[], None]:
        """To add `K.T @ coef` to `out`. `coef` is a vector, or CSR with 64-bit indices."""
        require_shapes(coef.shape[0] == self.shape[0], out.shape[1] == (*coef.shape, 1)[1])
        left, right = whole(self.shape[0]), whole(self.shape[1])
        if coef.ndim == 1:
            return self.plan(
                self.core.WeightedSum(coef, out.reshape(1, -1), False), left, right
            )
        ending = self.core.WeightedSums(coef.data, coef.indices, coef.indptr, out)
        return self.plan(ending, left, right, lane_bytes=min(8 * coef.shape[1], 1024))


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
    require_shapes(right.shape[1] == n_columns)
    bank = kernels
    if isinstance(bank, Kernel):
        bank = single_bank(bank, 1 if sparse else n_columns)
    symmetric = right is left
    if sparse and n_columns > 2**16 + left.nnz + right.nnz:
        left, right = _drop_empty_columns(left, right)
    left_rows = native_rows(left)
    right_rows = left_rows if right is left else native_rows(right)
    column_cost, recipe = MEASURE_COSTS.get(bank.measures[0], 1.0), core.Recipe(*bank)
    if sparse:
        exact = exact or Exact(row_arrays(left), row_arrays(right), bank.measures[0])
        slots, n_slots = _common_columns(left, core.VECTOR_LANES)
        floor = SPARSE_FLOOR[left.dtype.itemsize]
        native = core.Sparse(recipe, left_rows, right_rows, exact, floor, slots, n_slots)
        cost = column_cost = SPARSE_COST * left.nnz / left.shape[0]
        depth = 1 + n_slots + 2 * right.nnz // right.shape[0]
    else:
        native = core.Dense(recipe, left_rows, right_rows, exact, floor)
        cost, depth = column_cost * n_columns, n_columns
    return Source(
        native=native,
        bank=bank,
        dtype=left.dtype,
        shape=(left.shape[0], right.shape[0]),
        lane_bytes=depth * left.dtype.itemsize,
        cost=cost + FORM_COST,
        n_threads=n_threads,
        kernels=_FIRST,
        weights=_ONE,
        symmetric=symmetric,
        packs_slowly=sparse and n_columns > WIDE_SPARSE,
        least_vectors=core.SPARSE_TILE_VECTORS * sparse,
        # Each block reads through the sparse left rows again, however thin it is.
        tasks_per_thread=1 if sparse else TASKS_PER_THREAD,
        column_cost=column_cost,
    )


def coded_source(left: np.ndarray, right: np.ndarray, n_threads: int) -> Source:
    """Between the words of two native Codings."""
    left, right = left.view(FLOAT32), right.view(FLOAT32)
    source = measured_source(left, right, Kernel(Measure.DOT), n_threads)
    rows = native_rows(left), native_rows(right)
    native = source.core.Coded(source.core.Recipe(*source.bank), *rows, None, 0)
    return source._replace(native=native)


def _common_columns(rows: Matrix, n_lanes: int) -> tuple[np.ndarray, int]:
    """Numbers for the columns that fill enough of a vector, and -1 for the others.

    They come from the left rows, so that a query's values do not depend on the other queries.
    """
    sample = rows.indices[: rows.indptr[min(rows.shape[0], SPARSE_SAMPLE)]]
    least = COMMON_LANES / n_lanes * min(rows.shape[0], SPARSE_SAMPLE)
    common = np.flatnonzero(np.bincount(sample) > least)
    slots = np.full(rows.shape[1], -1, np.int32)
    slots[common] = np.arange(len(common))
    return slots, len(common)


def _drop_empty_columns(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Scratch has an entry for each column, which hashed features would make huge."""
    used, places = np.unique(np.concatenate([left.indices, right.indices]), return_inverse=True)

    def narrowed(matrix: Matrix, indices: np.ndarray) -> Matrix:
        return type(matrix)(
            (matrix.data, indices, matrix.indptr), (matrix.shape[0], len(used) + 1)
        )

    return narrowed(left, places[: left.nnz]), narrowed(right, places[left.nnz :])


def require_shapes(*matches: bool) -> None:
    """The native loops trust their arrays, but users can replace a model's."""
    if not all(matches):
        raise ValueError("The fitted attributes have shapes that do not match each other.")


def unit_roundoff(dtype: np.dtype) -> float:
    return 2.0**-24 if dtype == FLOAT32 else 2.0**-53
