"""The SVM on a weighted sum of kernels, as a function of the weights r.

Its value has the gradient -s / 2, where s holds the family's norms. Where alpha is not
unique, the value has a kink. An optional term -ridge * |alpha - anchor|^2 / 2 smooths that,
and vanishes as the anchor follows alpha.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.tables import tabulated
from fastpr._native.working_set import Variables
from fastpr._solver.algebra import dot
from fastpr._solver.duals import Duals
from fastpr._solver.families import Family
from fastpr._solver.smo import WHOLE_SIZE, Solver

# Try by try, a variable on its bound is left out if its gradient is this far inside,
MARGINS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, np.inf)
REACH = 0.25  # and further than this share of the violation


def lengths(weights: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """The size of each kernel's part in the decision function: t in the mathematics."""
    return weights * np.sqrt(np.maximum(norms, 0))


class Point(NamedTuple):
    """A solved SVM. All sums are averaged over the problems."""

    weights: np.ndarray
    norms: np.ndarray
    intercepts: np.ndarray
    total: float  # of |alpha|
    loss: float  # the hinge losses times their costs
    pull: float  # the ridge's term
    violation: float

    @property
    def squared_length(self) -> float:
        return dot(self.weights, self.norms)

    @property
    def value(self) -> float:
        """The dual objective, with the ridge's term."""
        return self.total - self.squared_length / 2 - self.pull

    @property
    def gap(self) -> float:
        """The plain SVM's duality gap."""
        return self.squared_length + self.loss - self.total

    @property
    def relative_gap(self) -> float:
        return max(0.0, self.gap / (self.squared_length / 2 + self.loss))

    @property
    def lengths(self) -> np.ndarray:
        return lengths(self.weights, self.norms)


class Selection(NamedTuple):
    """A fitted selective machine, whose alpha the duals hold."""

    weights: np.ndarray
    norms: np.ndarray
    intercepts: np.ndarray
    objective: float
    gap: float
    n_iter: int
    shortfall: float  # what `tol` is compared with
    shrinkage: float = 1.0  # by which the duals' alpha is yet to be divided

    @property
    def lengths(self) -> np.ndarray:
        return lengths(self.weights, self.norms)


@dataclass
class WeightedSvm:
    duals: Duals
    labels: np.ndarray
    cache_bytes: float
    n_threads: int

    def __post_init__(self) -> None:
        self.signs, self.anchor = self.duals.signs, self.duals.alpha.copy()
        self._by_class = self.labels.argsort(kind="stable")
        self._last: tuple = ()

    def place_anchor(self, smoothing: float) -> None:
        """Anchor alpha here. Moving by a typical alpha shifts a gradient by `smoothing`."""
        alpha = self.anchor[:] = self.duals.alpha
        self.duals.ridge = smoothing * dot(self.signs, alpha) / (dot(alpha, alpha) or 1)

    def solve(self, family: Family, weights: np.ndarray, tol: float) -> Point:
        """Move alpha until its violation is below `tol`, or cannot be lowered."""
        duals, margins, everything = self.duals, iter(MARGINS), False
        while True:
            image = family.image(duals, weights)
            violation, intercepts = self._set_gradient(image)
            if not violation >= tol or everything:
                return self._point(family, weights, image, intercepts, violation)
            chosen = self._near_margin(image, next(margins))
            everything = len(chosen) > 0.7 * len(image)
            self._improve(family, weights, np.arange(len(image)) if everything else chosen, tol)

    def _set_gradient(self, image: np.ndarray) -> tuple[float, np.ndarray]:
        """Gives the violation and the intercepts."""
        duals, levels = self.duals, np.empty((3, self.duals.n_problems))
        np.subtract(self.signs, image, duals.gradient)
        if duals.ridge:
            duals.gradient -= duals.ridge * (duals.alpha - self.anchor)
        return duals.native.survey(levels), levels[2]

    def _near_margin(self, image: np.ndarray, near: float) -> np.ndarray:
        """The variables that are likely to move.

        New weights change the size of the decision function most, and alpha will undo much of
        that. So each row is judged after scaling the free ones back to the margin.
        """
        duals, gradient, chosen = (
            self.duals,
            np.empty(len(image)),
            np.empty(len(image), np.int64),
        )
        scaled = Variables(duals.alpha, gradient, duals.lower, duals.upper, duals.offsets)
        scaled.rescale(image, gradient)
        return chosen[: scaled.near_margin(near, REACH, chosen)]

    def measure(self, family: Family, weights: np.ndarray) -> Point:
        """The point at an alpha from an interior-point method, with no ridge."""
        duals, image = self.duals, family.image(self.duals, weights)
        violation, intercepts = self._set_gradient(image)
        # A variable that is barely off its bound says little about the intercept.
        trust = np.minimum(duals.alpha - duals.lower, duals.upper - duals.alpha) ** 2
        total = duals.totals(trust)
        np.divide(duals.totals(trust * duals.gradient), total, intercepts, where=total > 0)
        return self._point(family, weights, image, intercepts, violation)

    def _point(
        self,
        family: Family,
        weights: np.ndarray,
        image: np.ndarray,
        intercepts: np.ndarray,
        violation: float,
    ) -> Point:
        duals = self.duals
        share, moved = 1 / duals.n_problems, duals.alpha - self.anchor
        return Point(
            weights,
            family.norms(duals),
            intercepts,
            total=share * dot(self.signs, duals.alpha),
            loss=duals.loss(intercepts, self.signs - image),
            pull=share * duals.ridge * dot(moved, moved) / 2,
            violation=violation,
        )

    def solve_to_gap(
        self, family: Family, weights: np.ndarray, gap: float, tol: float
    ) -> Point:
        """Solve to a violation of `tol`, and on until the relative duality gap is met."""
        while True:
            point = self.solve(family, weights, tol)
            if point.relative_gap <= gap or not point.violation < tol or tol < 1e-14:
                return point
            tol = min(tol, point.violation) * np.clip(0.5 * gap / point.relative_gap, 1e-3, 0.5)

    def _improve(
        self, family: Family, weights: np.ndarray, chosen: np.ndarray, tol: float
    ) -> None:
        part = self.duals.take(chosen)
        largest = dot(weights, family.sizes)
        solver = Solver(
            self._source(family, weights, part), self.labels, largest, self.cache_bytes
        )
        solver.solve_for_alpha(part, max(0.9 * tol, solver.noise(self.duals).max() / 4))
        self.duals.alpha[chosen] = part.alpha

    def known_source(self, weights: np.ndarray, part: Duals) -> Any:
        """The last result of `_source`, if it serves."""
        if self._last and self._last[0] is weights and self._last[2][part.rows].all():
            return self._last[1]
        return None

    def _source(self, family: Family, weights: np.ndarray, part: Duals) -> Any:
        """The weighted kernel; as a table of the part's rows, if they will be used often."""
        if known := self.known_source(weights, part):
            return known
        self._last = ()
        source, present = family.source(weights), np.zeros(len(self.labels), bool)
        present[part.rows] = True
        rows = self._by_class[present[self._by_class]]
        n_support = part.totals(part.alpha != 0)
        on_demand = part.sizes @ np.minimum(np.maximum(2 * n_support, WHOLE_SIZE), part.sizes)
        thin = source.factor is not None and source.factor.shape[1] < part.sizes.max() / 2
        uses = 5 if n_support.any() else 1  # from zero, most rows may never move
        if len(rows) ** 2 <= min(uses * on_demand, self.cache_bytes / 16) and not thin:
            source = tabulated(source, rows, len(present))
        else:
            present[:] = True
        self._last = (weights, source, present)
        return source


def fit_plain(family: Family, svm: WeightedSvm, tol: float) -> Selection:
    """Both machines at mu = 0: the SVM on the sum of the kernels."""
    point = svm.solve_to_gap(family, 1.0 * (family.sizes > 0), tol, min(1e-3, 10 * tol))
    objective, gap = point.squared_length / 2 + point.loss, point.relative_gap
    return Selection(point.weights, point.norms, point.intercepts, objective, gap, 1, gap)
