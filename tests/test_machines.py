import warnings

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    alternate_rkm,
    clarabel_skm,
    feature_map,
    normalised,
    skm_objective,
    standardised,
)
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from strategies import dtypes, generators, layouts, sizes

from fastpr import Modality, selectivity_path
from fastpr import RelevanceKernelMachine as RKM
from fastpr import SupportKernelMachine as SKM

pytestmark = pytest.mark.filterwarnings(
    "ignore:No kernel was kept", "ignore:Solution may be inacc"
)

CANCER, CANCER_Y = load_breast_cancer(return_X_y=True)
WINE, WINE_Y = load_wine(return_X_y=True)
GROUPS = {f"g{i}": Modality(slice(i, i + 3), gamma=[0.1, 1.0]) for i in range(0, 12, 3)}


def linear_modalities(width):
    return {j: Modality([j], kernel="linear") for j in range(width)}


def group_grams(X):
    Z = standardised(X)
    return np.array(
        [
            normalised(rbf_kernel(Z[:, m.columns], gamma=g))
            for m in GROUPS.values()
            for g in m.gamma
        ]
    )


@pytest.mark.parametrize("modalities", [None, linear_modalities(30)], ids=["columns", "tiled"])
@pytest.mark.parametrize(
    ("mu", "skm_objective", "kept", "rkm_objective", "heaviest"),
    [
        (0, 26.52546, 30, 26.52546, None),
        (0.5, 29.40942, 25, 28.8263, 26),
        (2, 44.87687, 16, 38.1930, 10),
        (8, 76.10700, 11, 72.0620, 20),
        (50, 182.26979, 6, 246.3901, 27),
        (300, 424, 0, 417.3183, 20),
    ],
)
def test_reference_table(modalities, mu, skm_objective, kept, rkm_objective, heaviest):
    skm, rkm = (kind(modalities, mu=mu).fit(CANCER, CANCER_Y) for kind in (SKM, RKM))
    assert skm.objective_ == pytest.approx(skm_objective, rel=1e-4)
    assert len(skm.selected_modalities_) == kept
    assert rkm.objective_ == pytest.approx(rkm_objective, rel=1e-4)
    assert heaviest in (None, rkm.kernel_weights_.argmax())


@pytest.mark.parametrize("modalities", [None, linear_modalities(13)], ids=["columns", "tiled"])
@pytest.mark.parametrize(
    ("mu", "objective", "kept"), [(0, 1.63432, 13), (1, 5.15251, 10), (5, 18.02170, 9)]
)
def test_multiclass_reference_values(modalities, mu, objective, kept):
    model = SKM(modalities, mu=mu).fit(WINE, WINE_Y)
    assert model.objective_ == pytest.approx(objective, rel=1e-4)
    assert len(model.selected_modalities_) == kept


@pytest.mark.parametrize("kind", [SKM, RKM])
@pytest.mark.parametrize("y", [WINE_Y, WINE_Y == 1], ids=["three", "two"])
def test_zero_mu_is_an_svm_on_the_sum(kind, y):
    gram = group_grams(WINE).sum(axis=0)
    expected = SVC(kernel="precomputed", C=0.1, tol=1e-9).fit(gram, y)
    model = kind(GROUPS, mu=0, C=0.1, tol=1e-9).fit(WINE, y)
    assert_allclose(model.decision_function(WINE), expected.decision_function(gram), atol=1e-5)
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-5)
    linear = kind(mu=0, normalize=False, tol=1e-9).fit(standardised(WINE) + 5, y)
    expected = SVC(kernel="linear", tol=1e-9).fit(standardised(WINE) + 5, y)
    assert_allclose(linear.coef_, expected.coef_, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("mu", [0.1, 2, 12])
@pytest.mark.parametrize("cache_size", [200, 0.001])
def test_skm_with_rbf_kernels_equals_clarabel(n_classes, mu, cache_size):
    X, y = WINE[::3], WINE_Y[::3] % n_classes
    expected = clarabel_skm([feature_map(gram) for gram in group_grams(X)], y, mu).value
    model = SKM(GROUPS, mu=mu, cache_size=cache_size).fit(X, y)
    assert model.objective_ == pytest.approx(expected, rel=1e-4)


def test_certificate_holds_from_the_public_attributes():
    model, grams = SKM(GROUPS, mu=6).fit(CANCER, CANCER_Y), group_grams(CANCER)
    alpha, signs = np.zeros(len(CANCER)), 2 * CANCER_Y - 1
    alpha[model.support_] = model.dual_coef_[0]
    norms = grams @ alpha @ alpha
    loss = np.maximum(1 - signs * model.decision_function(CANCER), 0).sum()
    primal = skm_objective(model.kernel_weights_ * np.sqrt(norms), 6, loss)
    dual = signs @ alpha - np.maximum(norms - 36, 0).sum() / 2
    assert_allclose(model.kernel_norms_, model.kernel_weights_ * np.sqrt(norms))
    assert model.objective_ == pytest.approx(primal)
    assert model.duality_gap_ == pytest.approx(1 - dual / primal, abs=1e-9)
    assert model.duality_gap_ <= 1e-4
    assert_array_equal(model.kernel_weights_ == 0, norms < 36 * 0.99)


def awkward(name, seed):
    rng = np.random.default_rng(seed)
    n, width = (25, 90) if name == "wide" else (70, 8)
    X = rng.normal(size=(n, width))
    score = X[:, 0] - X[:, 1] + rng.normal(size=n) * 0.7
    y = score > np.quantile(score, 0.9 if name == "unbalanced" else 0.5)
    if name == "duplicated":
        X = np.hstack([X, X[:, :4]])
    elif name == "constant":
        X[:, [2, 5]] = [0, 0.1]
    elif name == "collinear":
        X[:, 4:] = X[:, :2] @ rng.normal(size=(2, 4)) + 1e-6 * X[:, 4:]
    elif name == "scaled":
        X *= rng.permutation(np.geomspace(1e-3, 1e3, width))
    elif name == "classes":
        y = np.digitize(score, np.quantile(score, [0.15, 0.6]))
    return X, y


AWKWARD = ["duplicated", "constant", "collinear", "scaled", "unbalanced", "wide", "classes"]
DECADES = 10.0 ** np.arange(-3, 4)


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("mu", DECADES)
def test_sweep_converges_to_clarabels_objective(name, mu):
    for seed, C in enumerate(DECADES):
        X, y = awkward(name, seed)
        normalize = name != "scaled"
        expected = clarabel_skm(
            standardised(X) if normalize else X - X.mean(axis=0), y, mu, C
        ).value
        tiled = {
            j: Modality([j], kernel="linear", standardize=False) for j in range(X.shape[1])
        }
        for modalities in (None, tiled):
            model = SKM(modalities, mu=mu, C=C, normalize=normalize).fit(X, y)
            assert model.duality_gap_ <= 1e-4
            assert model.objective_ == pytest.approx(expected, rel=1.1e-4, abs=1e-7)
        assert RKM(mu=mu, C=C, normalize=normalize).fit(X, y).duality_gap_ <= 1e-3


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("mu", DECADES)
def test_sweep_with_rbf_kernels_converges(name, mu):
    for seed, C in enumerate(DECADES):
        X, y = awkward(name, seed)
        modalities = {j: Modality([j], gamma=[0.1, 3]) for j in range(X.shape[1])}
        assert SKM(modalities, mu=mu, C=C).fit(X, y).duality_gap_ <= 1e-4


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("mu", "C"), [(0.5, 1), (5, 1), (30, 30), (300, 1000)])
def test_rkm_ends_no_higher_than_plain_alternation(seed, mu, C):
    X, y = make_classification(
        90, 12, n_informative=4, n_classes=2 + seed % 2, random_state=seed
    )
    Z = standardised(X)
    modalities, grams = (
        (GROUPS, group_grams(X)) if seed < 3 else (None, np.einsum("ik,jk->kij", Z, Z))
    )
    objective, weights, _ = alternate_rkm(grams, y, mu, C)
    model = RKM(modalities, mu=mu, C=C).fit(X, y)
    assert model.objective_ <= objective * (1 + 1e-4)
    assert_allclose(
        model.kernel_weights_, (mu * model.kernel_norms_**2 + 1) / (mu**2 + mu + 1), 1e-4
    )
    assert_allclose(model.kernel_weights_, weights, rtol=0.05)


@pytest.mark.parametrize("kind", [SKM, RKM])
@pytest.mark.parametrize(
    "modalities", [None, GROUPS, {"a": Modality([0, 1], distance="chebyshev"), "b": [6]}]
)
def test_weights_are_copies(kind, modalities):
    weights = np.arange(178) % 3
    rows = np.arange(178).repeat(weights)
    model = kind(modalities, mu=2, tol=1e-9, class_weight="balanced")
    weighted = model.fit(WINE, WINE_Y, weights).decision_function(WINE)
    assert weights[model.support_].all()
    assert_allclose(
        weighted, model.fit(WINE[rows], WINE_Y[rows]).decision_function(WINE), atol=1e-5
    )


@pytest.mark.parametrize("kind", [SKM, RKM])
def test_precomputed_stack(kind):
    stack = group_grams(WINE).transpose(1, 2, 0) * np.arange(1, 9) + 2
    model, expected = (
        kind("precomputed", mu=3, tol=1e-8),
        kind(GROUPS, mu=3, tol=1e-8).fit(WINE, WINE_Y),
    )
    assert_allclose(
        model.fit(stack, WINE_Y).decision_function(stack[:9]),
        expected.decision_function(WINE[:9]),
        atol=1e-5,
    )
    assert cross_val_score(model, stack, WINE_Y, cv=3).mean() > 0.9
    stack[:, :, 5] *= -1
    with pytest.raises(ValueError, match=r"Modality 5.*indefinite"):
        model.fit(stack, WINE_Y)


@pytest.mark.parametrize("kind", [SKM, RKM])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_columns_and_coef(kind, n_classes):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.1, (120, 1500)) * 1.0
    X[:, 0] += 1e6 + np.arange(120) % n_classes
    y = np.arange(120) % n_classes
    dense, thin = (
        kind(mu=1, tol=1e-8).fit(form(X), y) for form in (np.array, sparse.csc_matrix)
    )
    assert thin.objective_ == pytest.approx(dense.objective_, rel=1e-6)
    assert_allclose(
        thin.decision_function(sparse.csr_array(X)), dense.decision_function(X), atol=1e-4
    )
    assert thin.feature_importances_.argmax() == 0
    if n_classes == 2:
        assert_allclose(
            X @ thin.coef_[0] + thin.intercept_, thin.decision_function(X), atol=1e-6
        )


@given(generators, sizes, sizes, dtypes, layouts)
def test_any_shape_converges(rng, n, width, dtype, layout):
    X, y = (
        layout(rng.normal(size=(n + 2, width)).astype(dtype)),
        np.arange(n + 2) % rng.integers(2, 4),
    )
    for modalities in (
        None,
        {"all": Modality(slice(None), kernel=["rbf", "poly"]), "one": [0]},
    ):
        for kind in (SKM, RKM):
            model = kind(modalities).fit(X, y)
            assert model.duality_gap_ <= 1e-4
            assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("modalities", [None, GROUPS])
@pytest.mark.parametrize(
    ("y", "expected"), [(np.arange(178) % 2, 0), (WINE_Y, 1), (WINE_Y != 2, True)]
)
def test_empty_model_warns_and_predicts_the_largest_class(modalities, y, expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SKM(modalities, mu=1e4).fit(WINE, y)
    assert "Lower mu" in str(caught[0].message)
    assert model.selected_modalities_ == []
    assert set(model.predict(WINE)) == {expected}


@pytest.mark.parametrize("kind", [SKM, RKM])
def test_constant_kernels_get_no_weight(kind):
    X = np.column_stack([WINE[:, 0], np.full(178, 0.1)])
    for modalities in (None, {"a": [0], "b": [1]}):
        for normalize in (True, False):
            assert (
                kind(modalities, mu=0.1, normalize=normalize).fit(X, WINE_Y).kernel_weights_[1]
                == 0
            )
    assert set(kind().fit(X[:, 1:], WINE_Y).predict(X[:, 1:])) == {1}


@pytest.mark.parametrize("limit", [2, 4, 11, 30, 40])
def test_max_modalities(limit):
    model = SKM(max_modalities=limit).fit(CANCER, CANCER_Y)
    assert model.get_support().sum() == min(limit, 30)
    assert_array_equal(
        SKM(mu=model.mu_).fit(CANCER, CANCER_Y).get_support(), model.get_support()
    )


@pytest.mark.parametrize("kind", [SKM, RKM])
def test_iteration_limit_warns(kind):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        kind(GROUPS, mu=3, max_iter=1).fit(WINE, WINE_Y)


@pytest.mark.parametrize("cache_size", [200, 1e-3])
def test_doubling_widths_and_stored_sums_equal_ready_kernels(cache_size):
    """Such widths are computed by squaring, and a deep modality's distances are stored."""
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(70, 80)), np.arange(70) % 3
    rows[:, :40] += labels[:, None] / 2
    gammas = [*(2.0 ** np.arange(-14, 1)), 0.003, 0.012, 0.012, 0.006, 64.0]
    parts = {"a": slice(0, 40), "b": slice(40, 80)}
    squares = [
        cdist(*[standardised(rows[:, part])] * 2, "sqeuclidean") for part in parts.values()
    ]
    stack = np.dstack([np.exp(-gamma * square) for square in squares for gamma in gammas])
    modalities = {name: Modality(part, gamma=gammas) for name, part in parts.items()}
    ours = RKM(modalities, tol=1e-9, cache_size=cache_size).fit(rows, labels)
    ready = RKM("precomputed", tol=1e-9).fit(stack, labels)
    assert_allclose(ours.kernel_weights_, ready.kernel_weights_, rtol=1e-6)
    assert_allclose(ours.decision_function(rows), ready.decision_function(stack), atol=1e-6)


def test_rkm_converges_where_its_local_model_would_cycle():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    for mu in np.geomspace(30, 1000, 12):
        rows = rng.normal(size=(80, 100))
        rows[:, :10] += 0.5 * labels[:, None]
        modalities = {j: slice(j, j + 10) for j in range(0, 100, 10)}
        assert RKM(modalities, mu=mu, C=0.3 * mu).fit(rows, labels).n_iter_ < 100


def test_warm_newton_steps_do_not_cycle():
    """Near the empty model, a far worse point can have a smaller gap."""
    X, y = load_breast_cancer(return_X_y=True)
    widths = list(2.0 ** np.arange(-3, 3) / 3)
    modalities = {j: Modality([j, j + 10, j + 20], gamma=widths) for j in range(10)}
    path = selectivity_path(SKM(modalities), X[114:], y[114:], np.geomspace(0.3, 60, 20)[-4:])
    assert max(model.n_iter_ for model in path) < 30


@pytest.mark.parametrize("seed", [8, 34, 53])
def test_large_mu_and_cost_give_the_same_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(2 * rng.normal(size=(200, 30))) * (rng.random((200, 30)) < 0.2)
    y = X[:, :8].sum(axis=1) * rng.random(200) > 1
    large, small = SKM(mu=3e6, C=1e6).fit(X, y), SKM(mu=300, C=100).fit(X, y)
    assert large.objective_ == pytest.approx(1e4 * small.objective_, rel=2e-4)
    alpha = np.zeros(200)
    alpha[large.support_] = large.dual_coef_[0]
    excess = np.maximum((alpha @ standardised(X)) ** 2 - 3e6**2, 0).sum() / 2
    assert np.abs(alpha).sum() - excess >= large.objective_ * (1 - 2e-4)


def test_max_modalities_looks_past_a_jump():
    rng, y = np.random.default_rng(21), np.arange(60) < 20
    X = rng.normal(size=(60, 40)) + rng.normal(size=(60, 1)) + 0.5 * y[:, None]
    assert SKM(max_modalities=6).fit(X, y).get_support().sum() == 6


def test_duals_that_belong_just_off_their_bounds():
    """Three of a word's four rows at C would give it a norm a hair above mu."""
    rng = np.random.default_rng(0)
    words = (10 ** rng.uniform(0, 4, 36000)).astype(int)
    X = sparse.csr_array((np.ones(36000), (np.arange(36000) // 30, words)), (1200, 10**4))
    score = X[:, 10:60] @ rng.normal(size=50)
    mu = 3 * np.sqrt(300 / (1 - 4 / 1200)) * (1 - 1e-4)
    model = SKM(mu=mu, max_iter=5).fit(X, score > np.median(score))
    alpha = np.zeros(1200)
    alpha[model.support_] = model.dual_coef_[0]
    variances = X.power(2).mean(axis=0) - X.mean(axis=0) ** 2
    norms = (alpha @ X)[variances > 0] ** 2 / variances[variances > 0]
    dual = np.abs(alpha).sum() - np.maximum(norms - mu**2, 0).sum() / 2
    assert dual >= model.objective_ * (1 - 1e-4)


def test_rkm_takes_back_a_leap_that_its_model_got_wrong(monkeypatch):
    expected = RKM(GROUPS, mu=5, C=5).fit(WINE, WINE_Y)
    leaps = []

    def wild_leap(point, plain, *_):
        leaps.append(plain[::-1].copy())
        return leaps[-1], leaps[-1]

    monkeypatch.setattr("fastpr._solver.rkm._leap", wild_leap)
    model = RKM(GROUPS, mu=5, C=5).fit(WINE, WINE_Y)
    assert leaps
    assert_allclose(model.kernel_weights_, expected.kernel_weights_, rtol=0.01)
