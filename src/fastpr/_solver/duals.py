"""A batch of two-class SVM duals, one for each pair of classes, in flat arrays.

With y = +1 for a pair's first class and -1 for its second, each problem is

    maximise  y @ alpha - alpha @ K @ alpha / 2
    with      0 <= y * alpha <= cost  and  sum(alpha) = 0.

`gradient` is y - K @ alpha. At the optimum no variable that can rise has a higher gradient
than one that can fall; the excess is the problem's *violation*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastpr._engine.groups import Groups, offsets_of, positions_in, ragged
from fastpr._engine.memory import require_memory
from fastpr._native.working_set import Variables


@dataclass
class Duals:
    rows: np.ndarray  # each variable's training row
    offsets: np.ndarray  # problem p has the variables offsets[p]:offsets[p + 1]
    lower: np.ndarray
    upper: np.ndarray
    alpha: np.ndarray
    gradient: np.ndarray
    ridge: float = 0.0  # added to the diagonal of K

    @property
    def n_problems(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def groups(self) -> Groups:
        return ragged(self.rows, self.offsets)

    @property
    def signs(self) -> np.ndarray:
        return np.where(self.upper > 0, 1.0, -1.0)

    @property
    def free(self) -> np.ndarray:
        return (self.lower < self.alpha) & (self.alpha < self.upper)

    @property
    def native(self) -> Any:
        return Variables(self.alpha, self.gradient, self.lower, self.upper, self.offsets)

    def groups_at(self, positions: np.ndarray) -> Groups:
        """The rows of some variables, which must be in order, by problem."""
        return ragged(self.rows[positions], positions.searchsorted(self.offsets))

    def take(self, positions: np.ndarray) -> Duals:
        """A copy of some variables, which must be in order. The others count as fixed."""
        return self._part(positions, positions.searchsorted(self.offsets))

    def problems(self, start: int, stop: int) -> Duals:
        """A view of some problems."""
        offsets = self.offsets[start : stop + 1]
        return self._part(slice(offsets[0], offsets[-1]), offsets - offsets[0])

    def _part(self, key: Any, offsets: np.ndarray) -> Duals:
        arrays = (self.lower[key], self.upper[key], self.alpha[key], self.gradient[key])
        return Duals(self.rows[key], offsets, *arrays, self.ridge)

    def spread(self, by_problem: np.ndarray) -> np.ndarray:
        return by_problem.repeat(self.sizes)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sums by problem; none may be empty."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1)

    def survey(self) -> np.ndarray:
        """Three rows, by problem: the highest gradient that can rise, the lowest that can
        fall, and the intercept, which lies between them.
        """
        levels = np.empty((3, self.n_problems))
        self.native.survey(levels)
        return levels

    def refresh(self, source: Any) -> None:
        """Compute the gradient anew."""
        used = self.alpha.nonzero()[0]
        self.gradient[:] = self.signs
        source.add_product(self.gradient, self.groups_at(used), -self.alpha[used], self.groups)

    def intercepts(self) -> np.ndarray:
        return self.survey()[2]

    def urges(self, intercepts: np.ndarray) -> np.ndarray:
        """How hard each variable is pushed away from its nearer bound."""
        inward = np.sign(self.lower + self.upper - 2 * self.alpha)
        return (self.gradient - self.spread(intercepts)) * inward

    def loss(self, intercepts: np.ndarray, gradient: np.ndarray) -> float:
        """The hinge losses times their costs, averaged over the problems."""
        return self.native.losses(intercepts, gradient) / self.n_problems


def pair_duals(labels: np.ndarray, costs: np.ndarray, n_classes: int) -> Duals:
    """The problems for pairs (0, 1), (0, 2), ..., (1, 2), ..., at alpha = 0.

    Rows that cost nothing take no part.
    """
    present = np.flatnonzero(costs)
    require_memory(100 * len(present) * (n_classes - 1), f"the pairs of {n_classes} classes")
    order = present[labels[present].argsort(kind="stable")]
    bounds = offsets_of(np.bincount(labels[present], minlength=n_classes))
    classes = class_pairs(n_classes).reshape(-1)
    counts = bounds[classes + 1] - bounds[classes]
    rows = order[positions_in(bounds[classes], bounds[classes + 1])]
    signs = np.tile([1.0, -1.0], len(classes) // 2).repeat(counts)
    limits = signs * costs[rows]
    offsets = offsets_of(counts)[::2].copy()
    return Duals(
        rows, offsets, np.minimum(limits, 0), np.maximum(limits, 0), np.zeros(len(rows)), signs
    )


def class_pairs(n_classes: int) -> np.ndarray:
    classes = np.arange(n_classes)
    return np.array(np.nonzero(classes[:, None] < classes)).T
