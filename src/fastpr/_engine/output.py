"""Deliver a matrix of pairwise values, perhaps into the caller's array."""

import numpy as np

from fastpr._engine.rows import Checked, result_dtype, stored_values
from fastpr._engine.source import Source


def deliver(source: Source, inputs: tuple[Checked, Checked], out: np.ndarray | None) -> np.ndarray:
    dtype = result_dtype(*inputs)
    if out is None:
        out = np.empty(source.shape, dtype)
    elif not isinstance(out, np.ndarray) or out.shape != source.shape or out.dtype != dtype:
        raise ValueError(f"out must be an array of shape {source.shape} and dtype {dtype}.")
    elif not out.flags.writeable:
        raise ValueError("out is read-only.")
    elif any(np.may_share_memory(out, stored_values(table.matrix)) for table in inputs):
        raise ValueError("out overlaps an input.")
    if out.flags.carray and dtype == source.dtype:
        return source.matrix(out)
    band_rows = max(1, 2**21 // source.shape[1])
    for start in range(0, len(out), band_rows):
        band = out[start : start + band_rows]
        with np.errstate(over="ignore"):
            band[:] = source.matrix(np.empty(band.shape, source.dtype), first_row=start)
    return out
