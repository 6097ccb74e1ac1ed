"""The short path for two plain arrays, if they are small or one has only a few rows.

Everything here gives None to leave a call to the general path, which also names any error.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.metrics import Angular, find_metric
from fastpr._engine.rows import FLOAT32, FLOAT64, Checked, float_type, to_dense
from fastpr._engine.runtime import core_for, thread_count

# Costs count multiply-adds on one lane.
SMALL = 1_500_000
PAIR_COST = 16
THREADED = 400_000
FEW_ROWS = 4  # against which a table of any length is only read
MAX_WIDTH = 4096  # for a panel to stay in cache
MAX_K = 32
TASK_COST = 2**17
MAX_KEPT_BYTES = 2**17  # of a parameter, for it to be recognised at the next call
_RANKS_EXACTLY = (
    Measure.SQUARED,
    Measure.ABSOLUTE,
    Measure.LARGEST,
    Measure.UNEQUAL,
    Measure.JACCARD,
)


class _Plan(NamedTuple):
    native: Any
    shape: tuple[int, int]
    dtype: np.dtype  # of the result
    carrier: np.dtype  # a type that holds both tables' values
    task_rows: int
    threaded: bool


@lru_cache(maxsize=64)
def _plan(
    prepare: Callable, key: Any, shape: tuple, other_shape: tuple, *dtypes: np.dtype
) -> _Plan | None:
    if not (
        len(shape) == len(other_shape) == 2 and 0 < shape[1] == other_shape[1] <= MAX_WIDTH
    ):
        return None
    (n_x, width), n_y = shape, other_shape[0]
    if key is None or 0 in (n_x, n_y) or any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    native, depth = prepare(key, width)
    row_cost = min(n_x, n_y) * (depth + PAIR_COST)
    cost = row_cost * max(n_x, n_y)
    if native is None or (cost > SMALL and row_cost > FEW_ROWS * (width + PAIR_COST)):
        return None
    dtype = np.promote_types(*map(float_type, dtypes))
    carrier = float_type(np.result_type(FLOAT32, *dtypes))
    return _Plan(native, (n_x, n_y), dtype, carrier, TASK_COST // row_cost, cost > THREADED)


def direct_matrix(
    X: Any, Y: Any, prepare: Callable, key: Any, n_jobs: Any, wide: bool = False
) -> np.ndarray | None:
    """The values of `prepare(key, width)`, which gives a native Direct and a pair's terms."""
    if not (type(X) is type(Y) is np.ndarray):
        return None
    if (plan := _plan(prepare, key, X.shape, Y.shape, X.dtype, Y.dtype)) is None:
        return None
    native, shape, dtype, carrier, task_rows, threaded = plan
    out = np.empty(shape, FLOAT64 if wide else dtype)
    n_threads = thread_count(n_jobs) if threaded or n_jobs is not None else 1
    filled = X.dtype is Y.dtype is carrier and native.fill(X, Y, out, task_rows, n_threads)
    if not filled:  # perhaps only for their type or layout
        filled = native.fill(
            to_dense(X, carrier), to_dense(Y, carrier), out, task_rows, n_threads
        )
    return out if filled else None


def direct_into(out: np.ndarray, left: Checked, right: Checked, *arguments: Any) -> bool:
    """The same after validation, so that every form of a table gets the same digits."""
    found = direct_matrix(left.matrix, right.matrix, *arguments)
    if found is not None:
        out[...] = found
    return found is not None


def direct_nearest(X: Any, queries: Any, k: Any, metric: Any, n_jobs: Any) -> tuple | None:
    if type(k) is not int or not 0 < k <= MAX_K:
        return None
    matrix = direct_matrix(queries, X, _for_search, metric, n_jobs, True)
    if matrix is None or k > len(X):
        return None
    single, shape = X.dtype.type is queries.dtype.type is np.float32, (len(matrix), k)
    found = np.empty(shape, FLOAT32 if single else FLOAT64), np.empty(shape, np.int64)
    core_for(FLOAT64).pick_smallest(matrix, *found)
    return found


def keyed(name: Any, params: dict[str, Any]) -> Any:
    """A name and its parameters in a form that can be looked up; None for any odd ones."""
    if type(name) is not str:
        return None
    if not params:
        return name
    items: list = []
    for parameter, value in params.items():
        if (
            type(value) is np.ndarray
            and value.dtype is FLOAT64
            and value.nbytes < MAX_KEPT_BYTES
        ):
            items.append((parameter, (value.tobytes(), value.shape)))
        elif isinstance(value, (float, int)):
            items.append((parameter, value))
        else:
            return None
    return (name, *items)


def unkeyed(key: Any) -> tuple[str, dict[str, Any]]:
    if type(key) is str:
        return key, {}
    return key[0], {
        parameter: np.frombuffer(value[0]).reshape(value[1]) if type(value) is tuple else value
        for parameter, value in key[1:]
    }


def direct_kernel(kernel: Kernel, depth: int, **options: Any) -> tuple[Any, int]:
    return core_for(FLOAT64).Direct(kernel, **options), depth


@lru_cache(maxsize=32)
def for_distances(key: Any, width: int) -> tuple[Any, int]:
    metric = find_metric(*unkeyed(key))
    if not metric or metric.measure in (Measure.DOT, Measure.HAVERSINE):
        return None, 0
    if isinstance(metric, Angular):
        kernel = Kernel(Measure.SQUARED, gamma=0.5)
        return direct_kernel(kernel, width, unit=True, centred=metric.centred)
    if metric.measure == Measure.MAHALANOBIS and metric.whitener is None:
        return None, 0
    depth = width * (width if metric.measure == Measure.MAHALANOBIS else 1)
    kernel = Kernel(metric.measure, metric.form)
    return direct_kernel(kernel, depth, power=metric.power, whitener=metric.whitener)


@lru_cache(maxsize=32)
def _for_search(key: Any, width: int) -> tuple[Any, int]:
    metric = find_metric(*unkeyed(key))
    return (
        for_distances(key, width) if metric and metric.measure in _RANKS_EXACTLY else (None, 0)
    )
