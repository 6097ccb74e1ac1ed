"""A description of kernels that the native loops can evaluate.

A modality is a measure summed over some columns. A kernel is a form applied to one
modality's sum, so several widths share one pass over the columns.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np


class Measure(IntEnum):
    """Mirrors `_native/codes.pxd`."""

    DOT = 0
    SQUARED = 1
    ABSOLUTE = 2
    LARGEST = 3
    UNEQUAL = 4
    CHI_SQUARED = 5
    MINKOWSKI = 6
    JACCARD = 7
    ANGULAR = 8
    HAVERSINE = 9
    MAHALANOBIS = 10


class Form(IntEnum):
    """Mirrors `_native/codes.pxd`."""

    IDENTITY = 0
    ROOT = 1
    DECAY = 2
    POWER = 3
    TANH = 4
    ARC = 5
    RUNG = 6


class Kernel(NamedTuple):
    measure: Measure
    form: Form = Form.IDENTITY
    gamma: float = 1.0
    coef0: float = 0.0
    degree: float = 1.0


KERNELS = {
    "linear": (Measure.DOT, Form.IDENTITY),
    "poly": (Measure.DOT, Form.POWER),
    "polynomial": (Measure.DOT, Form.POWER),
    "sigmoid": (Measure.DOT, Form.TANH),
    "rbf": (Measure.SQUARED, Form.DECAY),
    "laplacian": (Measure.ABSOLUTE, Form.DECAY),
    "chi2": (Measure.CHI_SQUARED, Form.DECAY),
    "additive_chi2": (Measure.CHI_SQUARED, Form.IDENTITY),  # negated
    "cosine": (Measure.DOT, Form.IDENTITY),  # of rows at length 1
}


def named_kernel(name: str, gamma: float, coef0: float, degree: float) -> Kernel:
    measure, form = KERNELS[name]
    if form == Form.IDENTITY:
        gamma = 1.0 if measure == Measure.DOT else -1.0
    return Kernel(measure, form, gamma, coef0, degree)


class Bank(NamedTuple):
    measures: np.ndarray  # by modality
    column_offsets: np.ndarray  # modality m uses columns[offsets[m]:offsets[m + 1]]
    columns: np.ndarray
    modalities: np.ndarray  # by kernel, from here on
    forms: np.ndarray
    shapes: np.ndarray  # gamma, coef0, degree


RUNGS = {2.0**rung: rung for rung in range(1, 7)}  # each doubles the rounding error
_BOUNDS = np.array([0, 1])


def single_bank(kernel: Kernel, n_columns: int) -> Bank:
    """One kernel on all columns."""
    return Bank(
        np.array([kernel.measure], np.int64),
        _BOUNDS * n_columns,
        np.arange(n_columns),
        _BOUNDS[:1],
        np.array([kernel.form], np.int64),
        np.array([kernel[2:]], np.float64),
    )


def build_bank(kernels: Sequence[Kernel], columns: Sequence[np.ndarray]) -> Bank:
    """Neighbouring kernels with one measure and the same `columns` object share a sum."""
    opens = [
        i == 0 or columns[i] is not columns[i - 1] or kernel[0] != kernels[i - 1][0]
        for i, kernel in enumerate(kernels)
    ]
    table = np.fromiter(chain.from_iterable(kernels), np.float64).reshape(len(kernels), -1)
    if not all(opens):
        _form_ladders(table, opens)
    distinct = [used for used, new in zip(columns, opens, strict=True) if new]
    return Bank(
        table[opens, 0].astype(np.int64),
        np.cumsum([0, *map(len, distinct)]),
        np.concatenate(distinct, dtype=np.int64),
        np.cumsum(opens) - 1,
        table[:, 1].astype(np.int64),
        np.ascontiguousarray(table[:, 2:]),
    )


def _form_ladders(table: np.ndarray, opens: list[bool]) -> None:
    """Where a modality's gamma goes on doubling, make its decaying kernels powers of one."""
    forms, gammas, rungs = (table[:, column].tolist() for column in (1, 2, 4))
    decays, foot = (table[:, 1] == Form.DECAY).tolist(), 0
    for i, new in enumerate(opens):
        rung = RUNGS.get(gammas[i] / gammas[foot]) if gammas[foot] else None
        if new or not rung or not (decays[i] and decays[foot]):
            foot = i
        else:
            forms[foot] = forms[i] = Form.RUNG
            gammas[i], rungs[foot], rungs[i] = gammas[foot], 0, rung
    table[:, 1], table[:, 2], table[:, 4] = forms, gammas, rungs
