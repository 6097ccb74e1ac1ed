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
    LESSER = 8
    PAIRED = 9
    ANGULAR = 10
    HAVERSINE = 11
    MAHALANOBIS = 12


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


N_RUNGS = 13  # in a ladder; each doubles the rounding error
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


def build_bank(
    kernels: Sequence[Kernel], gammas: Sequence[Sequence[float]], columns: Sequence[np.ndarray]
) -> Bank:
    """For float64 rows. Each kernel is a modality on its columns, with each of its gammas."""
    counts = np.fromiter(map(len, gammas), np.int64, len(gammas))
    table = np.fromiter(chain.from_iterable(kernels), np.float64).reshape(len(kernels), -1)
    modalities = np.arange(len(kernels)).repeat(counts)
    forms, shapes = table[modalities, 1].astype(np.int64), table[modalities, 2:].copy()
    scaled = forms != Form.IDENTITY
    shapes[scaled, 0] = np.fromiter(chain.from_iterable(gammas), np.float64)[scaled]
    _form_ladders(forms, shapes, modalities)
    return Bank(
        table[:, 0].astype(np.int64),
        np.cumsum([0, *map(len, columns)]),
        np.concatenate(columns, dtype=np.int64),
        modalities,
        forms,
        shapes,
    )


def _form_ladders(forms: np.ndarray, shapes: np.ndarray, modalities: np.ndarray) -> None:
    """Make each decaying kernel a rung: of the last one's ladder, if its gamma has doubled."""
    decaying = np.flatnonzero(forms == Form.DECAY)
    digits, powers = np.frexp(shapes[decaying, 0])
    opens = np.ones(len(decaying), bool)
    opens[1:] = (np.diff(modalities[decaying]) != 0) | (np.diff(digits) != 0)
    opens[1:] |= np.diff(powers) <= 0
    rungs = (powers - powers[opens][opens.cumsum() - 1]) % N_RUNGS
    forms[decaying], shapes[decaying, 2] = Form.RUNG, rungs
    shapes[decaying, 0] = np.ldexp(digits, powers - rungs)
