"""Kernel matrices."""

from numbers import Real
from typing import Any

import numpy as np

from fastpr._engine.bank import KERNELS, Form, named_kernel
from fastpr._engine.output import deliver
from fastpr._engine.rows import alike, check_pair, working_dtype
from fastpr._engine.runtime import thread_count
from fastpr._engine.source import measured_source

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
    metric : {"linear", "poly", "polynomial", "sigmoid", "rbf", "laplacian"}, default="linear"
    out : ndarray of shape (n_x, n_y), optional
        Where to write the result. It must have the result's dtype, and may be a memmap.
    n_jobs : int, optional
        The number of threads; by default every available core.
    **params
        Those that the kernel has of `gamma` (by default ``1 / n_features``), `coef0` (1)
        and `degree` (3).

    Returns
    -------
    ndarray of shape (n_x, n_y)
        float32 if both inputs are, else float64.
    """
    if not isinstance(metric, str) or metric not in KERNELS:
        raise ValueError(f"Unknown kernel {metric!r}; choose from {list(KERNELS)}.")
    inputs = check_pair(X, Y)
    shape = {"gamma": 1 / inputs[0].matrix.shape[1], "coef0": 1.0, "degree": 3.0}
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
    left, right = alike(inputs[0].matrix, inputs[1].matrix, working_dtype(*inputs))
    source = measured_source(left, right, named_kernel(metric, **shape), thread_count(n_jobs))
    return deliver(source, inputs, out)
