"""Fast, exact pattern recognition."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastpr._engine.runtime import runtime_info
from fastpr.distances import knn, pairwise_distances
from fastpr.kernels import pairwise_kernels

if TYPE_CHECKING:
    from fastpr.neighbors import KNeighborsClassifier
    from fastpr.selective import Modality, RelevanceKernelMachine, SupportKernelMachine
    from fastpr.svm import SVC

__all__ = [
    "SVC",
    "KNeighborsClassifier",
    "Modality",
    "RelevanceKernelMachine",
    "SupportKernelMachine",
    "knn",
    "pairwise_distances",
    "pairwise_kernels",
    "runtime_info",
]

# Estimators load on first use, because importing scikit-learn takes most of a second.
_LAZY_MODULES = {
    "KNeighborsClassifier": "neighbors",
    "SVC": "svm",
    "Modality": "selective",
    "RelevanceKernelMachine": "selective",
    "SupportKernelMachine": "selective",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'fastpr' has no attribute {name!r}")
    return getattr(import_module(f"fastpr.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
