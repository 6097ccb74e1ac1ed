"""Sources whose values are stored."""

from typing import Any

import numpy as np

from fastpr._engine.bank import Bank, Form, Kernel, Measure, single_bank
from fastpr._engine.expansion import matrix_tiles
from fastpr._engine.groups import Groups
from fastpr._engine.rows import take_columns
from fastpr._engine.runtime import core_for
from fastpr._engine.source import Source

LOOKUP_COST = 16  # in multiply-adds
_FIRST, _ONE = np.zeros(1, np.int64), np.ones(1)
_PLAIN = single_bank(Kernel(Measure.DOT, Form.IDENTITY), 1)


def tabulated(source: Any, rows: np.ndarray, n_rows: int) -> Source:
    """The source's values among some of its rows, stored in their order."""
    values, _ = block = source.blocks(Groups(rows, _FIRST, _FIRST + len(rows)))
    values.flags.writeable = False
    positions = np.zeros(n_rows, np.int64)
    positions[rows] = np.arange(len(rows))
    starts = positions[:, None] * len(rows)
    table = table_source(values, starts, 0 * positions, positions, source.n_threads)
    return table._replace(block=(rows, block))


def table_source(
    values: np.ndarray,
    starts: np.ndarray,
    segments: np.ndarray,
    positions: np.ndarray,
    n_threads: int,
    bank: Bank | None = None,
    spacing: int = 0,
) -> Source:
    """Stored values: pair (i, j) is at `starts[i, segments[j]] + positions[j]`.

    The bank's modalities, of one column each, are `spacing` apart.
    """
    core = core_for(values.dtype)
    bank = bank or _PLAIN
    return Source(
        native=core.Table(core.Recipe(*bank), values, starts, segments, positions, spacing),
        bank=bank,
        dtype=values.dtype,
        shape=(len(starts), len(positions)),
        lane_bytes=24,
        cost=LOOKUP_COST,
        n_threads=n_threads,
        kernels=_FIRST,
        weights=_ONE,
        column_cost=LOOKUP_COST,
    )


def matrix_source(matrix: np.ndarray, n_threads: int) -> Source:
    """The values of a C-ordered matrix."""
    return stack_source(matrix[None], None, n_threads)


def stack_source(stack: np.ndarray, bank: Bank | None, n_threads: int) -> Source:
    """Modality m is `stack[m]`. Some order of the three axes must be C's."""
    spacing, row_step, column_step = (stride // stack.itemsize for stride in stack.strides)
    starts = np.arange(stack.shape[1])[:, None] * row_step
    positions = np.arange(stack.shape[2]) * column_step
    values = stack.ravel("K")
    return table_source(values, starts, 0 * positions, positions, n_threads, bank, spacing)


def stored_measures(rows: np.ndarray, bank: Bank, n_threads: int) -> Source:
    """The bank's kernels among dense rows, from a stored matrix for each modality.

    That is the foot of its ladder if it has just one, which saves every later exponential.
    Otherwise it is the sums.
    """
    n_modalities, shapes = len(bank.measures), bank.shapes.copy()
    stack = np.empty((n_modalities, len(rows), len(rows)))
    columns = np.split(bank.columns, bank.column_offsets[1:-1])
    for modality, own in enumerate(columns):
        part, kernel = take_columns(rows, own), Kernel(bank.measures[modality])
        kernels = slice(*bank.modalities.searchsorted([modality, modality + 1]))
        feet = shapes[kernels, 0]
        if np.all((bank.forms[kernels] == Form.RUNG) & (feet == feet[0])):
            kernel, feet[:] = kernel._replace(form=Form.DECAY, gamma=feet[0]), 0
        matrix_tiles(part, part, kernel, n_threads).matrix(stack[modality])
    bank = bank._replace(column_offsets=np.arange(n_modalities + 1), shapes=shapes)
    return stack_source(stack, bank, n_threads)._replace(symmetric=True)
