import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import load_wine, make_circles
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from strategies import dtypes, generators, layouts, sizes

from fastpr import KNeighborsClassifier, LeastSquaresClassifier, NearestCentroid

WINE, WINE_Y = load_wine(return_X_y=True)
Y2 = np.arange(100) % 2
BLOBS = np.random.default_rng(0).normal(size=(100, 2)) + 3 * Y2[:, None]
FORMS = [np.array, sparse.csr_array]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("y", [WINE_Y, WINE_Y == 1])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "manhattan"},
        {"shrink_threshold": 0.3},
        {"priors": "empirical"},
        {"metric": "manhattan", "priors": "empirical"},
    ],
)
def test_centroids_equal_scikit_learns(form, y, params):
    ours, theirs = (
        NearestCentroid(**params).fit(form(WINE), y),
        neighbors.NearestCentroid(**params).fit(WINE, y),
    )
    for name in ("centroids_", "class_prior_", "within_class_std_dev_", "deviations_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_array_equal(ours.predict(form(WINE)), theirs.predict(WINE))


@given(
    generators,
    sizes,
    sizes,
    sizes,
    dtypes,
    layouts,
    st.sampled_from(["euclidean", "chebyshev"]),
)
def test_the_nearest_template_wins(rng, n, width, count, dtype, layout, metric):
    X, templates = (
        rng.normal(size=(n, width)).astype(dtype),
        rng.normal(size=(count + 1, width)),
    )
    for labels in (np.arange(count + 1), np.arange(count + 1) % 3):
        model = NearestCentroid.from_templates(templates, labels, metric=metric)
        assert_array_equal(
            model.predict(layout(X)), labels[cdist(X, templates, metric).argmin(axis=1)]
        )
        assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


def test_linear_form():
    model = NearestCentroid().fit(WINE, WINE_Y)
    expected = 2 * WINE @ model.centroids_.T - (model.centroids_**2).sum(axis=1)
    assert_allclose(model.decision_function(WINE), expected)
    assert_allclose(WINE @ model.coef_.T + model.intercept_, expected)
    assert not hasattr(NearestCentroid("cosine").fit(WINE, WINE_Y), "coef_")


MODELS = [
    NearestCentroid(),
    NearestCentroid("manhattan"),
    LeastSquaresClassifier(),
    LeastSquaresClassifier(alpha=3),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("form", FORMS)
def test_weights_are_copies(model, form):
    weights = np.arange(178) % 4
    rows = np.arange(178).repeat(weights)
    weighted = model.fit(form(WINE), WINE_Y, weights).decision_function(WINE)
    assert_allclose(
        weighted, model.fit(WINE[rows], WINE_Y[rows]).decision_function(WINE), atol=1e-8
    )


def design(name):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(30, 70) if "wide" in name else (200, 9)) + 2
    if "deficient" in name:
        X[:, 3], X[:, 5], X[:, 6], X[7] = X[:, 0] - 2 * X[:, 1], 0, 4, X[8]
    if "scaled" in name:
        X *= np.geomspace(1e-2, 1e3, X.shape[1])
    return X, rng.permutation(len(X)) % 3


DESIGNS = [
    "tall",
    "wide",
    "tall deficient",
    "wide deficient",
    "tall scaled deficient",
    "wide scaled",
]


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("form", FORMS)
def test_least_squares_is_the_pseudo_inverse(name, form):
    X, y = design(name)
    targets = np.eye(3)[y]
    model = LeastSquaresClassifier(fit_intercept=False).fit(form(X), y)
    assert_allclose(model.coef_.T, np.linalg.pinv(X, 1e-13) @ targets, atol=1e-8)
    model = LeastSquaresClassifier().fit(form(X), y)
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-13) @ (targets - targets.mean(axis=0))
    assert_allclose(model.coef_.T, expected, atol=1e-8)
    assert_allclose(
        model.intercept_, targets.mean(axis=0) - X.mean(axis=0) @ expected, atol=1e-8
    )


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("alpha", [1e-4, 2])
def test_ridge(name, alpha):
    X, y = design(name)
    expected = RidgeClassifier(alpha, solver="svd").fit(X, y == 1)
    assert_allclose(
        LeastSquaresClassifier(alpha=alpha).fit(X, y == 1).coef_[0],
        expected.coef_.ravel(),
        atol=1e-7,
    )


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("step", [1, 25])
@pytest.mark.parametrize("kind", [NearestCentroid, LeastSquaresClassifier])
def test_partial_fit_equals_fit(name, form, step, kind):
    (X, y), model = design(name), kind()
    X, y = X[y.argsort()], np.sort(y)
    for start in range(0, len(y), step):
        model.partial_fit(form(X[start : start + step]), y[start : start + step], [0, 1, 2])
    expected = kind().fit(X, y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-8)


@given(generators, sizes, sizes, dtypes, layouts)
def test_least_squares_on_any_shape(rng, n, width, dtype, layout):
    X, y = rng.normal(size=(n + 2, width)).astype(dtype), np.arange(n + 2) % 3
    expected = X @ (np.linalg.pinv(X.astype(float)) @ np.eye(3)[y])
    model = LeastSquaresClassifier(fit_intercept=False).fit(layout(X), y)
    assert_allclose(model.decision_function(layout(X)), expected, atol=1e-7)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


@pytest.mark.parametrize("basis", [np.square, PolynomialFeatures(2), SplineTransformer()])
def test_basis(basis):
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    assert LeastSquaresClassifier(basis).fit(X, y).score(X, y) == 1
    assert not hasattr(basis, "n_features_in_")


def test_sums_are_float64():
    X = (1000 + np.random.default_rng(0).normal(size=(10**6, 2))).astype(np.float32)
    assert_allclose(NearestCentroid().fit(X, np.arange(10**6) % 2).centroids_, 1000, atol=0.005)


@pytest.mark.parametrize(
    ("kind", "offset"), [(NearestCentroid, 1e9), (LeastSquaresClassifier, 1e8)]
)
def test_offsets(kind, offset):
    assert kind().fit(BLOBS + offset, Y2).score(BLOBS + offset, Y2) == 0.97
    expected = kind().fit(WINE, WINE_Y).predict(WINE)
    assert_array_equal(kind().fit(WINE + offset, WINE_Y).predict(WINE + offset), expected)


@pytest.mark.parametrize(
    "model", [*MODELS, NearestCentroid(shrink_threshold=0.1, priors=[0.3, 0.7])]
)
def test_degenerate_data_gives_finite_results(model):
    for X, y in [
        (np.c_[BLOBS, np.ones(100)], Y2),
        (BLOBS[:2], Y2[:2]),
        (np.ones((4, 2)), Y2[:4]),
    ]:
        assert np.isfinite(model.fit(X, y).decision_function(X)).all()


@pytest.mark.parametrize("offset", [0, 1e8])
def test_dependent_column_gives_the_least_norm(offset):
    X = np.c_[BLOBS, 3 * BLOBS[:, 0]]
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-12) @ (2 * Y2 - 1)
    assert_allclose(LeastSquaresClassifier().fit(X + offset, Y2).coef_[0], expected, atol=1e-6)


def test_nearly_dependent_float32_columns():
    z, e = np.random.default_rng(0).normal(size=(2, 500))
    X = np.c_[3e3 * z, 3e3 * z + e].astype(np.float32)
    assert LeastSquaresClassifier().fit(X, e > 0).score(X, e > 0) >= 0.985


@pytest.mark.parametrize(
    "model", [NearestCentroid(), NearestCentroid("cosine"), KNeighborsClassifier(4)]
)
def test_predict_is_the_argmax_of_the_probabilities(model):
    model.fit(WINE, WINE_Y)
    assert_array_equal(model.predict(WINE), model.predict_proba(WINE).argmax(axis=1))


@pytest.mark.parametrize("model", MODELS)
def test_sparse_memory_follows_the_non_zeros(model):
    X, y = (
        sparse.random_array((1000, 10000), density=0.001, random_state=0, format="csr"),
        np.arange(1000) % 3,
    )
    tracemalloc.start()
    score = model.fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.3
    assert peak < 8e6


@pytest.mark.parametrize("kind", [NearestCentroid, LeastSquaresClassifier])
@pytest.mark.parametrize("y", [WINE_Y, WINE_Y == 1])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_values(kind, y, value, cause):
    bad = WINE.copy()
    bad[100, 4] = value
    model = kind().fit(WINE, y)
    for call in (model.predict, model.decision_function, lambda X: kind().fit(X, y)):
        with pytest.raises(ValueError, match=cause):
            call(bad)


@pytest.mark.parametrize("shape", [(1500, 600), (300, 600)])
@pytest.mark.parametrize("direct_route", [True, False])
def test_one_huge_sparse_column_does_not_hide_the_others(shape, direct_route, monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) * (rng.random(shape) < 0.01)
    labels = (rows @ rng.normal(size=(shape[1], 3))).argmax(axis=1)
    rows[:, 0] = rng.random(shape[0]) * 1e14
    if not direct_route:
        monkeypatch.setattr("fastpr._solver.iterative.MAX_DENSE", 0)
    thin, full = (
        LeastSquaresClassifier(alpha=1).fit(table, labels)
        for table in (sparse.csr_array(rows), rows)
    )
    assert_allclose(thin.decision_function(rows), full.decision_function(rows), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [3, 18, 19, 40])
@pytest.mark.parametrize("width", [1, 8, 13, 131])
def test_linear_scores_for_few_and_many_classes(width, n_classes, dtype):
    rows = np.random.default_rng(0).normal(size=(1003, width)).astype(dtype)
    model = NearestCentroid().fit(rows, 2 * (np.arange(1003) % n_classes))
    expected = rows.astype(float) @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(rows), expected, atol=1e-12)
    assert_array_equal(model.decision_function(rows[5:6]), model.decision_function(rows)[5:6])
    assert_array_equal(model.predict(rows), 2 * expected.argmax(axis=1))


@pytest.mark.parametrize(("offset", "scale"), [(1e5, 1), (1e9, 1), (0, 1e90), (0, 1e-90)])
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_sparse_rows_reach_the_least_norm(offset, scale, weighted, monkeypatch):
    monkeypatch.setattr("fastpr._solver.iterative.MAX_DENSE", 0)
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 1200)) * (rng.random((400, 1200)) < 0.02)
    X[:, 0] = offset + rng.normal(size=400)
    y, weights = rng.integers(0, 2, 400), rng.integers(1, 4, 400) if weighted else None
    model = LeastSquaresClassifier().fit(sparse.csr_array(X * scale), y, weights)
    X[:, 0] -= offset
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (2 * y - 1)
    assert_allclose(model.coef_[0] * scale, expected, atol=1e-9)
