"""When SMO has cost as much as a method that factors the kernel would, that method steps in."""

from typing import Any

import numpy as np

from fastpr._solver.condense import condense
from fastpr._solver.duals import Duals
from fastpr._solver.outright import (
    MAX_ORDER,
    Quadratic,
    factoring_cost,
    outright_costs,
    solve_outright,
    uses_factor,
)

OUTRIGHT_MARKUP = 3  # SMO is often nearly done by the time that it has cost as much
CONDENSING_FACTORS = 2  # what condensing is priced at
SPARE = 0.25  # variables on their bounds that take part in it, for each free one
PER_VIOLATOR = 2
PATIENCE = 3  # outright solves in a row that may fail to halve a problem's violation


class Finisher:
    """Condenses a problem if few variables are on the wrong bound, else solves it outright."""

    def __init__(self, source: Any, duals: Duals):
        self.source, self.duals = source, duals
        self.spent = np.zeros(duals.n_problems)
        self.prices = np.full(duals.n_problems, CONDENSING_FACTORS * factoring_cost(0))
        self.markups = np.ones((duals.n_problems, 2))  # on condensing and on the outright solve
        self.best = np.full(duals.n_problems, np.inf)
        self.failures = np.zeros(duals.n_problems, int)
        self.stalled = np.zeros(duals.n_problems, bool)

    def step_in(self, unsolved: np.ndarray, goals: np.ndarray, violations: np.ndarray) -> Any:
        """Move the problems that are due. Gives the alpha before that, or None if none is."""
        before = None
        for index in (unsolved & (self.spent > self.prices)).nonzero()[0].tolist():
            problem = self.duals.problems(index, index + 1)
            members, price = self._offer(problem, *self.markups[index])
            if self.spent[index] < price:
                self.prices[index] = min(price, 2 * self.spent[index])
                continue
            before = self.duals.alpha.copy() if before is None else before
            improved = violations[index] < self.best[index] / 2
            self.best[index] = violations[index] if improved else self.best[index]
            self.markups[index, int(members is None)] *= 1 if improved else 2
            self.spent[index] = 0
            if members is None:
                self.failures[index] = 0 if improved else self.failures[index] + 1
                patience = self._solve_outright(problem, goals[index])
                self.stalled[index] = self.failures[index] > patience
            else:
                problem.alpha[members] = condense(Quadratic(self.source, problem.take(members)))
        return before

    def _offer(
        self, problem: Duals, markup: float, other: float
    ) -> tuple[np.ndarray | None, float]:
        """The variables to condense, or None for the outright solve, and the price."""
        outright = OUTRIGHT_MARKUP * float(outright_costs(self.source, problem.sizes)[0])
        free, urges = problem.free, problem.urges(problem.intercepts())
        n_free, n_wrong = int(free.sum()), int((urges[~free] > 0).sum())
        n_bound = int(max(SPARE * n_free, PER_VIOLATOR * n_wrong)) + 32
        size = min(n_free + n_bound, len(free))
        price = markup * CONDENSING_FACTORS * factoring_cost(size + n_bound / 2)
        if (
            price > outright
            or not max(0, n_bound - 64) < n_free < MAX_ORDER
            or uses_factor(self.source, size)
        ):
            return None, other * outright
        urges[free] = np.inf
        return np.sort(np.argsort(-urges, kind="stable")[:size]), price

    def _solve_outright(self, problem: Duals, goal: float) -> int:
        """Gives the patience that is due, which is more if only a part could be solved."""
        size = len(problem.rows)
        members = np.arange(size)
        if size > MAX_ORDER and not uses_factor(self.source, size):
            ages = problem.free.astype(np.uint8)
            problem.native.choose(np.array([MAX_ORDER]), ages, problem.survey(), 0, 1)
            members = ages.nonzero()[0]
        model = Quadratic(self.source, problem.take(members))
        problem.alpha[members] = solve_outright(model, goal)
        return PATIENCE * (1 if len(members) == size else 3)
