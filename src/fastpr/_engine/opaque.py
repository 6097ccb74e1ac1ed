"""Kernels that users supply, as a matrix or as a Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpr._engine.rows import FLOAT64, check_rows, is_sparse, to_dense

SYMMETRY_TILE = 128


def check_gram(matrix: np.ndarray, name: str) -> None:
    """Refuse what is commonly mistaken for a square kernel matrix."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, but has shape {matrix.shape}.")
    lowest, highest = matrix.min(), matrix.max()
    if asymmetry(matrix) > 1e-4 * max(highest, -lowest):
        raise ValueError(
            f"{name} is not symmetric. If it is one triangle of a kernel, fill in the other."
        )
    if highest > 0 and max(-lowest, matrix.diagonal().max()) <= 1e-2 * matrix.mean():
        raise ValueError(
            f"{name} looks like a distance matrix: its diagonal is zero and the rest is "
            "positive. A kernel measures similarity, as exp(-gamma * distance) does."
        )


def asymmetry(matrix: np.ndarray) -> float:
    step, size = SYMMETRY_TILE, len(matrix)
    return max(
        np.abs(matrix[i : i + step, j : j + step] - matrix[j : j + step, i : i + step].T).max()
        for i in range(0, size, step)
        for j in range(0, i + 1, step)
    )


def call_pairwise(function: Callable, a: Any, b: Any, name: str) -> np.ndarray:
    """The validated float64 matrix of `function(a, b)`."""
    try:
        matrix = function(a, b)
    except Exception as error:
        error.add_note(
            f"{name} gets two collections of objects, and must return the matrix of all pairs."
        )
        raise
    matrix = check_rows(matrix.toarray() if is_sparse(matrix) else matrix, name).matrix
    expected = tuple(x.shape[0] if hasattr(x, "shape") else len(x) for x in (a, b))
    if matrix.shape != expected:
        raise ValueError(f"{name} has shape {matrix.shape}, but should have {expected}.")
    return to_dense(matrix, FLOAT64)
