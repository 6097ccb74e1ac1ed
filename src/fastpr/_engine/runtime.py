"""Which compiled code runs, and on how many threads."""

import os
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from fastpr._native.cpu import supported_isas


def _choose_isa() -> str:
    usable = supported_isas()
    isa = os.environ.get("FASTPR_ISA") or usable[0]
    if isa not in usable:
        raise ImportError(f"FASTPR_ISA is {isa!r}, but this processor runs only {usable}.")
    return isa


ISA = _choose_isa()


@cache
def core_for(dtype: np.dtype) -> Any:
    """The native module for a floating-point type, on the chosen vector path."""
    return import_module(f"fastpr._native.core_{ISA}_{dtype.name}")


def _available_cores() -> int:
    cores = os.process_cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every available core, -2 all but one, and so on."""
    if n_jobs is None:
        return _available_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    return min(int(n_jobs), 1024) if n_jobs > 0 else max(1, _available_cores() + 1 + n_jobs)


def runtime_info() -> dict[str, Any]:
    """Describe how fastpr runs in this process.

    Returns
    -------
    dict
        ``"isa"`` is the vector path in use: ``"avx512vnni"``, ``"avx512"``, ``"avx2"``, or
        ``"baseline"`` (SSE2 or NEON). ``"supported_isas"`` lists the values that the variable
        ``FASTPR_ISA`` may take here. ``"threads"`` is what ``n_jobs=None`` means.
    """
    return {"isa": ISA, "supported_isas": supported_isas(), "threads": thread_count(None)}
