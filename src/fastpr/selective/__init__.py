"""Kernel machines that select among modalities."""

from fastpr.selective.cross_validation import RelevanceKernelMachineCV, SupportKernelMachineCV
from fastpr.selective.machines import RelevanceKernelMachine, SupportKernelMachine
from fastpr.selective.modality import Modality
from fastpr.selective.path import selectivity_path

__all__ = [
    "Modality",
    "RelevanceKernelMachine",
    "RelevanceKernelMachineCV",
    "SupportKernelMachine",
    "SupportKernelMachineCV",
    "selectivity_path",
]

# Pickles name this package, so that the files within it are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
