"""Damped Newton steps on the Support Kernel Machine's weights, within their box."""

import numpy as np

from fastpr._solver.algebra import dot, gram, times
from fastpr._solver.boxed import minimise_on_box
from fastpr._solver.curvature import curvature
from fastpr._solver.families import Family
from fastpr._solver.weighted import Point, WeightedSvm

MAX_MOVING = 2000  # weights in one step
MAX_TRIALS = 12
# The smoothing and the SMO tolerance are these shares of the relative gap.
SMOOTHING = 0.03
SMO_SHARE = 0.01
DAMPING, MAX_DAMPING = 0.3, 1e8
STEP_ACCURACY = 1e-3
BARRIER = 0.005  # for the curvature, as a share of the gain that the last step promised
FIRST_PROMISE = 0.01  # as a share of the cost
ANCHOR_EFFECT = 10  # on the cost, in multiples of the ridge's last term


def weight_gap(point: Point, mu: float) -> float:
    """The part of the duality gap that is due to the weights."""
    excess = point.norms - mu**2
    return float((np.maximum(excess, 0) - point.weights * excess).sum()) / 2


class Newton:
    def __init__(self, svm: WeightedSvm, mu: float, tol: float):
        self.svm, self.mu, self.tol = svm, mu, tol
        self.damping, self.smoothing, self.smo_tol = DAMPING, SMOOTHING, SMO_SHARE
        self.n_solves, self.promised = 0, np.inf

    def start_from(self, gap: float, damping: float = DAMPING) -> None:
        """Suit the accuracy to a point that another method has found."""
        self.smoothing, self.smo_tol, self.damping = SMOOTHING, SMO_SHARE, damping
        self._sharpen(SMOOTHING * gap, SMO_SHARE * gap)

    def solve(self, family: Family, weights: np.ndarray, anchor: bool = False) -> Point:
        if anchor:
            self.svm.place_anchor(self.smoothing)
        self.n_solves += 1
        return self.svm.solve(family, weights, self.smo_tol)

    def advance(self, family: Family, point: Point, objective: float) -> Point:
        """Work on whichever is the obstacle: the weights, or the SVM's accuracy."""
        gap = weight_gap(point, self.mu) / objective
        if gap < self.tol / 3:
            factor = np.clip(0.3 * self.tol * objective / max(point.gap, 1e-300), 0.01, 0.3)
            self._sharpen(factor * self.smoothing, factor * self.smo_tol)
            return self.solve(family, point.weights, anchor=True)
        self._sharpen(SMOOTHING * gap, SMO_SHARE * max(gap**1.5, self.tol / 10))
        self.svm.place_anchor(self.smoothing)
        return self._step(family, point._replace(pull=0.0), point.pull)

    def _sharpen(self, smoothing: float, smo_tol: float) -> None:
        self.smoothing = max(min(self.smoothing, smoothing), 1e-8)
        self.smo_tol = max(min(self.smo_tol, smo_tol), 1e-13)

    def _cost(self, point: Point) -> float:
        return point.value + self.mu**2 * point.weights.sum() / 2

    def _step(self, family: Family, point: Point, pull: float) -> Point:
        weights, slope = point.weights, (self.mu**2 - point.norms) / 2
        typical = weights.sum() / np.count_nonzero(weights) if weights.any() else 1.0
        urge = np.abs(slope) * np.where(slope < 0, np.minimum(1 - weights, typical), weights)
        moving = np.flatnonzero((urge > 0) | (np.abs(slope) < 0.1 * self.mu**2))
        if len(moving) > MAX_MOVING:
            moving = np.sort(moving[np.argsort(-urge[moving], kind="stable")[:MAX_MOVING]])
        n_threads, r, slope = self.svm.n_threads, weights[moving], slope[moving]
        cost = self._cost(point)
        barrier = BARRIER * min(self.promised, FIRST_PROMISE * cost)
        hessian = gram(curvature(self.svm, family, point, moving, barrier), n_threads)
        # No curvature exceeds norms / r, so this puts the damping in the right units.
        metric = np.maximum(point.norms[moving], self.mu**2) / (r + typical)
        for _ in range(MAX_TRIALS):
            damped = hessian + np.diag(self.damping * metric + 1e-12 * hessian.diagonal())
            change = minimise_on_box(damped, slope, -r, 1 - r, STEP_ACCURACY)
            promised = self.promised = -dot(change, slope + times(hessian, change) / 2)
            moved = weights.copy()
            moved[moving] = np.where(change == 1 - r, 1, np.clip(r + change, 0, 1))
            trial = self.solve(family, moved)
            gained = cost - self._cost(trial)
            if gained > 0.6 * promised:
                self.damping = max(self.damping / 4, 1e-12)
            elif gained < 0.2 * promised:
                self.damping = min(max(self.damping * 4, 1e-3 * (gained <= 0)), MAX_DAMPING)
            # Unless errors blur the cost, going by the gap would let the steps cycle.
            blurred = -gained < abs(point.gap) + abs(trial.gap) + ANCHOR_EFFECT * pull
            closer = weight_gap(trial, self.mu) < weight_gap(point, self.mu) / 2
            if gained > 0 or (blurred and closer):
                return trial
            self.damping *= 2
            if promised < ANCHOR_EFFECT * pull:  # moving the anchor hides any gain
                return self.solve(family, weights)
            if promised < 1e-3 * abs(point.gap):  # the SVM's own error hides any gain
                break
        self._sharpen(self.smoothing, self.smo_tol / 10)
        self.damping = min(self.damping, 1.0)
        return self.solve(family, weights)
