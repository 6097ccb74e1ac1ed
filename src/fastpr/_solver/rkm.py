"""The Relevance Kernel Machine: alternate an SVM solve with r = (mu t^2 + 1) / (mu^2 + mu + 1).

The criterion has many local minima, and the answer is the one that alternation from r = 1
reaches. So that path is followed, not cut short: many of its steps are taken on a cheap local
model of the SVM, as far as the model has been proving accurate.
"""

from collections.abc import Callable

import numpy as np

from fastpr._solver.algebra import dot, times
from fastpr._solver.families import Family
from fastpr._solver.weighted import MAX_VALUES, Point, Selection, WeightedSvm

RADIUS = 0.4  # the first limit on the change of any log(r) in one leap
MODEL_ERROR = 0.01  # that is aimed at, in log(r)
MAX_ERROR = 0.02  # a leap that errs more is taken back, since it may lead to another minimum
MAX_MODEL_STEPS = 200
MANY_KERNELS = 200  # a pass over so many costs more than solving each SVM to the end
SMO_SHARE = 0.003  # of the weights' relative change


def objective(point: Point, mu: float) -> float:
    return (1 / mu + 1 + mu) / 2 * float(np.log1p(mu * point.lengths**2).sum()) + point.loss


def _updated(lengths: np.ndarray, mu: float) -> np.ndarray:
    return (mu * lengths**2 + 1) / (mu**2 + mu + 1)


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.abs(np.log(a / b)).max())


def _leap(
    point: Point, curvature: np.ndarray, mu: float, radius: float, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate on the model. Gives the weights reached, and the next update."""
    start = point.weights
    norms = np.maximum(point.norms, 1e-300)
    roots = np.sqrt(norms)
    weights, ahead, stride = start, _updated(point.lengths, mu), 0 * start
    for step in range(MAX_MODEL_STEPS):
        shift = np.log(ahead / start)
        if step and (np.abs(shift).max() > radius or _distance(ahead, weights) < tol / 20):
            break
        # Alternation does not turn back, so a model that does has been stretched too far.
        if step and dot(np.log(ahead / weights), stride) < 0:
            break
        stride = np.log(ahead / weights)
        # With a hard margin the norms are homogeneous in r, so logarithms make the best line.
        fall = times(curvature, times(curvature, start * shift, True)) / norms
        weights, ahead = ahead, _updated(ahead * roots * np.exp(-fall.clip(-3, 3)), mu)
    return weights, ahead


def fit_rkm(
    family: Family,
    svm: WeightedSvm,
    mu: float,
    tol: float,
    max_iter: int,
    report: Callable[[float], None] | None = None,
) -> Selection:
    duals, kernels = svm.duals, family.sizes.nonzero()[0]
    duals.alpha[:], duals.ridge = 0, 0.0
    part = family.focus(kernels, duals, svm.cache_bytes, None)
    radius = RADIUS
    accuracy = roughest = tol if len(kernels) > MANY_KERNELS else 1.0
    point = svm.solve(part, np.ones(len(kernels)), SMO_SHARE * accuracy)
    for n_iter in range(1, max_iter + 1):
        plain = _updated(point.lengths, mu)
        change = float(np.abs(plain / point.weights - 1).max())
        if change < tol or n_iter == max_iter:
            smo_tol = SMO_SHARE * min(accuracy, 10 * tol)
            if change < tol and point.relative_gap <= tol / 10 and point.violation < smo_tol:
                break
            point = svm.solve_to_gap(part, plain, tol / 10, smo_tol)
            plain = _updated(point.lengths, mu)
            change = float(np.abs(plain / point.weights - 1).max())
            if change < tol or n_iter == max_iter:
                break
        if report:
            report(np.log(min(change, 1)) / np.log(min(tol, 0.5)))
        accuracy = min(roughest, max(change**1.5, tol))
        weights, foreseen = plain, None
        if (
            _distance(plain, point.weights) < radius
            and len(kernels) * duals.free.sum() <= 4 * MAX_VALUES
        ):
            curvature = svm.curvature(part, point, np.arange(len(kernels)))
            weights, foreseen = _leap(point, curvature, mu, radius, tol)
        trial = svm.solve(part, weights, SMO_SHARE * accuracy)
        if foreseen is not None:
            error = _distance(_updated(trial.lengths, mu), foreseen)
            length = _distance(weights, point.weights)
            slack = abs(point.gap) + abs(trial.gap)
            astray = error > MAX_ERROR or objective(trial, mu) > objective(point, mu) + slack
            if weights is not plain and astray:
                trial, radius = svm.solve(part, plain, SMO_SHARE * accuracy), length / 4
            elif error > MODEL_ERROR or length > radius / 3:
                radius = min(
                    2.0, length * np.clip(np.sqrt(MODEL_ERROR / (error + 1e-12)), 0.3, 3)
                )
        else:
            radius *= 1.1
        point = trial
    weights, norms = np.zeros((2, len(family.sizes)))
    weights[kernels], norms[kernels] = point.weights, point.norms
    return Selection(
        weights,
        norms,
        point.intercepts,
        objective(point, mu),
        point.relative_gap,
        n_iter,
        change,
    )
