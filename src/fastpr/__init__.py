"""Fast, exact pattern recognition."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastpr._engine.runtime import runtime_info
from fastpr.distances import knn, pairwise_distances
from fastpr.kernels import pairwise_kernels

if TYPE_CHECKING:
    from fastpr.discriminant import LeastSquaresClassifier, NearestCentroid
    from fastpr.neighbors import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        NearestNeighbors,
    )
    from fastpr.selective import (
        Modality,
        RelevanceKernelMachine,
        RelevanceKernelMachineCV,
        SupportKernelMachine,
        SupportKernelMachineCV,
        selectivity_path,
    )
    from fastpr.svm import SVC

__all__ = [
    "SVC",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LeastSquaresClassifier",
    "Modality",
    "NearestCentroid",
    "NearestNeighbors",
    "RelevanceKernelMachine",
    "RelevanceKernelMachineCV",
    "SupportKernelMachine",
    "SupportKernelMachineCV",
    "knn",
    "pairwise_distances",
    "pairwise_kernels",
    "runtime_info",
    "selectivity_path",
]

# These load on first use, because importing scikit-learn takes most of a second.
_ESTIMATOR_MODULES = ("svm", "neighbors", "discriminant", "selective")
_OTHER_MODULES = ("dask", "datasets", "plot")


def __getattr__(name: str) -> Any:
    if name in _ESTIMATOR_MODULES + _OTHER_MODULES:
        return import_module(f"fastpr.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("fastpr")
    for module in _ESTIMATOR_MODULES if name in __all__ else ():
        if found := getattr(import_module(f"fastpr.{module}"), name, None):
            return globals().setdefault(name, found)
    raise AttributeError(f"module 'fastpr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
