"""A primal-dual interior-point method for monotone problems on a box.

It seeks x in [lower, upper] at which `ascent(x)` is zero for the variables inside the box
and points outwards for the others. Unlike SMO's, its step count hardly depends on the
conditioning. The steps are Mehrotra's predictor and corrector.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fastpr._solver.algebra import dot

MAX_STEPS = 120
TO_BOUNDARY = 0.995
_SIDES = np.array([[1.0], [-1.0]])


class Model(Protocol):
    def ascent(self, x: np.ndarray) -> np.ndarray: ...

    def linearise(self, x: np.ndarray, damping: np.ndarray) -> Callable:
        """A solver for `(diag(damping) - Jacobian) @ step = rhs`, under any equalities."""

    def bend(self, step: np.ndarray) -> np.ndarray | float:
        """The second-order change of `ascent` along a step."""


class Iterate(NamedTuple):
    x: np.ndarray
    gaps: np.ndarray  # to the lower and to the upper bounds
    forces: np.ndarray  # the multipliers of those bounds
    unmet: float  # the share that is left of the opening imbalance of forces


def interior_path(
    model: Model, x: np.ndarray, lower: np.ndarray, upper: np.ndarray, push: np.ndarray | float
) -> Iterator[Iterate]:
    """Yield ever better iterates, until the caller is content or rounding takes over.

    `x` must be strictly inside the box. `push` is the size of the opening forces.
    """
    gaps = np.array([x - lower, upper - x])
    ascent = model.ascent(x)
    # Far bounds start with weak forces, so that no product of gap and force dominates.
    forces = (np.maximum(-_SIDES * ascent, 0) + push) * gaps.min(axis=0) / gaps
    unmet = 1.0
    for _ in range(MAX_STEPS):
        if not gaps.min() * forces.min() > 1e-200:
            return
        stiffness = forces / gaps
        solve = model.linearise(x, stiffness[0] + stiffness[1])
        step = solve(ascent)
        gap_step = _SIDES * step
        force_step = -forces - stiffness * gap_step
        length = min(1.0, _room(gaps, gap_step, forces, force_step))
        mean = dot(gaps, forces) / gaps.size
        reached = dot(gaps + length * gap_step, forces + length * force_step) / gaps.size

        pull = (mean * (reached / mean) ** 3 - length * gap_step * force_step) / gaps
        step = solve(ascent + pull[0] - pull[1] + length * model.bend(step))
        gap_step = _SIDES * step
        force_step = pull - forces - stiffness * gap_step
        length = min(1.0, TO_BOUNDARY * _room(gaps, gap_step, forces, force_step))
        if not length > 1e-8:
            return
        x = x + length * step
        gaps, forces = gaps + length * gap_step, forces + length * force_step
        unmet *= 1 - length
        ascent = model.ascent(x)
        yield Iterate(x, gaps, forces, unmet)


def _room(
    gaps: np.ndarray, gap_step: np.ndarray, forces: np.ndarray, force_step: np.ndarray
) -> float:
    """The step length at which the first gap or force reaches zero."""
    return -1 / min((gap_step / gaps).min(), (force_step / forces).min(), -1e-30)


def centre_with_sum(lower: np.ndarray, upper: np.ndarray, total: float) -> np.ndarray:
    """The point with the given sum that is the same share of the way up in every variable."""
    return lower + (upper - lower) * ((total - lower.sum()) / (upper - lower).sum())


def restore_sum(x: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: float) -> None:
    """Spread a small error in the sum over the variables that are inside the box."""
    excess = x.sum() - total
    room = np.minimum(x - lower, upper - x)
    if room.sum() < abs(excess):
        room = x - lower if excess > 0 else upper - x
    if excess and room.any():
        x -= excess * room / room.sum()
        x.clip(lower, upper, out=x)
