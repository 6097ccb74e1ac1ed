"""The k-d tree's arrays; `_native/tree.pxi` has the layout and the bound."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastpr._engine.bank import Measure
from fastpr._engine.groups import offsets_of
from fastpr._engine.rows import native_rows
from fastpr._engine.runtime import core_for

MEASURES = (Measure.SQUARED, Measure.ABSOLUTE, Measure.LARGEST)
MAX_COLUMNS = 32
SUBTREE_ROWS = 2**14  # a task splits so many rows all the way down
QUERY_CELL_ROWS = 2**11  # queries that are this near each other share cached leaves
LEAVES_PER_TASK = 256


def spatial_order(rows: np.ndarray, cell_rows: int, n_threads: int) -> np.ndarray:
    """An order in which each aligned run of `cell_rows * 2**j` rows is a k-d cell."""
    order = np.arange(len(rows))
    scratch = np.empty_like(order), np.empty(len(rows), np.uint8)
    splitting = core_for(rows.dtype).Splitting(native_rows(rows), order, *scratch)
    band_rows = 1 << (len(rows) - 1).bit_length()
    while band_rows > cell_rows:
        whole = band_rows <= SUBTREE_ROWS and band_rows * n_threads < len(rows)
        part_rows = 0 if whole else splitting.part_rows(band_rows)
        splitting.leaf_rows = max(cell_rows, part_rows)
        splitting.run(len(rows), band_rows, n_threads if len(rows) > 4096 else 1)
        band_rows = splitting.leaf_rows
    return order


class Tree:
    def __init__(self, rows: np.ndarray, n_threads: int):
        core, width = core_for(rows.dtype), rows.shape[1]
        self.core, self.order = core, spatial_order(rows, core.LEAF_ROWS, n_threads)
        n_leaves = -(-len(rows) // core.LEAF_ROWS)
        self.leaves = np.empty((n_leaves, width, core.LEAF_ROWS), rows.dtype)
        corners = np.empty((n_leaves, width, 2), rows.dtype)
        packing = core.Leaves(native_rows(rows), self.order, self.leaves, corners)
        packing.run(n_leaves, LEAVES_PER_TASK, n_threads)

        levels: list[np.ndarray] = []
        counts, fanout = [], core.VECTOR_LANES
        while not levels or len(corners) > 1:
            counts.append(len(corners))
            padded = corners.take(
                np.arange(-(-len(corners) // fanout) * fanout), 0, mode="clip"
            )
            nodes = padded.reshape(-1, fanout, width, 2)
            levels.append(nodes.transpose(0, 2, 3, 1).reshape(-1, width, 2 * fanout))
            corners = np.stack([nodes[..., 0].min(axis=1), nodes[..., 1].max(axis=1)], axis=-1)
        self.boxes = np.ascontiguousarray(np.concatenate(levels))
        self.counts = np.array(counts)
        self.firsts = offsets_of(np.array([len(level) for level in levels]))[:-1]

    def plan(
        self, collector: Any, queries: np.ndarray, measure: Measure, own: bool, n_threads: int
    ) -> Callable[[], None]:
        """`own` says that the queries are the tree's rows."""
        order = self.order if own else spatial_order(queries, QUERY_CELL_ROWS, n_threads)
        descent = self.core.Descent(
            self.order, self.leaves, self.boxes, self.firsts, self.counts, measure
        )
        return partial(descent.run, collector, native_rows(queries), order, n_threads)
