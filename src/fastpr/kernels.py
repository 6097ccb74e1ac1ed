"""Kernel matrices."""

from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from fastpr._engine.bank import KERNELS, Form, Kernel, Measure, named_kernel
from fastpr._engine.direct import direct_into, direct_kernel, direct_matrix, keyed, unkeyed
from fastpr._engine.expansion import matrix_tiles
from fastpr._engine.foreign import foreign_matrix
from fastpr._engine.output import check_out, deliver
from fastpr._engine.rows import (
    FLOAT64,
    accurate_dtype,
    alike,
    check_histograms,
    check_pair,
    directions,
)
from fastpr._engine.runtime import thread_count

_PARAMETERS = {
    Form.IDENTITY: (),
    Form.DECAY: ("gamma",),
    Form.TANH: ("gamma", "coef0"),
    Form.POWER: ("gamma", "coef0", "degree"),
}


def pairwise_kernels(
    X: Any,
    Y: Any = None,
    metric: Any = "linear",
    *,
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
    **params: Any,
) -> np.ndarray:
    """Compute a kernel between each row of `X` and each row of `Y`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), optional
        By default `X`; the result is then exactly symmetric.
    metric : str or callable, default="linear"
        "linear", "poly", "polynomial", "sigmoid", "rbf", "laplacian", "cosine", "chi2",
        "additive_chi2", or a function of two rows. All are defined as in scikit-learn.
    out : ndarray of shape (n_x, n_y), optional
        Where to write the result. It must have the result's dtype, and may be a memmap.
    n_jobs : int, optional
        The number of threads; by default every available core.
    **params
        Those that the kernel has of `gamma` (by default ``1 / n_features``; 1 for "chi2"),
        `coef0` (1) and `degree` (3).

    Returns
    -------
    ndarray of shape (n_x, n_y)
        float32 if both inputs are, else float64.
    """
    key, others = keyed(metric, params), X if Y is None else Y
    if out is None and (found := direct_matrix(X, others, _direct, key, n_jobs)) is not None:
        return found
    n_threads = thread_count(n_jobs)
    if callable(metric):
        return foreign_matrix(metric, X, Y, out, params)
    left, right = check_pair(X, Y, n_threads)
    out = check_out(out, (left, right))
    if direct_into(out, left, right, _direct, key, n_jobs):
        return out
    kernel = _kernel(metric, params, left.matrix.shape[1])
    dtype = accurate_dtype(left, right) if 1e-25 < abs(kernel.gamma) < 1e25 else FLOAT64
    a, b = alike(left.matrix, right.matrix, dtype)
    if kernel.measure == Measure.CHI_SQUARED:
        check_histograms(a, "X")
        check_histograms(b, "Y")
    elif metric == "cosine":
        unit = directions(a, n_threads)
        a, b = unit, unit if b is a else directions(b, n_threads)
    return deliver(matrix_tiles(a, b, kernel, n_threads), out)


@lru_cache(maxsize=32)
def _direct(key: Any, width: int) -> tuple[Any, int]:
    name, params = unkeyed(key)
    kernel = _kernel(name, params, width)
    if kernel.measure == Measure.CHI_SQUARED:
        return None, 0
    return direct_kernel(kernel, width, unit=name == "cosine")


def _kernel(metric: Any, params: dict[str, Any], n_columns: int) -> Kernel:
    if not isinstance(metric, str) or metric not in KERNELS:
        raise ValueError(f"Unknown kernel {metric!r}; choose from {list(KERNELS)}.")
    shape = {"gamma": 1.0 if metric == "chi2" else 1 / n_columns, "coef0": 1.0, "degree": 3.0}
    for name, value in params.items():
        if name not in _PARAMETERS[KERNELS[metric][1]]:
            raise TypeError(f"The kernel {metric!r} takes no parameter {name!r}.")
        if value is None and name == "gamma":
            continue
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise ValueError(f"{name} must be a finite number, got {value!r}.")
        if float(value) < 0 and name != "coef0":
            raise ValueError(f"{name} must not be negative, got {value!r}.")
        shape[name] = float(value)
    return named_kernel(metric, **shape)
