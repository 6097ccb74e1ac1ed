"""A filter that scans rows rounded to bytes.

Each row x is clipped to a box, giving P(x), and that is rounded to a grid, giving x'. Write
r(x) = |P(x) - x'| and c(x) = |x - P(x)|, both measured row by row. Clipping to a convex set
brings no two points further apart, so with the triangle inequality

    |q' - x'|  <=  |P(q) - P(x)| + r(q) + r(x)  <=  |q - x| + r(q) + max r
    |q - x|    <=  |q' - x'| + r(q) + max r + c(q) + c(x).

These are the two promises of `_native/shortlist.pxi`. An outlier has a large c, which the
first of them ignores, so it cannot spoil the filter for other rows.

Where a few columns or values are much wider than the rest, rows are first mixed by an
orthogonal map, which changes no distance and lets all columns share a finer grid.
"""

from typing import Any

import numpy as np

from fastpr._engine.comparison import Comparison
from fastpr._engine.rows import FLOAT32, native_rows, run_pass, sample_rows, squared_norms
from fastpr._engine.runtime import core_for
from fastpr._engine.source import Source, coded_source

SAMPLE = (4, 256)  # parts, and rows in each
HEADROOM = 1.1
MIXED_EXTENT = 3.6  # in standard deviations of a long row's mixed columns
COVERED = 0.94  # the share of rows that are no longer than that one
MIXING_GAIN = 1.3  # the least by which mixing must refine the grid
MARGIN = 1.001  # for the rounding in the measured norms themselves


def choose_grid(rows: np.ndarray, limit: int) -> tuple[np.ndarray, float, bool]:
    """A centre, a step, and whether to mix. What only one part of a sample reaches is cut."""
    n_parts, size = SAMPLE[0], min(SAMPLE[1], -(-len(rows) // SAMPLE[0]))
    sample = sample_rows(rows, n_parts * size)
    parts = sample.reshape(n_parts, size, -1)
    low = np.sort(parts.min(axis=1), axis=0)[1].astype(np.float64)
    high = np.sort(parts.max(axis=1), axis=0)[-2].astype(np.float64)
    centre, extent = low / 2 + high / 2, float((high / 2 - low / 2).max())
    if extent <= limit + 1 and np.array_equal(sample[:16], np.rint(sample[:16])):
        return np.rint(centre), 2.0 ** -int(np.log2((limit + 1) / (extent + 1))), False
    middle = np.median(parts.mean(axis=1, dtype=np.float64), axis=0).astype(rows.dtype)
    # Mixing spreads a longer row's few large values thinly, so little of it is cut.
    radius = np.sqrt(np.sort(squared_norms(sample - middle))[int(COVERED * (len(sample) - 1))])
    mixed_extent = radius * min(1, MIXED_EXTENT / np.sqrt(rows.shape[1]))
    if 0 < MIXING_GAIN * mixed_extent < extent:
        return middle, HEADROOM * mixed_extent / limit, True
    return centre, HEADROOM * extent / limit, False


class Codes:
    def __init__(self, rows: np.ndarray, n_threads: int):
        core, width = core_for(rows.dtype), rows.shape[1]
        with np.errstate(all="ignore"):
            centre, step, mixed = choose_grid(rows, core.CODE_LIMIT)
        self.n_stages = ((width - 1) | 3).bit_length() if mixed else 0
        self.centre, self.scales = np.zeros((2, width + core.VECTOR_LANES), rows.dtype)
        self.centre[:width], self.scales[:width] = centre, 1 / step if step > 1e-30 else 1
        self.step = 1 / float(self.scales[0])
        # Scrambled signs keep correlated columns from mixing back into one.
        self.scales[np.arange(len(self.scales)) ** 2 * 40503 % 65537 > 32768] *= -1
        self.words, rounding, self.clipped = self._encode(rows, False, n_threads)
        self.rounding = rounding.max()

    def _encode(self, rows: np.ndarray, is_query: bool, n_threads: int) -> tuple:
        words = np.empty((len(rows), (rows.shape[1] + 3) // 4 + 1), np.int32)
        errors = np.empty((2, len(rows)))
        coding = core_for(rows.dtype).Coding(
            native_rows(rows), self.centre, self.scales, self.n_stages, words, errors, is_query
        )
        run_pass(coding, rows, n_threads)
        errors *= MARGIN * self.step
        return words, errors[0], errors[1]

    def filter(self, comparison: Comparison, n_threads: int) -> tuple[Source, dict[str, Any]]:
        """The source for the comparison's queries, and its promise."""
        queries = comparison.right.proxy
        words, rounding, clipped = self._encode(queries, True, n_threads)
        # Each step on the way to a code rounds a row whose norm the box bounds.
        width = queries.shape[1] + 3
        longest = 128 * self.step * (width if self.n_stages else np.sqrt(width))
        arithmetic = (2 + 2 * self.n_stages) * np.finfo(FLOAT32).eps * longest
        return coded_source(self.words, words, n_threads), {
            "grow": 1 + 1e-6 + comparison.exact_growth(),
            "slack": comparison.slack + self.rounding + 2 * arithmetic,
            "unit": np.sqrt(2) * self.step,
            "lift": 1.0,
            "query_slack": rounding,
            "query_clipped": clipped,
            "row_clipped": self.clipped,
        }
