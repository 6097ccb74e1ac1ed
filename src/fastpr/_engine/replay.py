"""The short path for one dense row, where setting up costs more than the arithmetic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.rows import FLOAT32_RANGE, FLOAT64
from fastpr._engine.runtime import core_for

_LOW, _HIGH = FLOAT32_RANGE


class Job(NamedTuple):
    """Work that is set up for whatever `row` will hold."""

    row: np.ndarray
    run: Callable[[], Any]


class Replay:
    """Keeps the last job, and runs it again on each new input."""

    def __init__(self) -> None:
        self._idle: list[tuple] = []

    def run(self, row: np.ndarray, prepare: Callable[..., Job | None], *key: Any) -> Any:
        """The result of the job `prepare(*key)`, which is made anew when `key` changes.

        None sends the caller down the general path, as does any unusual value in the row.
        """
        try:
            entry = self._idle.pop()  # which is atomic, so no two threads share a job
        except IndexError:
            entry = (None,)
        if entry[0] != key:
            job = prepare(*key)
            entry = (key, job, job and core_for(job.row.dtype).magnitudes)
        (_, job, magnitudes), result = entry, None
        if job:
            job.row[...] = row
            smallest, largest = magnitudes(job.row[0])
            result = job.run() if smallest >= _LOW and largest <= _HIGH else None
        self._idle.append(entry)
        return result


def summing_job(row: np.ndarray, sums: np.ndarray, add: Callable, offsets: np.ndarray) -> Job:
    """Gives `offsets` plus what `add` adds to `sums`, if that is finite."""
    magnitudes, flat = core_for(FLOAT64).magnitudes, sums.reshape(-1)

    def run() -> np.ndarray | None:
        sums.fill(0)
        add()
        np.add(flat, offsets, flat)
        return sums.copy() if magnitudes(flat)[1] >= 0 else None

    return Job(row, run)
