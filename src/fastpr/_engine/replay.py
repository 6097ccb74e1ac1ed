"""The short path for small dense input, where setting up costs more than the arithmetic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.rows import FLOAT32_RANGE, FLOAT64
from fastpr._engine.runtime import core_for

_LOW, _HIGH = FLOAT32_RANGE


class Job(NamedTuple):
    """Work that is set up for whatever the `inputs` will hold."""

    inputs: tuple[np.ndarray, ...]
    run: Callable[[], Any]


class Replay:
    """Keeps the last job, and runs it again on each new input."""

    def __init__(self) -> None:
        self._idle: list[tuple] = []

    def run(self, tables: tuple, prepare: Callable[..., Job | None], *key: Any) -> Any:
        """The result of the job `prepare(*key)`, which is made anew when `key` changes.

        None sends the caller down the general path, as does any unusual value in the tables.
        """
        try:
            entry = self._idle.pop()  # which is atomic, so no two threads share a job
        except IndexError:
            entry = (None,)
        if entry[0] != key:
            job = prepare(*key)
            inputs = job.inputs if job else ()
            slots = [(a, a.reshape(-1), core_for(a.dtype).magnitudes) for a in inputs]
            entry = (key, list(enumerate(slots)), job)
        _, slots, job = entry
        for position, (array, values, magnitudes) in slots:
            array[...] = tables[position]
            smallest, largest = magnitudes(values)
            if not (smallest >= _LOW and largest <= _HIGH):
                job = None
        result = job and job.run()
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

    return Job((row,), run)
