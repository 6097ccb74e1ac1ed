"""Ragged batches: many lists of rows, handled by one native call."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Groups(NamedTuple):
    """Group g is `rows[starts[g]:stops[g]]`; `rows=None` stands for 0, 1, 2, ..."""

    rows: np.ndarray | None
    starts: np.ndarray
    stops: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return self.stops - self.starts

    def some(self, groups: slice) -> Groups:
        return Groups(self.rows, self.starts[groups], self.stops[groups])

    def at(self, positions: slice) -> np.ndarray:
        if self.rows is None:
            return np.arange(positions.start, positions.stop)
        return self.rows[positions]


def ragged(rows: np.ndarray | None, offsets: np.ndarray) -> Groups:
    return Groups(rows, offsets[:-1], offsets[1:])


def whole(count: int, copies: int = 1) -> Groups:
    """All of the first `count` rows, in each of `copies` groups."""
    return Groups(None, np.zeros(copies, np.int64), np.full(copies, count, np.int64))


def bands(count: int, size: int) -> Groups:
    """The first `count` rows, cut into groups of `size`."""
    starts = np.arange(0, count, size)
    return Groups(None, starts, np.minimum(starts + size, count))


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def spans_of(offsets: np.ndarray) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(offsets.tolist())]


def positions_in(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The ranges from each start to its stop, one after another."""
    sizes = stops - starts
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)
