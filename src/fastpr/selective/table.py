"""Read some columns of a user's table, whatever the other columns hold."""

import math
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils._indexing import _get_column_indices

from fastpr._engine.rows import FLOAT64, as_matrix, is_sparse, refuse_masked, take_columns


class Table:
    def __init__(self, data: Any):
        refuse_masked(data, "X")
        if hasattr(type(data), "collect"):
            raise TypeError("X is a lazy frame; collect it first.")
        if not is_sparse(data) and not hasattr(data, "columns"):
            data = np.asarray(data) if hasattr(data, "__array__") else np.array(data, object)
        if len(data.shape) != 2 or 0 in data.shape:
            raise ValueError(f"X must be 2-D and not empty, but has shape {data.shape}.")
        self.data = as_matrix(data) if is_sparse(data) else data
        self.n_rows, self._positions = data.shape[0], np.arange(data.shape[1])

    def resolve(self, columns: Any) -> np.ndarray:
        """The positions of the columns, given in any way that `ColumnTransformer` takes."""
        columns = columns(self.data) if callable(columns) else columns
        if isinstance(columns, slice) and str not in (type(columns.start), type(columns.stop)):
            if (columns.stop or 0) > len(self._positions):
                raise ValueError(
                    f"{columns} goes past the {len(self._positions)} columns of X."
                )
            positions = self._positions[columns]
        elif isinstance(columns, slice | str):
            positions = np.array(_get_column_indices(self.data, columns))
        elif (key := np.asarray(columns)).dtype.kind in "biu":
            positions = self._positions[key].reshape(-1)
        else:
            positions = np.array(_get_column_indices(self.data, list(columns)))
        if len(positions) == 0:
            raise ValueError("It has no columns.")
        return positions

    def column_names(self, columns: np.ndarray) -> list:
        names = list(getattr(self.data, "columns", self._positions))
        return [names[column] for column in columns]

    def objects(self, columns: np.ndarray) -> Any:
        """A copy of the columns, as a 2-D array of their own type, or as CSR."""
        if is_sparse(self.data) or isinstance(self.data, np.ndarray):
            return take_columns(self.data, columns)
        return np.array(_safe_indexing(self.data, columns.tolist(), axis=1), order="C")

    def numbers(self, columns: np.ndarray) -> Any:
        """The same in float64, with NaN where a value is missing."""
        values = self.objects(columns)
        if values.dtype.kind == "O":
            values[missing_cells(values)] = np.nan
        try:
            if values.dtype.kind not in "biufO":
                raise TypeError(f"their dtype is {values.dtype}")
            if values.dtype.kind == "O" and any(isinstance(v, str) for v in values.flat):
                raise TypeError("they hold text")  # which may be codes that look like numbers
            return values.astype(FLOAT64, copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Its columns must hold real numbers ({error}). For other objects, give a "
                "function as kernel or distance."
            ) from error


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def missing_cells(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "O":
        return np.fromiter(map(_is_missing, values.flat), bool).reshape(values.shape)
    return values != values


def present_rows(values: Any, allow_missing: bool) -> np.ndarray:
    """Which rows have the modality. A row may lack all of it, if allowed, but not a part."""
    if is_sparse(values):
        counts = np.diff(np.isnan(values.data).nonzero()[0].searchsorted(values.indptr))
    else:
        counts = missing_cells(values).sum(axis=1)
    if counts.any() and not allow_missing:
        raise ValueError(
            f"Row {counts.argmax()} has a missing value (NaN). If some objects lack this "
            "whole modality, set allow_missing=True."
        )
    partial = (counts > 0) & (counts < values.shape[1])
    if partial.any():
        raise ValueError(
            f"Row {partial.argmax()} lacks some of the columns (NaN), but not all."
        )
    stored = values.data if is_sparse(values) else values
    if stored.dtype.kind == "f" and np.isinf(stored).any():
        raise ValueError("Its columns contain infinity.")
    return counts == 0
