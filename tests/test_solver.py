"""The methods that take over from SMO."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels
from strategies import generators

from fastpr import SVC
from fastpr._solver import finish
from fastpr._solver.boxed import minimise_on_box


@given(generators, st.sampled_from([1, 2, 7, 40, 130]), st.sampled_from([0.05, 0.5, 3]))
@settings(max_examples=40)
def test_box_problem_meets_its_optimality_conditions(rng, size, rank_share):
    units = 10 ** rng.uniform(-3, 3, size)
    factor = rng.normal(size=(size, 1 + int(rank_share * size))) * units[:, None]
    hessian = factor @ factor.T + np.diag(1e-9 * units**2)
    slope = rng.normal(size=size) * units
    lower, upper = rng.random((2, size)) * (rng.random((2, size)) < 0.7) * [[-9], [9]] / units
    x = minimise_on_box(hessian, slope, lower, upper, 1e-9)
    gradient = (slope + hessian @ x) / units
    assert np.all((lower <= x) & (x <= upper))
    assert np.all(gradient[x < upper] > -1e-6)
    assert np.all(gradient[x > lower] < 1e-6)


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("params", [{"kernel": "rbf"}, {"kernel": "poly", "coef0": 1}])
def test_condensing_reaches_the_optimum_of_a_hard_problem(monkeypatch, params, copies):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(300 // copies, 6)) * [1, 1, 1, 0.1, 0.1, 0.1], copies, 0)
    y = np.where(X[:, 0] * X[:, 1] + rng.normal(size=300) / 3 > 0, 1, -1)
    calls, condense = [], finish.condense
    monkeypatch.setattr(finish, "condense", lambda model: calls.append(1) or condense(model))
    model = SVC(C=1000, gamma=0.3, tol=1e-6, **params).fit(X, y)
    assert calls
    assert abs(model.dual_coef_.sum()) < 1e-8

    gram = pairwise_kernels(X, metric=params["kernel"], gamma=0.3)
    alpha = cp.Variable(300)
    bounds = [cp.multiply(y, alpha) >= 0, cp.multiply(y, alpha) <= 1000, cp.sum(alpha) == 0]
    dual = cp.Maximize(y @ alpha - cp.quad_form(alpha, cp.psd_wrap(gram)) / 2)
    assert model.objective_ == pytest.approx(cp.Problem(dual, bounds).solve("CLARABEL"), 1e-5)
