import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as sklearn_pairwise
from strategies import dtypes, generators, kinds, layouts, sizes

from fastpr import knn, pairwise_distances, pairwise_kernels
from fastpr._engine import expansion
from fastpr._engine.bank import Measure

pytestmark = pytest.mark.usefixtures("either_path")

RTOL = {np.float32: 1e-4, np.float64: 1e-10}
DTYPES = list(RTOL)
METRICS = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("cityblock", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.7}),
    ("minkowski", {"p": 0.5}),
    ("hamming", {}),
]


@given(generators, kinds, sizes, sizes, sizes, dtypes, layouts, st.sampled_from(METRICS))
def test_distances_equal_scipys(rng, kind, n, m, width, dtype, layout, metric):
    data = kind(rng, (n + m, width)).astype(dtype)
    X, Y, (name, params) = data[:n], data[n:], metric
    result = pairwise_distances(layout(X), layout(Y), name, **params)
    assert result.dtype == dtype
    assert_allclose(result, cdist(X, Y, name, **params), rtol=RTOL[dtype])
    own = pairwise_distances(layout(X), metric=name, **params)
    assert_array_equal(own, own.T)
    assert_array_equal(own, pairwise_distances(X, X.copy(), name, **params))
    assert not own.diagonal().any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angular_distances_of_close_pairs(dtype, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 20)).astype(dtype)
    Y = (X + rng.normal(size=X.shape) * np.geomspace(1e-5, 1, 50)[:, None]).astype(dtype)
    a, b = (M.astype(np.longdouble) for M in (X, Y))
    if metric == "correlation":
        a, b = (M - M.mean(axis=1, keepdims=True) for M in (a, b))
    a, b = (M / np.sqrt((M * M).sum(axis=1, keepdims=True)) for M in (a, b))
    expected = (((a[:, None] - b) ** 2).sum(axis=2) / 2).astype(float)
    assert_allclose(pairwise_distances(X, Y, metric), expected, rtol=RTOL[dtype])


@pytest.mark.parametrize("dtype", DTYPES)
def test_metrics_on_transformed_rows(dtype):
    rng = np.random.default_rng(1)
    X = (rng.normal(size=(70, 5)) * [1, 10, 100, 1, 1] + 500).astype(dtype)
    Y, rtol = np.vstack([X[:9] + dtype(1e-3), X[9:20]]), RTOL[dtype]
    inverse, variances = np.linalg.inv(np.cov(X.T)), X.var(axis=0, ddof=1, dtype=float)
    for metric, params in [("mahalanobis", {"VI": inverse}), ("seuclidean", {"V": variances})]:
        expected = cdist(X, Y, metric, **params)
        assert_allclose(pairwise_distances(X, Y, metric, **params), expected, rtol=rtol)
        assert_allclose(
            pairwise_distances(X, metric=metric), cdist(X, X, metric, **params), rtol
        )
    flags = (rng.random((60, 9)) < 0.2).astype(dtype)
    assert_allclose(
        pairwise_distances(3 * flags, None, "jaccard"), cdist(flags, flags, "jaccard"), rtol
    )
    places = np.radians(
        [52.5, 13.4] + rng.normal(size=(40, 2)) * np.geomspace(1e-6, 30, 40)[:, None]
    )
    places = places.astype(dtype)
    expected = sklearn_pairwise.haversine_distances(places.astype(float))
    assert_allclose(pairwise_distances(places, metric="haversine"), expected, rtol=rtol)


@given(generators, sizes, sizes, dtypes, st.sampled_from(["euclidean", "manhattan", "cosine"]))
def test_sparse_equals_dense(rng, n, width, dtype, metric):
    X = (rng.normal(size=(n, 3 * width)) * (rng.random((n, 3 * width)) < 0.4)).astype(dtype)
    X[-1] = X[0] * dtype(1.001)
    expected = pairwise_distances(X.astype(float), metric=metric)
    own = pairwise_distances(sparse.csr_array(X), metric=metric)
    assert_allclose(own, expected, rtol=2 * RTOL[dtype], atol=1e-25)
    assert_array_equal(own, own.T)
    assert_allclose(
        pairwise_distances(X, sparse.coo_matrix(X), metric), expected, 2 * RTOL[dtype], 1e-25
    )


KERNELS = [
    ("linear", {}),
    ("poly", {"degree": 4, "coef0": 0.5}),
    ("polynomial", {"degree": 2.5}),
    ("sigmoid", {"gamma": 0.01}),
    ("rbf", {"gamma": 0.7}),
    ("laplacian", {}),
    ("cosine", {}),
    ("chi2", {"gamma": 0.3}),
]


@given(generators, sizes, sizes, sizes, dtypes, layouts, st.sampled_from(KERNELS))
def test_kernels_equal_scikit_learns(rng, n, m, width, dtype, layout, kernel):
    X, Y = (rng.integers(0, 5, (rows, width)).astype(dtype) / 4 for rows in (n, m))
    name, params = kernel
    expected = sklearn_pairwise.pairwise_kernels(
        X.astype(float), Y.astype(float), name, **params
    )
    result = pairwise_kernels(layout(X), layout(Y), name, **params)
    assert result.dtype == dtype
    assert_allclose(result, expected, rtol=RTOL[dtype])


@pytest.mark.parametrize("dtype", DTYPES)
def test_exp_is_accurate_over_its_range(dtype):
    x = np.linspace(0, 80 if dtype == np.float32 else 700, 20001).astype(dtype)
    result = pairwise_kernels(x[:, None], np.zeros((1, 1), dtype), "laplacian", gamma=1)[:, 0]
    assert np.all(
        np.abs(result / np.exp(-x.astype(float)) - 1) < np.finfo(dtype).eps * (2 + 2 * x)
    )
    assert pairwise_kernels(dtype([[0]]), dtype([[1e6]]), "rbf", gamma=1) == 0


def test_offsets_do_not_cancel():
    a, b = [[1.7e9, 0]], [[1.7e9 + 3, 4]]
    assert pairwise_distances(a, b) == 5
    assert_allclose(pairwise_kernels(a, b, "rbf", gamma=1), np.exp(-25), rtol=1e-13)


def test_small_integers_do_not_wrap():
    assert pairwise_distances(np.uint8([[10]]), np.uint8([[200]])) == 190
    dark, light = np.zeros((1, 40000), np.uint8), np.full((1, 40000), 255, np.uint8)
    assert pairwise_distances(dark, light, "sqeuclidean") == 2_601_000_000


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        (np.float32, 1e-8),
        (np.float32, 1e20),
        (np.float32, 1e-30),
        (float, 1e200),
        (float, 1e-200),
    ],
)
def test_extreme_magnitudes(dtype, scale):
    a, b = (np.array([row], dtype) * dtype(scale) for row in ([3, 4], [4, 3]))
    assert_allclose(pairwise_distances(a, b, "cosine"), 0.04, rtol=1e-5)
    assert_allclose(pairwise_kernels(a, b, "cosine"), 0.96, rtol=1e-5)
    assert_allclose(pairwise_distances(a, b), np.sqrt(2) * scale, rtol=1e-5)
    assert_allclose(knn(a, b, 1)[0], np.sqrt(2) * scale, rtol=1e-5)
    assert_allclose(pairwise_distances(a, b, "minkowski", p=3), 2 ** (1 / 3) * scale, rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_high_minkowski_power(dtype):
    assert pairwise_distances(dtype([[0, 0]]), dtype([[100, 1]]), "minkowski", p=200) == 100


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_zero_rows_under_cosine(form):
    X = form(np.array([[0.0, 0], [1, 2], [0, 0]]))
    assert_array_equal(
        pairwise_distances(X, metric="cosine"), [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    )
    assert_array_equal(knn(X, k=2, metric="cosine")[1], [[2, 1], [0, 2], [0, 1]])
    assert_allclose(pairwise_kernels(X, metric="cosine"), np.diag([0, 1, 0]))


def test_callables_and_scipys_names():
    X = np.random.default_rng(2).random((12, 3))
    assert_allclose(
        pairwise_distances(X, None, lambda u, v: abs(u - v).sum()), cdist(X, X, "cityblock")
    )
    assert_allclose(pairwise_distances(X, None, "canberra"), cdist(X, X, "canberra"))
    assert_allclose(pairwise_kernels(X, None, np.dot), X @ X.T)


@pytest.mark.parametrize("function", [pairwise_distances, pairwise_kernels])
def test_out(function, tmp_path):
    X = np.random.default_rng(3).normal(size=(150, 70))
    expected = function(X)
    for out in (
        np.memmap(tmp_path / "out", float, "w+", shape=(150, 150)),
        np.empty((150, 150)).T,
    ):
        assert function(X, out=out) is out
        assert_array_equal(out, expected)
    with pytest.raises(ValueError, match="shape"):
        function(X, out=np.empty((150, 150), np.float32))
    with pytest.raises(ValueError, match="overlaps"):
        function(expected, out=expected)


GOOD = np.ones((3, 2))


@pytest.mark.parametrize(
    "function", [pairwise_distances, pairwise_kernels, lambda *a: knn(*a, k=1)]
)
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ([[1, np.nan]], "NaN"),
        ([[1, np.inf]], "infinity"),
        (sparse.csr_array([[1, np.nan]]), "NaN"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
        (np.ones((0, 2)), "no rows"),
        (np.ones(2), "2-D"),
        (np.ones((1, 3)), "columns"),
        ([[1j, 2]], "real numbers"),
        ([["a", "b"]], "real numbers"),
    ],
)
def test_bad_input_names_the_cause(function, table, cause):
    for pair in [(GOOD, table), (table, GOOD)]:
        with pytest.raises(ValueError, match=cause):
            function(*pair)


def test_bad_parameters_name_the_cause():
    for call, cause in [
        (lambda: pairwise_distances(GOOD, metric="nearness"), "Unknown metric"),
        (lambda: pairwise_distances(GOOD, p=3), "does not take"),
        (lambda: pairwise_distances(GOOD, metric="minkowski", p=0), "positive"),
        (lambda: pairwise_distances(GOOD, metric="mahalanobis"), "positive definite"),
        (lambda: pairwise_distances(sparse.eye(3), metric="hamming"), "Sparse"),
        (lambda: pairwise_distances(GOOD, n_jobs=0), "n_jobs"),
        (lambda: pairwise_kernels(GOOD, metric="rbf", gamma=-1), "gamma"),
        (lambda: pairwise_kernels(-GOOD, metric="chi2"), "non-negative"),
        (lambda: knn(GOOD, k=3), "exceeds"),
        (lambda: knn(GOOD, GOOD, k=4), "exceeds"),
        (lambda: knn(GOOD, k=1.5), "integer"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            call()


@pytest.mark.parametrize(
    "metric", ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
)
def test_boolean_metrics_count_any_nonzero_as_true(metric):
    rows = np.random.default_rng(0).integers(-1, 3, (8, 30)) * 1.5
    expected = cdist(rows != 0, rows != 0, metric)
    assert_allclose(pairwise_distances(rows, rows, metric), expected)
    assert not pairwise_distances(rows, metric=metric).diagonal().any()


def test_a_function_gets_objects_booleans_and_sparse_rows():
    words = pairwise_distances(["a", "bcd"], metric=lambda a, b: abs(len(a) - len(b)))
    assert words.tolist() == [[0, 2], [2, 0]]
    flags = np.eye(2, dtype=bool)
    assert pairwise_distances(flags, metric=lambda a, b: (a ^ b).sum())[0, 1] == 2
    rows = sparse.csr_array([[1.0, 0], [0, 3], [0, 4]])
    assert knn(rows, k=1, metric=lambda a, b: abs(a - b).sum())[1].tolist() == [
        [1],
        [2],
        [1],
    ]
    with pytest.raises(ValueError, match="at least one object"):
        pairwise_distances(np.array([], str), metric=max)


def test_weighted_minkowski_and_additive_chi2():
    rows, w = np.random.default_rng(0).random((9, 3)), np.array([1.0, 0, 4])
    expected = cdist(rows, rows, "minkowski", p=3, w=w)
    assert_allclose(pairwise_distances(rows, metric="minkowski", p=3, w=w), expected)
    expected = sklearn_pairwise.additive_chi2_kernel(rows)
    assert_allclose(pairwise_kernels(rows, metric="additive_chi2"), expected)


def test_zero_over_zero_is_no_distance():
    assert pairwise_distances([[0, 0], [1, 0]], [[0, 0]], "dice").tolist() == [[0], [1]]
    assert knn([[1, 2, 3], [3, 1, 1], [0.1, 0.2, 0.3]], k=1, metric="jensenshannon")[1][0] == 2
    with pytest.raises(ValueError, match="non-negative"):
        pairwise_distances([[1, -1]], metric="jensenshannon")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("width", [64, 200, 811])
@pytest.mark.parametrize("pairs", [False, True])
def test_large_matrices_keep_their_digits_for_close_pairs(
    metric, width, dtype, pairs, monkeypatch
):
    """Products or minima are summed, which cancel."""
    monkeypatch.setattr(expansion, "PAIRS", pairs)
    monkeypatch.setattr(expansion, "MIN_BYTES", 0)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(601, width))
    rows[1:40:2] = rows[0:40:2] + np.geomspace(1e-4, 1, 20)[:, None] * rows[1:40:2]
    rows[50], rows[52] = rows[51], 1e9 * rows[52]
    rows = rows.astype(dtype)
    wide = rows.astype(float)
    if metric == "cosine":
        wide /= np.linalg.norm(wide, axis=1, keepdims=True) * np.sqrt(2)
    expected = cdist(wide, wide, "sqeuclidean" if metric == "cosine" else metric)
    found = pairwise_distances(rows, metric=metric)
    assert_array_equal(found, found.T)
    assert_allclose(found, expected, rtol=RTOL[dtype])
    assert_allclose(
        pairwise_distances(rows[:300], rows, metric), expected[:300], rtol=RTOL[dtype]
    )
    gram = np.exp(-cdist(rows, rows, "sqeuclidean") / width)
    assert_allclose(pairwise_kernels(rows, metric="rbf"), gram, rtol=RTOL[dtype])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [25, 47, 48, 64, 71, 72, 73, 74, 96, 399, 400, 401, 803])
def test_paired_columns_give_the_distances_at_any_width(width, dtype, monkeypatch):
    monkeypatch.setattr(expansion, "PAIRS", True)
    monkeypatch.setattr(expansion, "MIN_BYTES", -np.inf)
    X, Y = np.random.default_rng(width).normal(size=(2, 261, width)).astype(dtype)
    assert expansion._cheaper_sum(X, Y, Measure.SQUARED) == Measure.PAIRED
    assert_allclose(pairwise_distances(X, Y), cdist(X, Y), rtol=RTOL[dtype] / 20)


def test_a_nan_weight_is_an_error():
    with pytest.raises(ValueError, match="NaN"):
        pairwise_distances([[0, 1], [2, 5]], metric="minkowski", w=[1, np.nan])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_sparse_rows_with_common_and_rare_columns(metric, dtype):
    rng = np.random.default_rng(0)
    shares = np.append(1 / np.arange(1, 1401), np.zeros(100))
    dense = (rng.normal(size=(700, 1500)) * (rng.random((700, 1500)) < 4 * shares)).astype(
        dtype
    )
    dense[5], dense[300:, -1] = rng.normal(size=1500), 1  # a long row, and a long rare column
    rows = sparse.csr_array(dense)
    found = pairwise_distances(rows, metric=metric, n_jobs=3)
    assert_allclose(found, cdist(dense, dense, metric), rtol=RTOL[dtype], atol=1e-14)
    assert_array_equal(found, found.T)
    assert_array_equal(pairwise_distances(rows, rows[:9], metric, n_jobs=1), found[:, :9])
