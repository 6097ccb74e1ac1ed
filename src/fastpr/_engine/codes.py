"""A filter that scans rows rounded to bytes.

Each row x is clipped to a box, giving P(x), and that is rounded to a grid, giving x'. Write
r(x) = |P(x) - x'| and c(x) = |x - P(x)|, both measured row by row. Clipping to a convex set
brings no two points further apart, so with the triangle inequality

    |q' - x'|  <=  |P(q) - P(x)| + r(q) + r(x)  <=  |q - x| + r(q) + max r
    |q - x|    <=  |q' - x'| + r(q) + max r + c(q) + c(x).

These are the two promises of `_native/shortlist.pxi`. An outlier has a large c, which the
first of them ignores, so it cannot spoil the filter for other rows.
"""

from typing import Any

import numpy as np

from fastpr._engine.comparison import Comparison
from fastpr._engine.rows import FLOAT32, native_rows, run_pass
from fastpr._engine.runtime import core_for
from fastpr._engine.source import Source, coded_source

MAX_COLUMNS = 8192  # which keeps every sum of codes exact
SAMPLE = (4, 256)  # parts, and rows in each
HEADROOM = 1.1
MARGIN = 1.001  # for the rounding in the measured norms themselves


def choose_grid(rows: np.ndarray, limit: int) -> tuple[np.ndarray, float]:
    """A centre and a step. The box ignores what only one part of a sample reaches."""
    n_parts, size = SAMPLE[0], min(SAMPLE[1], -(-len(rows) // SAMPLE[0]))
    picks = np.arange(n_parts * size) * 2654435761 % len(rows)
    parts = rows[picks].reshape(n_parts, size, -1)
    low = np.sort(parts.min(axis=1), axis=0)[1].astype(np.float64)
    high = np.sort(parts.max(axis=1), axis=0)[-2].astype(np.float64)
    centre, extent = low / 2 + high / 2, float((high / 2 - low / 2).max())
    if extent <= limit + 1 and np.array_equal(parts[0, :16], np.rint(parts[0, :16])):
        return np.rint(centre), 2.0 ** -int(np.log2((limit + 1) / (extent + 1)).clip(0))
    return centre, HEADROOM * extent / limit


class Codes:
    def __init__(self, rows: np.ndarray, n_threads: int):
        core, width = core_for(rows.dtype), rows.shape[1]
        centre, step = choose_grid(rows, core.CODE_LIMIT)
        self.centre, self.scales = np.zeros((2, width + core.VECTOR_LANES), rows.dtype)
        self.centre[:width], self.scales[:width] = centre, 1 / max(step, 1e-30)
        self.step = 1 / float(self.scales[0])
        self.words, rounding, self.clipped = self._encode(rows, False, n_threads)
        self.rounding = rounding.max()

    def _encode(self, rows: np.ndarray, is_query: bool, n_threads: int) -> tuple:
        words = np.empty((len(rows), (rows.shape[1] + 3) // 4 + 1), np.int32)
        errors = np.empty((2, len(rows)))
        coding = core_for(rows.dtype).Coding(
            native_rows(rows), self.centre, self.scales, words, errors, is_query
        )
        run_pass(coding, rows, n_threads)
        errors *= MARGIN * self.step
        return words, errors[0], errors[1]

    def filter(self, comparison: Comparison, n_threads: int) -> tuple[Source, dict[str, Any]]:
        """The source for the comparison's queries, and its promise."""
        queries = comparison.right.proxy
        words, rounding, clipped = self._encode(queries, True, n_threads)
        # Centring and scaling round each value twice, and a code is below 128.
        arithmetic = 2 * 128 * np.finfo(FLOAT32).eps * np.sqrt(queries.shape[1]) * self.step
        return coded_source(self.words, words, n_threads), {
            "grow": 1 + 1e-6 + comparison.exact_growth(),
            "slack": comparison.slack + self.rounding + 2 * arithmetic,
            "unit": np.sqrt(2) * self.step,
            "lift": 1.0,
            "query_slack": rounding,
            "query_clipped": clipped,
            "row_clipped": self.clipped,
        }
