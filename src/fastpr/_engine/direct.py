"""The short path for two plain arrays, if they are small or one has only a few rows.

Everything here gives None to leave a call to the general path, which also names any error.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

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


def direct_matrix(
    X: Any, Y: Any, prepare: Callable, key: Any, n_jobs: Any, dtype: Any = None
) -> np.ndarray | None:
    """The values of `prepare(key, width)`, which gives a native Direct and a pair's cost."""
    if not (type(X) is type(Y) is np.ndarray and X.ndim == Y.ndim == 2):
        return None
    (n_x, width), (n_y, other_width) = X.shape, Y.shape
    n_few = n_x if n_x < n_y else n_y  # `min` would take a twentieth of a small call
    if width != other_width or not (n_few and 0 < width <= MAX_WIDTH):
        return None
    if n_few > FEW_ROWS and n_x * n_y * width > SMALL:
        return None
    direct, pair_cost = prepare(key, width)
    cost = n_x * n_y * pair_cost
    if direct is None or (cost > SMALL and n_few * pair_cost > FEW_ROWS * (width + PAIR_COST)):
        return None
    kind = X.dtype
    plain = kind is Y.dtype and (kind is FLOAT64 or kind is FLOAT32)
    if not (plain and X.flags.carray and Y.flags.carray):
        if kind.kind not in "biuf" or Y.dtype.kind not in "biuf":
            return None
        kind = np.promote_types(float_type(kind), float_type(Y.dtype))
        X, Y = to_dense(X, kind), to_dense(Y, kind)
    out = np.empty((n_x, n_y), kind if dtype is None else dtype)
    n_threads = 1 if cost < THREADED and n_jobs is None else thread_count(n_jobs)
    return out if direct.fill(X, Y, out, TASK_COST // (n_few * pair_cost), n_threads) else None


def direct_into(out: np.ndarray, left: Checked, right: Checked, *arguments: Any) -> bool:
    """The same after validation, so that every form of a table gets the same digits."""
    found = direct_matrix(left.matrix, right.matrix, *arguments)
    if found is not None:
        out[...] = found
    return found is not None


def direct_nearest(X: Any, queries: Any, k: Any, metric: Any, n_jobs: Any) -> tuple | None:
    if type(k) is not int or not 0 < k <= MAX_K:
        return None
    matrix = direct_matrix(queries, X, _for_search, metric, n_jobs, FLOAT64)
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


def direct_kernel(kernel: Kernel, width: int, **options: Any) -> tuple[Any, int]:
    return core_for(FLOAT64).Direct(kernel, **options), width + PAIR_COST


@lru_cache(maxsize=32)
def for_distances(key: Any, width: int) -> tuple[Any, int]:
    metric = key and find_metric(*unkeyed(key))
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
    metric = key and find_metric(*unkeyed(key))
    return (
        for_distances(key, width) if metric and metric.measure in _RANKS_EXACTLY else (None, 0)
    )
