"""Exact neighbour search: the choice of a filter, and its fallback."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastpr._engine import codes, tree
from fastpr._engine.bank import Measure
from fastpr._engine.comparison import Comparison, Layout, layout_for, refuse_sparse
from fastpr._engine.groups import Groups, bands, offsets_of, whole
from fastpr._engine.memory import require_memory
from fastpr._engine.metrics import Metric, Prepared
from fastpr._engine.planning import choose_method
from fastpr._engine.replay import Job
from fastpr._engine.rows import FLOAT32, Checked, result_dtype
from fastpr._engine.runtime import core_for

SHARD_ROWS = 4096  # fewer than this are not worth a thread and a merge
BATCH_QUERIES = 2**18  # which bounds the memory for their prepared copies
STRIP_TILES = 8
JOB_VALUES = 2**17  # a longer scan is worth setting up anew, for all threads


class Index:
    """Reference rows, with whatever has been built to search them."""

    def __init__(self, metric: Metric, rows: Checked):
        refuse_sparse(metric, rows)
        self.metric, self.rows = metric.for_rows(rows.matrix), rows
        self._built: dict[Layout, dict[str, Any]] = {}

    def build(self, k: int, n_threads: int) -> None:
        """Build now what a search for as many queries as there are rows would use."""
        built = self._for_layout(layout_for(self.metric, self.rows, self.rows), n_threads)
        self._filter(built, self.rows.matrix.shape[0], k, n_threads)

    def nearest(
        self, queries: Checked | None, k: int, n_threads: int, dtype: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k nearest rows; without queries, each row's k nearest other rows."""
        dtype = dtype or result_dtype(self.rows, queries or self.rows)
        n_queries = (queries or self.rows).matrix.shape[0]
        require_memory(20 * n_queries * k, f"{n_queries} x {k} neighbours")
        parts = []
        for built, comparison in self._comparisons(queries, n_threads):
            method = self._filter(built, n_queries, k, n_threads)
            found = self._nearest(method, comparison, queries is None, k, n_threads)
            parts.append((self._scaled(found[0], comparison), found[1]))
        distances, indices = (
            parts[0] if len(parts) == 1 else map(np.vstack, zip(*parts, strict=True))
        )
        with np.errstate(over="ignore"):
            return distances.astype(dtype, copy=False), indices

    def nearest_job(self, queries: np.ndarray, k: int, n_threads: int) -> Job | None:
        """`nearest` for whatever `queries` will hold, if the metric reads rows as they are."""
        rows, table = self.rows.matrix, Checked(queries, 1, 1)
        layout, dtype = (
            layout_for(self.metric, self.rows, table),
            result_dtype(self.rows, table),
        )
        if type(self.metric) is not Metric or layout != (dtype, False, 1):
            return None
        built, comparison = next(self._comparisons(table, n_threads))
        method = self._filter(built, len(queries), k, n_threads)
        if not isinstance(method, tree.Tree):
            method = None
            if rows.size > JOB_VALUES:
                return None
        shape = (1, len(queries), k)
        distances, indices = np.empty(shape), np.empty(shape, np.int64)
        collector = self._core(method, comparison).Nearest(distances, indices, 2**62)
        search = self._plan(method, comparison, collector, False, whole(len(rows)), k, 1)

        def run() -> tuple[np.ndarray, np.ndarray]:
            search()
            return distances[0].astype(dtype), indices[0].copy()

        return Job(comparison.right.proxy, run)

    def within(
        self, queries: Checked | None, radii: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Flat distances and indices of the rows within each query's radius, and the counts."""
        parts, start = [], 0
        for built, comparison in self._comparisons(queries, n_threads):
            n_queries = comparison.right.proxy.shape[0]
            method = self._filter(built, len(radii), 10, n_threads)
            counts = np.zeros(n_queries, np.int64)
            limits = radii[start : start + n_queries] / comparison.factor
            method = None if comparison.right.marked else method
            collector = self._core(method, comparison).Within(limits, counts)
            shards = whole(self.rows.matrix.shape[0])
            self._plan(method, comparison, collector, queries is None, shards, 0, n_threads)()
            distances, indices = np.empty(counts.sum()), np.empty(counts.sum(), np.int64)
            collector.hand_over(distances, indices)
            parts.append((self._scaled(distances, comparison), indices, counts))
            start += n_queries
        distances, indices, counts = map(np.concatenate, zip(*parts, strict=True))
        dtype = result_dtype(self.rows, queries or self.rows)
        return distances.astype(dtype, copy=False), indices, offsets_of(counts)

    @staticmethod
    def _scaled(distances: np.ndarray, comparison: Comparison) -> np.ndarray:
        if comparison.factor != 1:
            with np.errstate(over="ignore"):
                distances *= comparison.factor
        return distances

    def _for_layout(self, layout: Layout, n_threads: int) -> dict[str, Any]:
        built = self._built.get(layout)
        if built is None:
            built = {"rows": layout.prepare(self.metric, self.rows, n_threads, False)}
            # The first layout is the rows' own; of the others only the latest is kept.
            self._built = dict([*list(self._built.items())[:1], (layout, built)])
        return built

    def _comparisons(self, queries: Checked | None, n_threads: int) -> Any:
        table = queries or self.rows
        layout = layout_for(self.metric, self.rows, table)
        built = self._for_layout(layout, n_threads)
        n_queries = table.matrix.shape[0]
        step = n_queries if queries is None else BATCH_QUERIES
        for start in range(0, n_queries, step):
            batch = (
                table
                if step >= n_queries
                else table._replace(matrix=table.matrix[start : start + step])
            )
            prepared = built["rows"]
            if queries is not None or self.metric.measure == Measure.DOT:
                prepared = layout.prepare(self.metric, batch, n_threads, True)
            yield built, Comparison(self.metric, built["rows"], prepared, layout.scale)

    def _filter(self, built: dict[str, Any], n_queries: int, k: int, n_threads: int) -> Any:
        """Codes, a Tree, or None for the plain scan."""
        name = choose_method(built["rows"], self.metric.tile_measure, n_queries, k, built)
        if name != "scan" and name not in built:
            kind = codes.Codes if name == "codes" else tree.Tree
            built[name] = kind(built["rows"].proxy, n_threads)
        return built.get(name)

    @staticmethod
    def _core(method: Any, comparison: Comparison) -> Any:
        coded = isinstance(method, codes.Codes)
        return core_for(FLOAT32 if coded else comparison.left.proxy.dtype)

    def _plan(
        self,
        method: Any,
        comparison: Comparison,
        collector: Any,
        skip_self: bool,
        shards: Groups,
        k: int,
        n_threads: int,
    ) -> Callable[[], None]:
        queries = comparison.right.proxy
        if isinstance(method, codes.Codes):
            source, promise = method.filter(comparison, n_threads)
            collector.expect(comparison.exact, skip_self, **promise)
        else:
            collector.expect(comparison.exact, skip_self, comparison.growth(), comparison.slack)
            if isinstance(method, tree.Tree):
                own = queries is comparison.left.proxy
                return method.plan(collector, queries, self.metric.tile_measure, own, n_threads)
            source = comparison.sums(n_threads)
        lanes = whole(queries.shape[0], len(shards.starts))
        return source.plan(
            collector, shards, lanes, lane_bytes=2000 + 100 * k, tiles=STRIP_TILES
        )

    def _nearest(
        self, method: Any, comparison: Comparison, skip_self: bool, k: int, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_queries = self.rows.matrix.shape[0], comparison.right.proxy.shape[0]
        method = None if comparison.right.marked else method
        core = self._core(method, comparison)
        # With too few queries to occupy the threads, the rows are divided instead.
        n_shards = (
            1
            if isinstance(method, tree.Tree)
            else n_threads // -(-n_queries // core.PANEL_LANES)
        )
        shards = bands(n_rows, max(SHARD_ROWS, 2 * k, -(-n_rows // max(n_shards, 1))))
        shape = (len(shards.starts), n_queries, k)
        distances, indices = np.empty(shape), np.empty(shape, np.int64)
        if shape[0] > 1:  # the last shard may have fewer than k rows
            distances[-1], indices[-1] = np.inf, n_rows
        # Past this many exact distances, a query would have done better with the plain scan.
        budget = 16 * k + 256 + n_rows // 100 if isinstance(method, codes.Codes) else 2**62
        collector = core.Nearest(distances, indices, budget)
        self._plan(method, comparison, collector, skip_self, shards, k, n_threads)()

        failed = (indices[:, :, 0].min(axis=0) < 0).nonzero()[0]
        distances[:, failed] = 0
        distances, indices = merge_nearest(distances, indices, k)
        if len(failed):
            rest = replace(comparison, right=_some_rows(comparison.right, failed))
            found = self._nearest(None, rest, False, k + skip_self, n_threads)
            distances[failed], indices[failed] = (
                without_self(*found, failed) if skip_self else found
            )
        return distances, indices


def _some_rows(table: Prepared, rows: np.ndarray) -> Prepared:
    terms = None if table.terms is None else table.terms[rows]
    return table._replace(rows=table.rows[rows], proxy=table.proxy[rows], terms=terms)


def without_self(
    distances: np.ndarray, indices: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each list's own row, or else its last."""
    kept = indices != own[:, None]
    kept[kept.all(axis=1), -1] = False
    return distances[kept].reshape(len(own), -1), indices[kept].reshape(len(own), -1)


def merge_nearest(distances: Any, indices: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge sorted lists from shards of consecutive rows, given in the rows' order."""
    if len(distances) == 1:
        return distances[0], indices[0]
    distances, indices = np.hstack(list(distances)), np.hstack(list(indices))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)
