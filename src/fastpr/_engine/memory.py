"""Large arrays. What cannot fit is refused at once, instead of being killed halfway."""

import os
from functools import cache
from pathlib import Path

import numpy as np

SURELY_FITS = 2**28


@cache
def memory_limit() -> int:
    """The machine's memory, or the container's share of it."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = Path("/sys/fs/cgroup/memory.max")
    share = container.read_text().strip() if os.access(container, os.R_OK) else "max"
    return limit if share == "max" else min(limit, int(share))


def require_memory(n_bytes: float, purpose: str) -> None:
    if n_bytes > SURELY_FITS and n_bytes > memory_limit():
        raise MemoryError(
            f"{n_bytes / 1e9:,.1f} GB are needed for {purpose}, "
            f"but this machine has {memory_limit() / 1e9:,.1f} GB."
        )


def written_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """For threads to add to. A page that is read before it is written stalls them all."""
    return np.full(shape, 0.0)
