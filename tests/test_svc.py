import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import standardised, svc_objective
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.datasets import load_digits, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances, laplacian_kernel, rbf_kernel
from strategies import dtypes, generators, layouts, sizes

from fastpr import SVC

WINE, WINE_Y = load_wine(return_X_y=True)
WINE = standardised(WINE)
Y2 = np.arange(100) % 2
BLOBS = np.random.default_rng(0).normal(size=(100, 2)) + 3 * Y2[:, None]
_rng = np.random.default_rng(0)
NOISE, NOISE_Y = _rng.normal(size=(40, 2)), _rng.integers(0, 2, 40)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "linear", "C": 0.1},
        {"kernel": "rbf", "class_weight": "balanced"},
        {"kernel": "rbf", "gamma": "auto", "class_weight": {0: 3}, "shrinking": False},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.005},
        {"kernel": rbf_kernel},
    ],
)
def test_model_equals_scikit_learns(form, n_classes, params):
    X, y = form(WINE), WINE_Y % n_classes
    ours, theirs = (kind(tol=1e-9, **params).fit(X, y) for kind in (SVC, svm.SVC))
    for name in ("classes_", "support_", "n_support_", "class_weight_", "shape_fit_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", *["coef_"] * (params["kernel"] == "linear")):
        assert_allclose(dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=2e-4)
    assert_array_equal(dense(ours.support_vectors_), dense(theirs.support_vectors_))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_laplacian_and_precomputed():
    gram = laplacian_kernel(WINE, gamma=0.1)
    expected = svm.SVC(kernel="precomputed", tol=1e-9).fit(gram, WINE_Y).decision_function(gram)
    for model, X in [
        (SVC(kernel="laplacian", gamma=0.1), WINE),
        (SVC(kernel="precomputed"), gram),
    ]:
        assert_allclose(
            model.set_params(tol=1e-9).fit(X, WINE_Y).decision_function(X), expected, atol=1e-5
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("width", "params"),
    [
        (12, {"C": 10}),
        (12, {"kernel": "linear"}),
        (12, {"kernel": "poly"}),
        (300, {"C": 3}),
        (300, {"C": 3, "cache_size": 8}),
        (12, {"kernel": rbf_kernel, "cache_size": 10}),
    ],
)
def test_large_problem_is_solved_to_tol(dtype, width, params):
    X, y = make_classification(2500, width, n_informative=6, flip_y=0.05, random_state=0)
    model = SVC(**params).fit(X.astype(dtype), y)
    X = X.astype(dtype).astype(float)
    alpha, signs = np.zeros(len(y)), 2 * y - 1
    alpha[model.support_] = model.dual_coef_[0]
    gradient = signs - model.decision_function(X)
    can_rise, can_fall = alpha < model.C * (y == 1), alpha > -model.C * (y == 0)
    assert gradient[can_rise].max() - gradient[can_fall].min() < 1.1e-3
    assert abs(alpha.sum()) < 1e-8
    assert_allclose(model.objective_, svc_objective(model, X, y), rtol=1e-5)
    assert model.duality_gap_ < 1e-3


def test_many_classes_and_tie_breaking():
    X, y = load_digits(return_X_y=True)
    for ties in (False, True):
        ours, theirs = (
            kind(tol=1e-8, break_ties=ties).fit(X[:900], y[:900]) for kind in (SVC, svm.SVC)
        )
        assert_array_equal(ours.predict(X[900:]), theirs.predict(X[900:]))


@given(generators, sizes, sizes, dtypes, layouts, st.sampled_from(["rbf", "linear", "poly"]))
def test_objective_is_as_low_as_libsvms(rng, n, width, dtype, layout, kernel):
    X, y = rng.normal(size=(n + 1, width)).astype(dtype), np.arange(n + 1) % 2
    ours = SVC(kernel=kernel, gamma="auto", tol=1e-5).fit(layout(X), y)
    theirs = svm.SVC(kernel=kernel, gamma="auto", tol=1e-5).fit(X, y)
    assert svc_objective(ours, X, y) <= svc_objective(theirs, X, y) * (1 + 1e-3) + 1e-3


@pytest.mark.parametrize(("scale", "C"), [(1e4, 1), (1, 1e10)])
def test_badly_scaled_linear_problem(scale, C):
    model = SVC(kernel="linear", C=C).fit(NOISE * scale, NOISE_Y)
    margins = (2 * NOISE_Y - 1) * model.decision_function(NOISE * scale)
    assert np.maximum(1 - margins, 0).sum() == pytest.approx(33.92, abs=0.01)


def test_offsets():
    assert_allclose(SVC(kernel="linear").fit(BLOBS + 1e4, Y2).coef_, [[0.70, 1.15]], atol=0.01)
    X = (BLOBS + 1e4).astype(np.float32)
    assert SVC(gamma=0.5).fit(X, Y2).score(X, Y2) == 0.98


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("absent", [np.arange(178) % 3 == 0, WINE_Y == 1])
def test_weights_are_copies(kernel, absent):
    weights = np.where(absent, 0, 1 + np.arange(178) % 2)
    rows = np.arange(178).repeat(weights)
    X = rbf_kernel(WINE) if kernel == "precomputed" else WINE
    queries = X[:, rows] if kernel == "precomputed" else X
    make = lambda: SVC(kernel=kernel, tol=1e-10, class_weight="balanced")  # noqa: E731
    weighted, copied = make().fit(X, WINE_Y, weights), make().fit(queries[rows], WINE_Y[rows])
    assert_allclose(weighted.decision_function(X), copied.decision_function(queries), atol=1e-7)
    assert set(weighted.support_) == set(rows[copied.support_])


def test_refusals():
    gram = rbf_kernel(BLOBS)
    for call, cause in [
        (lambda: SVC().fit(BLOBS, Y2, np.r_[-1, np.ones(99)]), "Negative"),
        (lambda: SVC().fit(BLOBS, 0 * Y2), "1 class"),
        (lambda: SVC().fit(BLOBS, Y2, Y2), "1 class"),
        (lambda: SVC().fit(BLOBS, Y2[1:]), "inconsistent"),
        (lambda: SVC(C=0).fit(BLOBS, Y2), "'C' parameter"),
        (
            lambda: SVC(kernel="precomputed").fit(euclidean_distances(BLOBS), Y2),
            "distance matrix",
        ),
        (lambda: SVC(kernel="precomputed").fit(np.triu(gram), Y2), "triangle"),
        (lambda: SVC(kernel="precomputed").fit(gram[:, :50], Y2), "square"),
        (lambda: SVC(kernel="poly", gamma=1).fit(BLOBS * 1e90, Y2), "overflows"),
        (lambda: SVC(kernel="linear", C=np.inf).fit(NOISE, NOISE_Y), "does not separate"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_indefinite_kernel_ends():
    X, y = make_classification(1500, 10, random_state=1)
    assert SVC(kernel="sigmoid", gamma=2, coef0=-1, C=100).fit(X, y).fit_status_ == 0


def test_iteration_limit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=5"):
        model = SVC(max_iter=5).fit(WINE, WINE_Y)
    assert model.fit_status_ == 1
    assert model.n_iter_.max() == 5


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_empty_sparse_row(kernel):
    model, rows = (
        SVC(kernel=kernel).fit(sparse.csr_array(BLOBS), Y2),
        sparse.csr_array([[0, 0], [1.0, 2]]),
    )
    assert model.decision_function(rows[[0]]) == model.decision_function(rows)[0]


@pytest.mark.parametrize("labels", [[1, 10], ["no", "yes"], [False, True], [-1.0, 1.0]])
def test_labels_and_independence(labels):
    y = np.array(labels)[Y2]
    first = SVC().fit(BLOBS, y)
    SVC().fit(WINE, WINE_Y)
    assert first.predict(BLOBS).dtype == y.dtype
    assert first.score(BLOBS, y) == svm.SVC().fit(BLOBS, y).score(BLOBS, y)


def test_objects_under_a_callable():
    def shared_letters(a, b):
        return np.array([[len(set(u) & set(v)) for v in b] for u in a])

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["bad", "wax yz"]).tolist() == [0, 1]


def test_sparse_input_is_not_made_dense():
    X = sparse.random_array(
        (600, 10**7), density=2e-6, random_state=np.random.default_rng(0), format="csr"
    )
    y = np.arange(600) % 2
    tracemalloc.start()
    score = SVC(gamma=1, C=10).fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == 1
    assert peak < 3e7


def test_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("fastpr._progress.DELAY_SECONDS", 0)
    SVC(verbose=True).fit(WINE, WINE_Y)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_mostly_zero_support_vectors(dtype):
    rng = np.random.default_rng(0)
    rows = (rng.random((2300, 60)) < 0.1).astype(dtype)
    model = SVC(gamma=0.2).fit(rows, rng.integers(2, size=2300))
    queries = np.vstack([rows[:20], rng.normal(size=(20, 60)).astype(dtype) / 3])
    gram = np.exp(-0.2 * cdist(queries, model.support_vectors_, "sqeuclidean"))
    assert len(model.support_) > 2000
    expected = gram @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(queries), expected, atol=1e3 * np.finfo(dtype).eps)


def test_wide_sparse_model_is_the_same_with_and_without_a_table():
    rows = sparse.random_array((500, 3000), density=0.005, rng=0, format="csr")
    labels = np.arange(500) % 3
    stored, computed = (SVC(tol=1e-8, cache_size=size).fit(rows, labels) for size in (200, 0.1))
    assert_allclose(stored.decision_function(rows), computed.decision_function(rows), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [0, 3], ids=["hard", "easy"])
def test_long_rows_train_as_in_scikit_learn(shift, dtype):
    """Their distances come from products, and only the hard problem gets a table."""
    rng = np.random.default_rng(0)
    labels = rng.random(1600) < 0.3
    rows = rng.normal(size=(1600, 5)) + shift * labels[:, None]
    rows = (rows @ rng.normal(size=(5, 400)) + 4 * rng.normal(size=(1600, 400))).astype(dtype)
    rows[1] = rows[0]
    ours, theirs = (kind(tol=1e-5).fit(rows, labels) for kind in (SVC, svm.SVC))
    assert ours.fit_status_ == 0
    assert_allclose(
        ours.decision_function(rows[:200]), theirs.decision_function(rows[:200]), atol=1e-4
    )
