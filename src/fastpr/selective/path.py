"""Models along `mu`, and the automatic grids."""

import warnings
from collections.abc import Iterator
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from fastpr._progress import progress
from fastpr.selective.machines import RelevanceKernelMachine, SupportKernelMachine
from fastpr.selective.problem import Problem, Solution

SKM_RANGE = (1e-3, 0.8)  # shares of the mu at which nothing is left
RKM_RANGE = (0.1, 30)  # of mu * t^2 for the largest t at mu = 0; selection sets in near 1


def grid_values(grid: Any, name: str) -> np.ndarray | None:
    """The values that the user gave, or None for a count."""
    if isinstance(grid, Integral):
        if grid < 1:
            raise ValueError(f"{name} must be a positive count, or a list of values.")
        return None
    values = np.asarray(grid, np.float64)
    valid = np.isfinite(values) & ((values >= 0) if name == "mus" else (values > 0))
    if values.ndim != 1 or len(values) == 0 or not valid.all():
        raise ValueError(
            f"{name} must be a count, or a list of positive numbers; got {grid!r}."
        )
    return values


def automatic_mus(problem: Problem, count: int, C: float) -> np.ndarray:
    """Zero, and then a geometric series over the range in which selection happens."""
    if problem.estimator._drops_kernels:
        low, high = np.multiply(SKM_RANGE, C * problem.emptying_mu)
    else:
        low, high = np.divide(
            RKM_RANGE, problem.solve(0.0, C).selection.lengths.max() ** 2 or 1
        )
    return np.append(0.0, np.geomspace(high, low, count - 1)[::-1])


def walk(
    problem: Problem, mus: np.ndarray, Cs: np.ndarray, report: Any = None
) -> Iterator[tuple[int, Any, Solution]]:
    """Yield each position's model and solution, in the order that suits warm starts."""
    for position in np.lexsort((-mus, Cs)):
        solution = problem.solve(float(mus[position]), float(Cs[position]), True, report)
        model = copy(problem.estimator)
        model.mu = model.mu_ = solution.mu
        model.C = solution.C
        model._adopt(problem, solution)
        yield position, model, solution


def selectivity_path(
    estimator: Any, X: Any, y: Any, mus: Any = 20, *, sample_weight: Any = None
) -> list:
    """Fit a selective machine for many values of `mu`, sharing the work.

    Parameters
    ----------
    estimator : SupportKernelMachine or RelevanceKernelMachine
        Gives all other parameters. It is not changed.
    X, y, sample_weight
        As for `fit`.
    mus : int or array-like, default=20
        The values, or a count for an automatic grid that starts at 0.

    Returns
    -------
    list of estimators
        One fitted model for each value, in the same order.
    """
    if not isinstance(estimator, SupportKernelMachine | RelevanceKernelMachine):
        raise TypeError("estimator must be a SupportKernelMachine or a RelevanceKernelMachine.")
    if getattr(estimator, "max_modalities", None) is not None:
        raise ValueError("A path sets mu itself, so max_modalities must be None.")
    values, template = grid_values(mus, "mus"), clone(estimator)
    template._begin_fit()
    problem = Problem(template, X, y, sample_weight)
    if values is None:
        values = automatic_mus(problem, mus, template.C)
    models = {}
    with progress("path", template.verbose) as report:
        for position, model, solution in walk(
            problem, values, np.full(len(values), template.C)
        ):
            models[position] = model
            model._warn_if_short(solution)
            if report:
                report(len(models) / len(values))
    if not template._drops_kernels and _never_selects(list(models.values())):
        warnings.warn(
            "The RKM's weights stay equal along this path. It selects only where C is not far "
            f"below mu, but C is {template.C:.3g} and mu goes up to {values.max():.3g}.",
            UserWarning,
            stacklevel=2,
        )
    return [models[position] for position in range(len(values))]


def _never_selects(models: list) -> bool:
    """Whether the weights are all but equal, even where `mu` is large for its `C`."""
    weights = np.array([model.kernel_weights_ for model in models])
    weights = weights[:, weights.any(axis=0)]
    if weights.shape[1] < 2 or all(model.mu <= model.C for model in models):
        return False
    return bool(np.all(weights.max(axis=1) < 1.1 * weights.min(axis=1)))
