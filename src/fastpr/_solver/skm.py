"""The Support Kernel Machine: minimise SVM(r) + mu^2 * sum(r) / 2 over weights r in [0, 1].

That function is convex. It is minimised over candidate kernels, by Newton steps or by the
interior-point method. The other kernels are looked at now and then, and always before stopping.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpr._solver import saddle
from fastpr._solver.algebra import dot
from fastpr._solver.duals import Duals
from fastpr._solver.families import Family
from fastpr._solver.newton import Newton
from fastpr._solver.weighted import Point, Selection, WeightedSvm

SPARE_CANDIDATES = 64  # the least number beyond those in use
SPARE_SHARE = 0.01  # and the least share of all kernels
DIRECT_SPARE = 1000  # beyond so many, factoring their matrix costs more than a restart
RECHECK = 0.3  # all kernels are looked at when the gap falls to this share; later if many
NEWTON_SOLVES = 60  # after so many, the interior-point method takes over if it costs no more
SOLVE_OVERHEAD = 5e7  # in multiply-adds
INTERIOR_STEPS = 25
WARM_GAP, WARM_DAMPING = 2e-3, 5e-3  # what to expect of a start from nearby solutions
LANDING_PATIENCE = 8  # interior points in a row that may fail to halve the gap
PATIENCE = 100  # steps without progress


def objective(point: Point, mu: float) -> float:
    t = point.lengths
    return float(np.where(t <= mu, mu * t, (mu**2 + t**2) / 2).sum()) + point.loss


def bound(total: float, norms: np.ndarray, mu: float) -> float:
    """The dual objective."""
    return total - float(np.maximum(norms - mu**2, 0).sum()) / 2


def shrinkage(total: float, weights: np.ndarray, norms: np.ndarray, mu: float) -> float:
    """What to divide alpha by, and to multiply the weights by, for a better bound on one model.

    With a large mu, a norm that is a hair above mu^2 costs far more than removing that hair.
    """
    factor = max(float(np.sqrt(max(norms.max(), 0))) / mu, 1.0)
    fits = factor * float(weights.max()) <= 1
    return factor if fits and total / factor > bound(total, norms, mu) else 1.0


def empty_model(duals: Duals) -> tuple[np.ndarray, np.ndarray]:
    """An alpha that is optimal when no kernel has weight, and the intercepts."""
    positive, negative = duals.totals(duals.upper), -duals.totals(duals.lower)
    tied = np.abs(positive - negative) <= 1e-12 * positive
    smaller = np.minimum(positive, negative)
    alpha = duals.upper * duals.spread(np.where(tied, 1, smaller / positive))
    alpha += duals.lower * duals.spread(np.where(tied, 1, smaller / negative))
    return alpha, np.where(tied, 0.0, np.sign(positive - negative))


class SupportPath:
    """Solves for one mu after another, each time from where it last stopped."""

    def __init__(self, family: Family, svm: WeightedSvm, tol: float, max_iter: int):
        self.family, self.svm, self.duals = family, svm, svm.duals
        self.tol, self.max_iter = tol, max_iter
        self.full_alpha, self.empty_intercepts = empty_model(svm.duals)
        self.empty_loss = dot(svm.signs, self.full_alpha) / svm.duals.n_problems
        self.n_usable = int(np.count_nonzero(family.sizes))
        self.part: Any = None
        self.kernels = np.zeros(0, np.int64)
        self.tried_interior = False  # on the present candidates
        self.history: list[tuple[float, Selection]] = []  # the last two, with their mu

    def solve(self, mu: float, report: Callable[[float], None] | None = None) -> Selection:
        self.mu, self.newton = mu, Newton(self.svm, mu, self.tol)
        opening = self.resume() if self.history else self.open()
        found = opening if isinstance(opening, Selection) else self.run(opening, report)
        self.history = [*self.history[-1:], (mu, found)] if found.weights.any() else []
        return found

    def resume(self) -> Point:
        """Start where the last two solutions point, taking each weight as linear in 1 / mu."""
        (last_mu, last), (first_mu, first) = self.history[-1], self.history[0]
        weights = last.weights * (last_mu / self.mu)
        if first_mu != last_mu:
            ahead = (1 / self.mu - 1 / last_mu) / (1 / last_mu - 1 / first_mu)
            weights = last.weights + min(ahead, 2) * (last.weights - first.weights)
        weights = self.focus(weights.clip(0, 1), last.norms)
        self.newton.start_from(WARM_GAP, WARM_DAMPING)
        return self.interior() or self.newton.solve(self.part, weights, anchor=True)

    def focus(self, weights: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """Make candidates of the kernels in use and the likeliest others. Gives weights."""
        n_active = int(np.count_nonzero(weights))
        count = n_active + max(SPARE_CANDIDATES, n_active, int(SPARE_SHARE * self.n_usable))
        if saddle.is_direct(self.family, self.duals):
            count = self._affordable(min(count, n_active + max(n_active, DIRECT_SPARE)))
        scores = np.where(weights > 0, np.inf, np.where(self.family.sizes > 0, norms, -np.inf))
        chosen = np.argsort(-scores, kind="stable")[: min(count, self.n_usable)]
        kernels, self.tried_interior = np.sort(chosen), False
        if not np.array_equal(kernels, self.kernels):
            self.part = self.family.focus(kernels, self.duals, self.svm.cache_bytes, self.part)
        self.kernels = kernels
        return weights[self.kernels]

    def _affordable(self, count: int) -> int:
        """Each change of candidates restarts the interior-point method, so take many."""
        count = max(count, min(8 * len(self.duals.rows), DIRECT_SPARE))
        cost = saddle.step_cost(self.family, self.duals, count)
        everything = saddle.step_cost(self.family, self.duals, self.n_usable)
        return self.n_usable if everything <= 4 * cost < np.inf else count

    def open(self) -> Point | Selection:
        """A first point, or the empty model if that is plainly optimal."""
        duals, norms = self.duals, self.family.sizes
        duals.ridge = 0.0
        if not 0 < self.n_usable <= SPARE_CANDIDATES or saddle.is_direct(self.family, duals):
            duals.alpha[:] = self.full_alpha
            norms = self.family.norms(duals)
            if norms.max() <= self.mu**2:
                return self.empty(norms, self.empty_loss)
        duals.alpha[:] = 0
        self.focus(0 * norms, norms)
        if point := self.interior():
            return point
        weights = np.minimum(1 / (len(self.kernels) * self.part.sizes), 1)
        # Newton's method is slow to find the overall scale, which this step gets nearly right.
        weights = np.minimum(self.newton.solve(self.part, weights).lengths / self.mu, 1)
        return self.newton.solve(self.part, weights, anchor=True)

    def interior(self) -> Point | None:
        """Solve for the candidates by the interior-point method, if it is its turn."""
        duals, n_solves = self.duals, self.newton.n_solves
        price = INTERIOR_STEPS * saddle.step_cost(self.part, duals, len(self.kernels))
        if self.tried_interior or price == np.inf:
            return None
        if not saddle.is_direct(self.part, duals):
            n_support = np.count_nonzero(duals.alpha) / duals.n_problems
            spent = n_solves * (
                SOLVE_OVERHEAD + 30 * len(self.kernels) * len(duals.rows) * n_support
            )
            if n_solves < NEWTON_SOLVES or spent < price:
                return None
        self.tried_interior, duals.ridge = True, 0.0
        best: tuple = (np.inf, duals.alpha.copy(), None)
        failures = 0
        for weights in saddle.saddle_points(
            self.part, duals, self.full_alpha, self.mu, self.tol, self.svm.n_threads
        ):
            point = self.svm.measure(self.part, weights)
            gap = self.gap(point, point.norms)
            failures = 0 if gap < best[0] / 2 else failures + 1
            if gap < best[0]:
                best = (gap, duals.alpha.copy(), point)
            if gap <= self.tol or failures > LANDING_PATIENCE:
                break
        duals.alpha[:] = best[1]
        self.newton.start_from(best[0])
        return best[2]

    def gap(self, point: Point, norms: np.ndarray) -> float:
        best = min(objective(point, self.mu), self.empty_loss)
        factor = shrinkage(point.total, point.weights, norms, self.mu)
        return max(0.0, 1 - bound(point.total / factor, norms / factor**2, self.mu) / best)

    def widen(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The weights and norms of all kernels."""
        weights, norms = np.zeros((2, len(self.family.sizes)))
        if len(self.kernels) < self.n_usable:
            norms = self.family.norms(self.duals)
        weights[self.kernels], norms[self.kernels] = point.weights, point.norms
        return weights, norms

    def empty(self, norms: np.ndarray, total: float) -> Selection:
        gap = max(0.0, 1 - bound(total, norms, self.mu) / self.empty_loss)
        return Selection(0 * norms, norms, self.empty_intercepts, self.empty_loss, gap, 0, gap)

    def selection(self, point: Point, weights: np.ndarray, norms: np.ndarray) -> Selection:
        value, gap = objective(point, self.mu), self.gap(point, norms)
        factor = shrinkage(point.total, weights, norms, self.mu)
        weights, norms = weights * factor, norms / factor**2
        if self.empty_loss <= value:
            return self.empty(norms, point.total / factor)._replace(shrinkage=factor)
        return Selection(weights, norms, point.intercepts, value, gap, 0, gap, factor)

    def run(self, point: Point, report: Callable[[float], None] | None) -> Selection:
        max_iter = self.max_iter
        best, best_alpha, level, deadline = None, self.duals.alpha, np.inf, PATIENCE
        for n_iter in range(1, max_iter + 1):
            gap, last = self.gap(point, point.norms), n_iter in (max_iter, deadline)
            if gap <= max(level, self.tol) or self.tried_interior or last:
                weights, norms = self.widen(point)
                found = self.selection(point, weights, norms)
                if (
                    best is None
                    or found.gap < 0.9 * best.gap
                    or found.objective < best.objective * (1 - self.tol)
                ):
                    deadline = n_iter + PATIENCE
                if best is None or found.gap < best.gap:
                    best, best_alpha = found, self.duals.alpha.copy()
                if found.gap <= self.tol or n_iter in (max_iter, deadline):
                    break
                if found.gap > gap + self.tol / 10:
                    weights = self.focus(weights, norms)
                    point = point._replace(weights=weights, norms=norms[self.kernels])
                # Shrinking hides how many kernels are wanted, so the plain bound sets the pace.
                plain_gap = 1 - bound(point.total, norms, self.mu) / found.objective
                level = RECHECK * plain_gap * np.sqrt(len(self.kernels) / self.n_usable)
            if report and best:
                report(np.log(min(best.gap, 1)) / np.log(min(self.tol, 0.5)))
            value = min(objective(point, self.mu), self.empty_loss)
            point = self.interior() or self.newton.advance(self.part, point, value)
        assert best is not None
        self.duals.alpha[:] = best_alpha
        return best._replace(n_iter=n_iter)
