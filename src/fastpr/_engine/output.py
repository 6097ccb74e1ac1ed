"""Deliver a matrix of pairwise values, perhaps into the caller's array."""

from collections.abc import Callable

import numpy as np

from fastpr._engine.memory import require_memory
from fastpr._engine.rows import BAND_VALUES, Checked, result_dtype, stored_values
from fastpr._engine.source import Source


def check_out(out: np.ndarray | None, inputs: tuple[Checked, Checked]) -> np.ndarray:
    """The array to fill."""
    dtype = result_dtype(*inputs)
    shape = (inputs[0].matrix.shape[0], inputs[1].matrix.shape[0])
    if out is None:
        require_memory(shape[0] * shape[1] * dtype.itemsize, f"a result of shape {shape}")
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != dtype:
        raise ValueError(f"out must be an array of shape {shape} and dtype {dtype}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
    if any(np.may_share_memory(out, stored_values(table.matrix)) for table in inputs):
        raise ValueError("out overlaps an input.")
    return out


def deliver(source: Source, out: np.ndarray) -> np.ndarray:
    if out.flags.carray and out.dtype == source.dtype:
        return source.matrix(out)

    def band(rows: slice) -> np.ndarray:
        return source.matrix(np.empty(out[rows].shape, source.dtype), first_row=rows.start)

    return deliver_bands(band, out)


def deliver_bands(band: Callable[[slice], np.ndarray], out: np.ndarray) -> np.ndarray:
    step = max(1, BAND_VALUES // out.shape[1])
    for start in range(0, len(out), step):
        values = band(slice(start, start + step))
        with np.errstate(over="ignore"):
            out[start : start + step] = values
    return out
