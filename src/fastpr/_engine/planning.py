"""Which filter finds neighbours soonest. Costs count vector multiply-adds."""

from collections.abc import Container

import numpy as np

from fastpr._engine import tree
from fastpr._engine.bank import Kernel, Measure
from fastpr._engine.metrics import Prepared
from fastpr._engine.rows import FLOAT32, is_sparse, sample_rows
from fastpr._engine.runtime import core_for
from fastpr._engine.source import measured_source

HIT_COST = 60  # of shortlisting a row
PROBE = (48, 1024, 8)  # queries, rows and neighbours, to estimate the dimension from
PROBE_COST = 4e6


def choose_method(
    rows: Prepared, measure: Measure, n_queries: int, k: int, built: Container[str]
) -> str:
    """One of "scan", "codes" and "tree". What is in `built` costs nothing to build."""
    if is_sparse(rows.proxy) or rows.marked:
        return "scan"
    (n_rows, width), core = rows.proxy.shape, core_for(rows.proxy.dtype)
    hits = n_queries * k * np.log(2 + n_rows / k) * HIT_COST

    def scan_cost(lanes: int, depth: float) -> float:
        return n_rows * -(-n_queries // lanes) * (depth + 3) + hits

    def tree_cost(dimension: float) -> float:
        # The rows in the leaves that a ball around the k nearest touches.
        reach = k ** (1 / dimension) + 0.9 * core.LEAF_ROWS ** (1 / dimension)
        visited = min(n_rows, 1.5 * reach**dimension)
        building = 0 if "tree" in built else n_rows * 45 * np.log2(2 + n_rows / 32) + 1e6
        return building + n_queries * (visited * (2 + 6 * width / core.VECTOR_LANES) + 250 * k)

    costs = {"scan": scan_cost(core.VECTOR_LANES, width)}
    if core.CODE_GAIN and measure == Measure.SQUARED and 4 < width <= core.MAX_CODED_COLUMNS:
        building = (
            0 if "codes" in built else n_rows * (100 + 40 * width / core.VECTOR_LANES) + 2e6
        )
        costs["codes"] = scan_cost(core_for(FLOAT32).VECTOR_LANES, 1 + width / core.CODE_GAIN)
        costs["codes"] += building + hits + n_queries * k * width * 4 + 1e5
    if measure in tree.MEASURES and width <= tree.MAX_COLUMNS:
        costs["tree"] = tree_cost(width)
        if min(costs.values()) > 2 * tree_cost(1) + PROBE_COST and width > 4:
            costs["tree"] = tree_cost(min(width, _dimension(rows.proxy) * 1.25))
    return min(costs, key=costs.__getitem__)


def _dimension(rows: np.ndarray) -> float:
    """The dimension that the rows fill, from how fast neighbours recede (Levina and Bickel)."""
    n_queries, n_rows, k = PROBE
    sample = sample_rows(rows, min(n_rows, len(rows)))
    if len(sample) < n_queries:
        return rows.shape[1]
    squares = measured_source(sample[:n_queries], sample, Kernel(Measure.SQUARED), 1).matrix()
    nearest = np.sort(squares, axis=1)[:, 1 : k + 1]
    with np.errstate(all="ignore"):
        logs = np.log(nearest[:, -1:] / nearest[:, :-1])
    logs = logs[np.isfinite(logs)]
    return max(1.0, 2 * len(logs) / logs.sum()) if logs.sum() > 0 else rows.shape[1]
