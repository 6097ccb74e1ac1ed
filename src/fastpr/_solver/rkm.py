"""The Relevance Kernel Machine: alternate an SVM solve with r = (mu t^2 + 1) / (mu^2 + mu + 1).

The criterion has many local minima, and the answer is the one that alternation from r = 1
reaches. So that path is followed, not cut short: many of its steps are taken on a cheap local
model of the SVM, as far as the model has been proving accurate.
"""

from collections.abc import Callable

import numpy as np

from fastpr._solver.algebra import dot, times
from fastpr._solver.curvature import MAX_VALUES, curvature
from fastpr._solver.families import Family
from fastpr._solver.weighted import Point, Selection, WeightedSvm

RADIUS = 0.4  # the first limit on the change of any log(r) in one leap
MODEL_ERROR = 0.01  # that is aimed at, in log(r)
MAX_ERROR = 0.02  # a leap that errs more is taken back, since it may lead to another minimum
MAX_MODEL_STEPS = 200
MANY_KERNELS = 200  # a pass over so many costs more than solving each SVM to the end
SMO_SHARE = 0.001  # of the weights' relative change


def objective(point: Point, mu: float) -> float:
    return (1 / mu + 1 + mu) / 2 * float(np.log1p(mu * point.lengths**2).sum()) + point.loss


def _updated(lengths: np.ndarray, mu: float) -> np.ndarray:
    return (mu * lengths**2 + 1) / (mu**2 + mu + 1)


def _change(point: Point, mu: float) -> float:
    return float(np.abs(_updated(point.lengths, mu) / point.weights - 1).max())


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.abs(np.log(a / b)).max())


def _leap(
    point: Point, plain: np.ndarray, bends: np.ndarray, mu: float, radius: float, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate on the model. Gives the weights reached, and the next update."""
    start, norms = point.weights, np.maximum(point.norms, 1e-300)
    roots = np.sqrt(norms)
    weights, ahead, reached, last_stride = start, plain, 0 * start, 0 * start
    for step in range(MAX_MODEL_STEPS):
        shift = np.log(ahead / start)
        stride = shift - reached
        if step and (np.abs(shift).max() > radius or np.abs(stride).max() < tol / 20):
            break
        # Alternation does not turn back, so a model that does has been stretched too far.
        if dot(stride, last_stride) < 0:
            break
        # With a hard margin the norms are homogeneous in r, so logarithms make the best line.
        fall = times(bends, times(bends, start * shift, True)) / norms
        weights, ahead = ahead, _updated(ahead * roots * np.exp(-fall.clip(-3, 3)), mu)
        reached, last_stride = shift, stride
    return weights, ahead


class RelevancePath:
    """Solves for one mu after another. They share only the first SVM, which ignores mu."""

    def __init__(self, family: Family, svm: WeightedSvm, tol: float, max_iter: int):
        self.family, self.svm, self.tol, self.max_iter = family, svm, tol, max_iter
        self.kernels = family.sizes.nonzero()[0]
        self.roughest = 10 * tol if len(self.kernels) > MANY_KERNELS else 1.0
        self.part = family.focus(self.kernels, svm.duals, svm.cache_bytes, None)
        self.point = svm.solve(self.part, np.ones(len(self.kernels)), SMO_SHARE * self.roughest)
        self.alpha = svm.duals.alpha.copy()

    def solve(self, mu: float, report: Callable[[float], None] | None, last: bool) -> Selection:
        """The `last` may use up the first SVM's products, and so needs no copy of them."""
        svm, part = self.svm, self.part
        svm.duals.alpha[:] = self.alpha
        if not last:
            part = self.family.focus(self.kernels, svm.duals, svm.cache_bytes, part)
        point, n_iter, change = self._alternate(part, mu, report)
        weights, norms = np.zeros((2, len(self.family.sizes)))
        weights[self.kernels], norms[self.kernels] = point.weights, point.norms
        value, gap = objective(point, mu), point.relative_gap
        return Selection(weights, norms, point.intercepts, value, gap, n_iter, change)

    def _alternate(
        self, part: Family, mu: float, report: Callable[[float], None] | None
    ) -> tuple[Point, int, float]:
        """The last point, the number of steps, and the change that one more would make."""
        svm, tol, point = self.svm, self.tol, self.point
        radius, accuracy = RADIUS, self.roughest
        for n_iter in range(1, self.max_iter + 1):
            change, smo_tol = _change(point, mu), SMO_SHARE * min(accuracy, 10 * tol)
            accurate = point.relative_gap <= tol / 10 and point.violation < smo_tol
            if (change < tol or n_iter == self.max_iter) and not accurate:
                point = svm.solve_to_gap(part, _updated(point.lengths, mu), tol / 10, smo_tol)
                change = _change(point, mu)
            if change < tol or n_iter == self.max_iter:
                break
            if report:
                report(np.log(min(change, 1)) / np.log(min(tol, 0.5)))
            accuracy = min(self.roughest, max(change**1.5, tol))
            point, radius = self._advance(part, point, mu, radius, SMO_SHARE * accuracy)
        return point, n_iter, change

    def _advance(
        self, part: Family, point: Point, mu: float, radius: float, smo_tol: float
    ) -> tuple[Point, float]:
        """The next point, by a leap or a plain step, and the radius for the one after."""
        svm, plain = self.svm, _updated(point.lengths, mu)
        too_large = len(plain) * svm.duals.free.sum() > 4 * MAX_VALUES
        if too_large or not _distance(plain, point.weights) < radius:
            return svm.solve(part, plain, smo_tol), radius * 1.1
        bends = curvature(svm, part, point, np.arange(len(plain)))
        weights, foreseen = _leap(point, plain, bends, mu, radius, self.tol)
        trial = svm.solve(part, weights, smo_tol)
        error = _distance(_updated(trial.lengths, mu), foreseen)
        length, slack = _distance(weights, point.weights), abs(point.gap) + abs(trial.gap)
        astray = error > MAX_ERROR or objective(trial, mu) > objective(point, mu) + slack
        if astray and weights is not plain:
            return svm.solve(part, plain, smo_tol), length / 4
        if error > MODEL_ERROR or length > radius / 3:
            radius = min(2.0, length * np.clip(np.sqrt(MODEL_ERROR / (error + 1e-12)), 0.3, 3))
        return trial, radius
