"""The description of one way of seeing the objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastpr._estimator import Estimator

KERNEL_NAMES = (
    "linear",
    "poly",
    "polynomial",
    "rbf",
    "laplacian",
    "chi2",
    "cosine",
    "precomputed",
)
STANDARDISED = ("linear", "poly", "polynomial", "rbf", "laplacian")
WITHOUT_GAMMA = ("linear", "cosine", "precomputed")


class Modality(Estimator):
    """Some columns of the data, and the kernels through which they are seen.

    Parameters
    ----------
    columns : int, str, slice, list, boolean mask or callable
        Anything that `ColumnTransformer` accepts.
    kernel : str, callable or list of those, default="rbf"
        "linear", "poly", "rbf", "laplacian", "chi2", "cosine" or "precomputed". A callable
        takes two arrays of objects and returns their kernel matrix; the arrays are 1-D if
        `columns` is a single name or position. A kernel that proves asymmetric or
        indefinite is an error.
    gamma : "scale", float or list of those, default="scale"
        Each value gives a kernel of its own. "scale" is as in `SVC`, on the standardised
        columns; for a distance and for "chi2" it is one over the mean training distance.
    degree : int, default=3
    coef0 : float, default=0
        Of the polynomial kernel.
    distance : str or callable, optional
        A metric of `pairwise_distances`, "precomputed", or a callable as for `kernel`. It
        takes the place of `kernel`, and gives ``exp(-gamma * distance)``. Negative
        eigenvalues are clipped on the training rows, and new rows get the same linear map.
    standardize : "auto" or bool, default="auto"
        Whether to scale the columns to mean 0 and variance 1 on the training rows. "auto"
        does so for the linear, polynomial, RBF and Laplacian kernels.
    allow_missing : bool, default=False
        Whether an object may lack all of these columns. It then sits at the centre of the
        feature space.
    ids : int or str, optional
        Needed with "precomputed", where `columns` hold each object's values against a set
        of reference objects. This column says which of those each training row is: a
        position within `columns`, or the name of one of them. Prediction does not read it.
    """

    def __init__(
        self,
        columns: Any,
        *,
        kernel: Any = "rbf",
        gamma: Any = "scale",
        degree: int = 3,
        coef0: float = 0,
        distance: Any = None,
        standardize: bool | str = "auto",
        allow_missing: bool = False,
        ids: Any = None,
    ):
        self.columns = columns
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.distance = distance
        self.standardize = standardize
        self.allow_missing = allow_missing
        self.ids = ids


class Recipe(NamedTuple):
    """One kind of kernel on a modality, at one or more widths."""

    owner: int  # the modality's position
    name: Any
    modality: Modality
    columns: np.ndarray
    kind: Any  # a kernel's or a distance's name or function
    gammas: list
    standardize: bool
    labels: list  # a name for each width

    @property
    def is_distance(self) -> bool:
        return self.modality.distance is not None


def _listed(value: Any) -> list:
    values = value if isinstance(value, (list, tuple, np.ndarray)) else [value]
    # NumPy's scalars are slow to compare and to print.
    return list(map(float, values) if set(map(type, values)) == {np.float64} else values)


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


@lru_cache(maxsize=256)
def _suffixes(*gammas: Any) -> list[str] | None:
    """For the names of their kernels; None unless they are valid. Modalities share them."""
    if not all(g == "scale" if isinstance(g, str) else _is_positive(g) for g in gammas):
        return None
    return [f"(gamma={g})" if isinstance(g, str) else f"(gamma={g:.4g})" for g in gammas]


def recipes_of(owner: int, name: Any, modality: Modality, columns: np.ndarray) -> list[Recipe]:
    """Validate a modality, and expand its lists."""
    kinds, gammas = _listed(modality.kernel), _listed(modality.gamma)
    _check(modality, kinds)
    suffixes = all(kind.__hash__ for kind in set(map(type, gammas))) and _suffixes(*gammas)
    if not suffixes:
        raise ValueError(f'gamma must be "scale" or positive, got {modality.gamma!r}.')
    by_distance, recipes = modality.distance is not None, []
    for kind in [modality.distance] if by_distance else kinds:
        widths = (
            gammas if by_distance or not (callable(kind) or kind in WITHOUT_GAMMA) else [1.0]
        )
        labels = [name]
        if len(kinds) > 1 or len(widths) > 1:
            title = getattr(kind, "__name__", type(kind).__name__) if callable(kind) else kind
            label = f"{name}:{title}"
            labels = [label + suffix for suffix in suffixes] if len(widths) > 1 else [label]
        standardize = bool(modality.standardize)
        if modality.standardize == "auto":
            standardize = not by_distance and kind in STANDARDISED
        if kind == "precomputed" and standardize:
            raise ValueError('"precomputed" values cannot be standardised.')
        if kind == "precomputed" and modality.ids is None:
            raise ValueError(
                '"precomputed" values need `ids`: the column that says which of `columns` '
                "belongs to each training row."
            )
        recipes.append(
            Recipe(owner, name, modality, columns, kind, widths, standardize, labels)
        )
    return recipes


def _check(modality: Modality, kinds: list) -> None:
    if not kinds or not all(
        callable(k) or (isinstance(k, str) and k in KERNEL_NAMES) for k in kinds
    ):
        raise ValueError(
            f"kernel must be a callable or one of {KERNEL_NAMES}, got {modality.kernel!r}."
        )
    if not isinstance(modality.degree, int | Integral) or modality.degree < 1:
        raise ValueError(f"degree must be a positive integer, got {modality.degree!r}.")
    if not (modality.coef0 == 0 or _is_positive(modality.coef0)):
        raise ValueError(f"coef0 must not be negative, got {modality.coef0!r}.")
    if modality.standardize not in ("auto", True, False):
        raise ValueError(f'standardize must be "auto" or a bool, got {modality.standardize!r}.')
    if modality.allow_missing not in (True, False):
        raise ValueError(f"allow_missing must be a bool, got {modality.allow_missing!r}.")
    if modality.distance is not None:
        if not (callable(modality.distance) or isinstance(modality.distance, str)):
            raise ValueError(
                f"distance must be a name or a callable, got {modality.distance!r}."
            )
        if kinds != ["rbf"]:
            raise ValueError("Give either kernel or distance, not both.")


@contextmanager
def naming(name: Any) -> Iterator[None]:
    """Put the modality's name into any error."""
    try:
        yield
    except (ValueError, TypeError, IndexError, KeyError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        text = " ".join([str(error), *getattr(error, "__notes__", ())])
        raise kind(f"Modality {name!r}: {text}") from error
    except Exception as error:
        error.add_note(f"This happened in the modality {name!r}.")
        raise
