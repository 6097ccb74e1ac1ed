"""How a solved SVM responds to a change of its kernels' weights."""

import numpy as np

from fastpr._engine.groups import positions_in
from fastpr._solver.algebra import Factors, add_to_diagonals, dot
from fastpr._solver.duals import Duals
from fastpr._solver.families import Family
from fastpr._solver.weighted import Point, WeightedSvm

MAX_FREE = 2000  # of a problem; a sample of them gives nearly the same curvature
MAX_VALUES = 2**23  # in the matrices that give the curvature
MAX_LOOSE = 16  # variables of the mean problem that count although they are on a bound


def curvature(
    svm: WeightedSvm, family: Family, point: Point, kernels: np.ndarray, barrier: float = 0.0
) -> np.ndarray:
    """W such that W @ W.T is the value's Hessian in the weights of some kernels.

    With the other variables held on their bounds, the free ones move by -Z @ G.T @ dr,
    where G holds the products, and Z inverts the kernel under the sum constraint.

    The Hessian jumps whenever a variable leaves its bound. A logarithmic `barrier` blurs those
    jumps: a variable that is only loosely held then counts as free, but stiff.
    """
    duals = svm.duals
    movable, stiffness = duals.free, np.zeros(len(duals.rows))
    if barrier > 0:
        holds = np.abs(duals.gradient - duals.spread(point.intercepts))
        stiffness = np.where(movable, 0, np.minimum(holds / np.sqrt(barrier), 1e50) ** 2)
        count = min(int(movable.sum()) + MAX_LOOSE * duals.n_problems, len(holds) - 1)
        movable |= stiffness < np.partition(stiffness, count)[count]
    free = _sample(movable.nonzero()[0], duals, len(kernels))
    if len(free) == 0:
        return np.zeros((len(kernels), 0))
    part = duals.take(free)
    source = svm.known_source(point.weights, part) or family.source(point.weights)
    values, starts = source.blocks(part.groups)
    values = np.require(values, requirements="W")
    jitter = 1e-13 * dot(point.weights, family.sizes)
    add_to_diagonals(values, starts, part.offsets, stiffness[free] + part.ridge + jitter)
    sides = np.ones((len(kernels) + 1, len(free)))
    sides[:-1] = family.products(duals, kernels, free)
    Factors(values, starts, part.offsets, svm.n_threads).whiten(sides)
    filled = part.sizes > 0
    firsts, sizes = part.offsets[:-1][filled], part.sizes[filled]
    sums = np.add.reduceat(sides * sides[-1], firsts, axis=1)
    shares = (sums[:-1] / np.maximum(sums[-1], 1e-300)).repeat(sizes, axis=1)
    return (sides[:-1] - shares * sides[-1]) * duals.n_problems**-0.5


def _sample(free: np.ndarray, duals: Duals, n_kernels: int) -> np.ndarray:
    if len(free) <= MAX_FREE and len(free) * (len(free) + n_kernels) <= MAX_VALUES:
        return free
    offsets = free.searchsorted(duals.offsets)
    sizes = np.diff(offsets)
    most = min(MAX_FREE, sizes.max())
    while most > 2 and (taken := np.minimum(sizes, most)) @ (taken + n_kernels) > MAX_VALUES:
        most = most * 3 // 4
    taken = np.minimum(sizes, most)
    within = positions_in(0 * taken, taken) * sizes.repeat(taken) // taken.repeat(taken)
    return free[offsets[:-1].repeat(taken) + within]
