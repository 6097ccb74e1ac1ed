"""The SVM solver: decomposition into small blocks, with shrinking and a finishing step.

Each round picks a working set from every unsolved problem, improves it by SMO on its own
Gram matrix, and updates the gradients by the variables that moved. The problems of a batch
advance together, so a round is three native calls however many there are.

A *source* gives the kernel: `blocks` for Gram matrices, `add_product` for updates, and
`factor`, which is None unless the kernel is linear.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpr._engine.groups import ragged
from fastpr._engine.source import unit_roundoff
from fastpr._engine.tables import tabulated
from fastpr._solver.cache import RowCache, bytes_needed, worth_caching
from fastpr._solver.duals import Duals
from fastpr._solver.finish import Finisher

BLOCK_SIZES = (128, 512)  # the least and most variables in a working set
WHOLE_SIZE = 384  # a problem up to this size is one block
ONE_BLOCK = 768  # the same, if most of its variables will move
TABLE_ROWS = 2500
SPARSE_TABLE_ROWS = 8000  # since each round packs all rows again, however few have moved
PROBE_SIDE = 64  # rows of each class
FEW_SUPPORT = 0.22  # the share of support vectors below which their rows cost less than a table
WAVE_VALUES = 2**21  # the blocks of one round should stay in the last-level cache
BLOCK_REDUCTION = 0.1  # a block is solved to this share of the opening violation
STEPS_PER_MEMBER = 4

SHRINK_EVERY = 3  # rounds
SHRINK_SHARE = 0.6  # shrink if at most this share of the variables would be left
SHRUNK_REDUCTION = 1e-2  # rejoin the others at this share of the violation

STEP_COST = 24  # of an SMO step, for each member, in multiply-adds
ROUND_COST = 4e6


@dataclass
class Solver:
    """Solves batches of duals in place, from whatever alpha and gradient they hold."""

    source: Any
    labels: np.ndarray  # each training row's class
    largest_value: float  # of the kernel
    cache_bytes: float
    max_steps: float = np.inf
    shrinking: bool = True
    report: Callable[[float], None] | None = None  # is told the share that is done
    guide: Any = None  # a rougher source for the blocks, which only propose steps

    def solve(self, duals: Duals, tol: float) -> np.ndarray:
        """Bring every violation below `tol` if possible, and return the step counts."""
        steps = np.zeros(duals.n_problems, np.int64)
        if self._worth_a_table(duals):
            rows = self.labels.argsort(kind="stable")
            return replace(self, source=tabulated(self.source, rows, len(rows))).solve(
                duals, tol
            )
        loads = self._block_sizes(duals) ** 2 / WAVE_VALUES
        if self.cache_bytes and worth_caching(self.source):
            loads = np.maximum(loads, bytes_needed(self.source, duals) / self.cache_bytes)
        numbers, cache = np.ceil(loads.cumsum()), None
        cuts = ((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()
        for start, stop in zip([0, *cuts], [*cuts, len(loads)], strict=True):
            wave = duals.problems(start, stop)
            cache = cache or self._cache_for(wave, duals.rows)
            run = _Wave(self, steps[start:stop], tol, (start, duals.n_problems))
            run.descend(wave, np.full(stop - start, tol), cache)
        return steps

    def solve_for_alpha(self, duals: Duals, tol: float) -> None:
        """The same, for a caller that has no use for the gradient and the steps."""
        if duals.sizes.max() <= ONE_BLOCK and (duals.sizes**2).sum() <= WAVE_VALUES:
            before, members = duals.alpha.copy(), np.arange(len(duals.rows))
            tolerances = np.full(duals.n_problems, tol)
            if self.improve_blocks(duals, members, tolerances, self.max_steps)[1]:
                return
            change = before - duals.alpha
            self.source.add_product(duals.gradient, duals.groups, change, duals.groups)
            duals.gradient += duals.ridge * change
        self.solve(duals, tol)

    def improve_blocks(
        self, duals: Duals, members: np.ndarray, tolerances: np.ndarray, max_steps: Any
    ) -> tuple[np.ndarray, bool]:
        """Run SMO on each problem's members. Gives the steps, and whether they sufficed."""
        offsets, guide = members.searchsorted(duals.offsets), self.guide or self.source
        matrices, starts = guide.blocks(ragged(duals.rows[members], offsets))
        allowed = STEPS_PER_MEMBER * (offsets[1:] - offsets[:-1] + 256)
        steps = np.minimum(allowed, max_steps).astype(np.int64)
        blocks = guide.core.BlockSolver(
            duals.alpha, duals.gradient, duals.lower, duals.upper, duals.ridge
        )
        blocks.run(matrices, starts, members, offsets, tolerances, steps, self.source.n_threads)
        return steps, bool((steps < allowed).all())

    def shortfall(self, duals: Duals) -> float:
        """The largest violation, or the effect of the kernel's rounding if that is more."""
        highest, lowest, _ = duals.survey()
        return float(np.maximum(highest - lowest, self.noise(duals)).max())

    def noise(self, duals: Duals) -> np.ndarray:
        """By problem, how much the kernel's rounding blurs a gradient."""
        rounding = 4 * unit_roundoff(self.source.dtype) * self.largest_value
        return rounding * np.sqrt(duals.totals(duals.alpha**2))

    def _worth_a_table(self, duals: Duals) -> bool:
        """Whether one triangle of all values costs less than the rounds' blocks and rows."""
        source, n_rows = self.source, len(self.labels)
        most = TABLE_ROWS * worth_caching(source)
        if source.factor is None and source.packs_slowly:
            most = SPARSE_TABLE_ROWS
        return (
            n_rows <= most
            and n_rows**2 * source.dtype.itemsize <= self.cache_bytes
            and max(WHOLE_SIZE, 0.8 * n_rows) < len(duals.rows)
            and not duals.alpha.any()
            and not self._few_will_move(duals)
        )

    def _few_will_move(self, duals: Duals) -> bool:
        """By a sample: the smaller its share of support vectors, the slower they grow."""
        if duals.n_problems > 1 or self.source.packs_slowly:
            return False
        sides = np.flatnonzero(duals.upper > 0), np.flatnonzero(duals.lower < 0)
        sample = np.concatenate([side[:: 1 + len(side) // PROBE_SIDE] for side in sides])
        part = duals.take(np.sort(sample))
        self.improve_blocks(part, np.arange(len(sample)), np.array([0.1]), np.inf)
        share = int(np.count_nonzero(part.alpha)) / len(sample)
        return share * (len(sample) / len(duals.rows)) ** (1 - share) < FEW_SUPPORT

    def _block_sizes(self, duals: Duals) -> np.ndarray:
        if duals.sizes.max() <= WHOLE_SIZE:
            return duals.sizes
        n_free = np.diff(duals.free.nonzero()[0].searchsorted(duals.offsets))
        sizes = np.maximum(duals.sizes // 8, 2 * n_free)
        sizes = np.minimum((sizes // 32 * 32).clip(*BLOCK_SIZES), duals.sizes)
        return np.where(duals.sizes <= WHOLE_SIZE, duals.sizes, sizes)

    def _cache_for(self, duals: Duals, rows: np.ndarray) -> RowCache | None:
        if (
            worth_caching(self.source)
            and duals.sizes.max() > WHOLE_SIZE
            and bytes_needed(self.source, duals).sum() <= 2 * self.cache_bytes
        ):
            return RowCache(
                self.source, np.bincount(rows).nonzero()[0], self.labels, self.cache_bytes
            )
        return None


class _Wave:
    """The descent of as many problems as fit in the processor's cache together."""

    def __init__(self, solver: Solver, steps: np.ndarray, tol: float, place: tuple[int, int]):
        self.solver, self.source, self.steps = solver, solver.source, steps
        self.tol, self.place = tol, place
        self.stopped = np.zeros(len(steps), bool)

    def descend(self, duals: Duals, goals: np.ndarray, cache: RowCache | None) -> None:
        """Iterate until each violation is below its goal, or cannot be lowered."""
        ages = np.zeros(len(duals.rows), np.uint8)
        block_sizes = self.solver._block_sizes(duals)
        finisher = Finisher(self.source, duals)
        stalled, spent = finisher.stalled, finisher.spent
        rounds = 0
        while True:
            levels = duals.survey()
            highest, lowest = levels[0], levels[1]
            violations = np.maximum(highest - lowest, 0)
            unsolved = (violations >= goals) & ~stalled & (self.steps < self.solver.max_steps)
            if not unsolved.any():
                return
            self._report(np.where(unsolved, violations, goals))
            rounds += 1

            if rounds % SHRINK_EVERY == 0:
                kept = self._unsettled(duals, highest, lowest, unsolved)
                if kept is not None:
                    nearer = np.maximum(goals, SHRUNK_REDUCTION * violations)
                    self._descend_on(duals, kept, nearer, unsolved, cache)
                    spent += ROUND_COST
                    continue

            before, members = finisher.step_in(unsolved, goals, violations), None
            if finished := before is not None:
                members = np.arange(len(ages))
            else:
                duals.native.choose(
                    block_sizes * unsolved, ages, levels, rounds, self.source.n_threads
                )
                members = (ages > 0).nonzero()[0]
                before = duals.alpha[members]
                whole = block_sizes == duals.sizes
                partial = np.maximum(goals / 2, BLOCK_REDUCTION * violations)
                allowed = self.solver.max_steps - self.steps
                steps = self.solver.improve_blocks(
                    duals, members, np.where(whole, goals, partial), allowed
                )[0]
                self.steps += steps
                stalled |= unsolved & (steps == 0)
                spent += steps * STEP_COST * (block_sizes + 200) + ROUND_COST / unsolved.sum()
            change = before - duals.alpha[members]
            moved, change = members[change != 0], change[change != 0]
            left = duals.groups_at(moved)
            (cache or self.source).add_product(duals.gradient, left, change, duals.groups)
            if duals.ridge:
                duals.gradient[moved] += duals.ridge * change
            if not finished:
                spent += self.source.cost * block_sizes**2 + duals.sizes * (
                    self.source.cost * left.sizes
                    if self.source.factor is None
                    else self.source.row_cost + 200
                )

    def _unsettled(
        self, duals: Duals, highest: np.ndarray, lowest: np.ndarray, unsolved: np.ndarray
    ) -> np.ndarray | None:
        """The variables that are part of some violating pair, if those are few enough."""
        if not self.solver.shrinking or duals.sizes[unsolved].max() <= WHOLE_SIZE:
            return None
        rises = duals.gradient >= duals.spread(np.where(unsolved, lowest, np.inf))
        falls = duals.gradient <= duals.spread(np.where(unsolved, highest, -np.inf))
        kept = np.flatnonzero(
            rises & (duals.alpha < duals.upper) | falls & (duals.alpha > duals.lower)
        )
        return kept if len(kept) <= SHRINK_SHARE * duals.sizes[unsolved].sum() else None

    def _descend_on(
        self,
        duals: Duals,
        kept: np.ndarray,
        goals: np.ndarray,
        unsolved: np.ndarray,
        cache: RowCache | None,
    ) -> None:
        """Descend on some variables, then bring the others' gradients up to date."""
        part = duals.take(kept)
        self.descend(part, goals, cache or self.solver._cache_for(part, part.rows))
        change = duals.alpha[kept] - part.alpha
        moved = change.nonzero()[0]
        duals.alpha[kept], duals.gradient[kept] = part.alpha, part.gradient
        stale = duals.spread(unsolved)
        stale[kept] = False
        others = stale.nonzero()[0]
        gradient = duals.gradient[others]
        (cache or self.source).add_product(
            gradient, part.groups_at(moved), change[moved], duals.groups_at(others)
        )
        duals.gradient[others] = gradient

    def _report(self, violations: np.ndarray) -> None:
        if self.solver.report is not None:
            left = np.log(np.maximum(violations / self.tol, 1)) / np.log1p(2 / self.tol)
            first, total = self.place
            self.solver.report((first + np.maximum(1 - left, 0).sum()) / total)
