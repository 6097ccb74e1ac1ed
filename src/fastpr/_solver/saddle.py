"""The Support Kernel Machine as a saddle point in (alpha, r), by the interior-point method.

With kernels of low rank the problem is nearly a linear programme. Newton's method then
crawls from kink to kink, while this takes a few dozen steps whatever the data.

With G the products K_i @ alpha and D the damping, a step solves

    (K(r) + D_alpha) @ d_alpha + G.T @ d_r = rhs_alpha
                -G @ d_alpha + D_r @ d_r = rhs_r.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastpr._engine.groups import spans_of
from fastpr._engine.rows import is_sparse, scale_columns, transposed
from fastpr._solver.algebra import Cholesky, SumKeeping, Woodbury, dot, gram, times
from fastpr._solver.duals import Duals
from fastpr._solver.families import Columns, Family
from fastpr._solver.interior import Iterate, interior_path, restore_sum

MAX_VALUES = 2**25  # in the matrices of a step
JITTER = 1e-14
CAUTION = 1e-4  # how much nearer its bound a dual must be, on a second try


def is_direct(family: Family, duals: Duals) -> bool:
    """Whether both sets of variables fold into one matrix of the smaller order."""
    return isinstance(family, Columns) and duals.n_problems == 1


def step_cost(family: Family, duals: Duals, n_kernels: int) -> float:
    """In multiply-adds; infinite if the matrices would be too large."""
    sizes = duals.sizes.astype(float)
    if is_direct(family, duals):
        assert isinstance(family, Columns)
        order, share = min(sizes[0], n_kernels), 1.0
        if is_sparse(family.matrix):
            share = 3 * family.matrix.nnz / np.prod(family.matrix.shape, dtype=float)
        values, cost = order**2, order**3 / 6 + (order / 2 + 400) * share * sizes[0] * n_kernels
    else:
        values = dot(sizes, sizes + 3 * n_kernels) + n_kernels**2
        cost = dot(sizes, sizes**2 / 6 + 30 * sizes * n_kernels + n_kernels**2 / 2)
    return cost + 1e7 * duals.n_problems if values <= MAX_VALUES else np.inf


class _Saddle:
    def __init__(self, family: Family, duals: Duals, mu: float, n_threads: int):
        self.family, self.duals, self.mu, self.n_threads = family, duals, mu, n_threads
        self.signs, self.size = duals.signs, len(duals.rows)

    def _change(self, x: np.ndarray) -> np.ndarray:
        """The part of the ascent that is of second order in x."""
        duals = replace(self.duals, alpha=x[: self.size])
        image, norms = self.family.image(duals, x[self.size :]), self.family.norms(duals)
        return np.concatenate([-image, duals.n_problems / 2 * norms])

    def ascent(self, x: np.ndarray) -> np.ndarray:
        ascent = self._change(x)
        ascent[: self.size] += self.signs
        ascent[self.size :] -= self.duals.n_problems / 2 * self.mu**2
        return ascent

    def bend(self, step: np.ndarray) -> np.ndarray:
        return self._change(step)

    def linearise(self, x: np.ndarray, damping: np.ndarray) -> Callable:
        """Eliminates each problem's alpha, which leaves a system in r."""
        duals, weights = replace(self.duals, alpha=x[: self.size]), x[self.size :]
        products = self.family.products(duals, np.arange(len(weights)), np.arange(self.size))
        values, starts = self.family.source(weights).blocks(duals.groups)
        diagonal = damping[: self.size] + JITTER * dot(weights, self.family.sizes)
        spans = spans_of(duals.offsets)
        systems, whitened = [], np.empty_like(products)
        for span, start, size in zip(spans, starts, duals.sizes, strict=False):
            matrix = values[start : start + size * size].reshape(size, size)
            system = Cholesky(matrix, diagonal[span], self.n_threads)
            sides = np.vstack([products[:, span], np.ones(size)])
            system.whiten(sides)
            ones = sides[-1] / np.sqrt(dot(sides[-1], sides[-1]))
            whitened[:, span] = sides[:-1] - np.outer(times(sides[:-1], ones), ones)
            systems.append(SumKeeping(system, size))
        schur = Cholesky(gram(whitened, self.n_threads), damping[self.size :], self.n_threads)
        sums = duals.totals(duals.alpha)

        def move_alpha(rhs: np.ndarray) -> np.ndarray:
            parts = zip(systems, spans, sums, strict=True)
            return np.concatenate(
                [system.solve(rhs[span], -off) for system, span, off in parts]
            )

        def solve(rhs: np.ndarray) -> np.ndarray:
            d_weights = schur.solve(rhs[self.size :] + times(products, move_alpha(rhs)))
            d_alpha = move_alpha(rhs[: self.size] - times(products, d_weights, True))
            return np.concatenate([d_alpha, d_weights])

        return solve


class _DirectSaddle(_Saddle):
    """G is the columns times their coefficients, so eliminating r only reweights them."""

    @cached_property
    def rows(self) -> np.ndarray:
        assert isinstance(self.family, Columns)
        return self.family.matrix[self.duals.rows]

    @cached_property
    def columns(self) -> np.ndarray:
        return transposed(self.rows)

    def _coef(self, alpha: np.ndarray) -> np.ndarray:
        return times(self.columns, alpha, n_threads=self.n_threads)

    def _image(self, coef: np.ndarray) -> np.ndarray:
        return times(self.rows, coef, n_threads=self.n_threads)

    def _change(self, x: np.ndarray) -> np.ndarray:
        coef = self._coef(x[: self.size])
        return np.concatenate([-self._image(coef * x[self.size :]), coef * coef / 2])

    def linearise(self, x: np.ndarray, damping: np.ndarray) -> Callable:
        size, coef = self.size, self._coef(x[: self.size])
        ratios = coef / damping[size:]
        weights = x[size:] + coef * ratios
        diagonal = damping[:size] + JITTER * dot(x[size:], self.family.sizes)
        system = SumKeeping(
            Woodbury(self.columns, weights, diagonal, self.n_threads)
            if len(coef) < size
            else Cholesky(
                gram(scale_columns(self.rows, np.sqrt(weights)), self.n_threads),
                diagonal,
                self.n_threads,
            ),
            size,
        )

        def solve(rhs: np.ndarray) -> np.ndarray:
            d_alpha = system.solve(
                rhs[:size] - self._image(ratios * rhs[size:]), -x[:size].sum()
            )
            d_weights = rhs[size:] / damping[size:] + ratios * self._coef(d_alpha)
            return np.concatenate([d_alpha, d_weights])

        return solve


def saddle_points(
    family: Family, duals: Duals, full_alpha: np.ndarray, mu: float, tol: float, n_threads: int
) -> Iterator[np.ndarray]:
    """Yield weights, with exact zeros, and set alpha to match, each time closer to optimal.

    `full_alpha` is feasible, with no zero.
    """
    model = (_DirectSaddle if is_direct(family, duals) else _Saddle)(
        family, duals, mu, n_threads
    )
    size, n_kernels, signs = len(duals.rows), len(family.sizes), model.signs
    # The start is between the middle of the box and where no kernel would be wanted.
    strongest = np.sqrt(family.norms(replace(duals, alpha=full_alpha)).max())
    alpha = full_alpha * 0.7 * min(1.0, mu / max(strongest, 1e-300)) ** 0.7
    weights = min(0.5, 30 * dot(signs, alpha) / (duals.n_problems * n_kernels * mu**2))
    x = np.concatenate([alpha, np.full(n_kernels, weights)])
    lower = np.concatenate([duals.lower, np.zeros(n_kernels)])
    upper = np.concatenate([duals.upper, np.ones(n_kernels)])
    units = np.concatenate([np.ones(size), np.full(n_kernels, duals.n_problems * mu**2 / 2)])

    def snapped(point: Iterate, boldness: float = 1.0) -> np.ndarray:
        """A variable goes to its bound if that is relatively nearer than its force is to 0."""
        parts = np.abs(point.x[:size]), point.x[size:]
        typical = np.repeat([dot(part, part) / part.sum() for part in parts], [size, n_kernels])
        typical[:size] *= boldness
        on_lower, on_upper = point.gaps * units < point.forces * typical
        x = np.where(on_lower, lower, np.where(on_upper, upper, point.x.clip(lower, upper)))
        for span in spans_of(duals.offsets):
            restore_sum(x[span], lower[span], upper[span], 0.0)
        duals.alpha[:] = x[:size]
        return x[size:]

    point = None
    for point in interior_path(model, x, lower, upper, units):
        slack = dot(point.gaps, point.forces) / dot(signs, point.x[:size])
        if slack < max(tol / 30, 1e-8) and point.unmet < 0.1:
            yield snapped(point)
            yield snapped(point, CAUTION)  # some duals may belong just off their bounds
    if point is not None:
        yield snapped(point)
