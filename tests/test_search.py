import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import brute_knn
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from strategies import KINDS, dtypes, generators, kinds, layouts, sizes

from fastpr import NearestNeighbors, knn
from fastpr._engine import codes, index
from fastpr._engine.comparison import compare
from fastpr._engine.metrics import find_metric
from fastpr._engine.rows import check_rows

RTOL = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-10}
PLAIN = st.sampled_from(
    ["euclidean", "euclidean", "sqeuclidean", "cityblock", "chebyshev", "hamming"]
)


def check(X, queries, k, metric="euclidean", **params):
    distances, indices = knn(X, queries, k, metric=metric, **params)
    expected = brute_knn(X, queries, k, metric, **params)
    assert_array_equal(indices, expected[1])
    assert_allclose(distances, expected[0], rtol=RTOL[distances.dtype], atol=1e-15)


@given(generators, kinds, sizes, sizes, sizes, sizes, dtypes, layouts, PLAIN, st.booleans())
def test_neighbours_equal_brute_force(
    method, rng, kind, n, m, width, k, dtype, layout, metric, own
):
    data = kind(rng, (3 * n + m, width)).astype(dtype)
    check(layout(data[m:]), None if own else layout(data[:m]), min(k, 3 * n - 1), metric)


@given(generators, kinds, sizes, dtypes)
def test_codes_keep_both_promises(rng, kind, width, dtype):
    data = kind(rng, (400, width)).astype(dtype)
    data[rng.integers(400)] *= 1e6
    X, queries = data[:300], data[300:]
    comparison = compare(find_metric("euclidean", {}), check_rows(X), check_rows(queries), 1)
    source, promise = codes.Codes(X, 1).filter(comparison, 1)
    sums, exact = source.matrix().astype(float), cdist(X, queries)
    grow, unit, slack = (
        promise["grow"],
        promise["unit"],
        promise["slack"] + promise["query_slack"],
    )
    clipped = promise["row_clipped"][:, None] + promise["query_clipped"]
    assert np.all(unit * np.sqrt(sums.clip(0)) <= grow * exact + slack)
    assert np.all(exact <= grow * (unit * np.sqrt(sums + promise["lift"]) + slack + clipped))


@given(
    generators,
    kinds,
    sizes,
    st.sampled_from(["euclidean", "cityblock", "cosine"]),
    st.booleans(),
)
def test_float32_tile_keeps_its_promise(rng, kind, width, metric, thin):
    X = kind(rng, (60, 3 * width)).astype(np.float32)
    rows = check_rows(sparse.csr_array(X) if thin else X)
    double = check_rows(X.astype(float))
    comparison = compare(find_metric(metric, {}), rows, rows, 1)
    rough = np.sqrt(comparison.sums(1).matrix().astype(float))
    exact = np.sqrt(compare(find_metric(metric, {}), double, double, 1).sums(1).matrix())
    assert np.all(rough <= comparison.growth() * exact + comparison.slack)
    assert np.all(exact <= comparison.growth() * (rough + comparison.slack))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("cosine", {}),
        ("correlation", {}),
        ("inner_product", {}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 1.3}),
        ("mahalanobis", {"VI": np.eye(12) + 0.5}),
        ("jaccard", {}),
        ("braycurtis", {}),
    ],
)
def test_other_metrics(method, dtype, metric, params):
    data = np.random.default_rng(0).normal(size=(1500, 12)).astype(dtype)
    data = (data > 0.3).astype(dtype) if metric == "jaccard" else data
    check(data[100:], data[:100], 7, metric, **params)
    check(data[:300], None, 3, metric, **params)


def test_haversine(method):
    places = np.radians([48.85, 2.35] + np.random.default_rng(1).normal(size=(900, 2)) / 30)
    places = places.astype(np.float32)
    expected = haversine_distances(places.astype(float))
    distances, indices = knn(places, k=4, metric="haversine")
    assert_array_equal(indices, expected.argsort(axis=1, kind="stable")[:, 1:5])
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), rtol=1e-6)


def hard_sets():
    rng = np.random.default_rng(2)
    gaussian = rng.normal(size=(3200, 16))
    outlier = gaussian.copy()
    outlier[[0, 700]] = 1e12
    return {
        "float32 offset": (gaussian + 1000).astype(np.float32),
        "float64 offset": gaussian + 1e8,
        "one city": ([40.7, -74.0] + gaussian[:, :2] / 50).astype(np.float32),
        "far clusters": (gaussian / 100 + 1e3 * (np.arange(3200) % 2)[:, None]).astype(
            np.float32
        ),
        "outlier": outlier.astype(np.float32),
        "all equal": np.ones((3200, 6)),
    }


@pytest.mark.parametrize("name", hard_sets())
def test_hard_data_in_any_batch_size(method, name):
    data = hard_sets()[name]
    for batch in (1, 7, 200):
        check(data[200:], data[:batch], 10)
    check(data[:1500], None, 2)


def test_ties_are_ordered_by_index(method):
    data = KINDS["binary"](np.random.default_rng(3), (2200, 10))
    results = [knn(d[200:], d[:200], 6)[1] for d in (data, data.astype(np.float32), data > 0)]
    for indices in results:
        assert_array_equal(indices, brute_knn(data[200:], data[:200], 6)[1])
    assert_array_equal(knn(data[200:], data[:200], 5)[1], results[0][:, :5])


@pytest.mark.parametrize("k", [1, 100, 1500, 9000])
@pytest.mark.parametrize("n_jobs", [1, 5])
def test_few_queries_and_large_k(method, k, n_jobs):
    data = np.random.default_rng(4).integers(0, 40, (9003, 5)).astype(np.float32)
    assert_array_equal(
        knn(data[3:], data[:3], k, n_jobs=n_jobs)[1], brute_knn(data[3:], data[:3], k)[1]
    )


def test_automatic_choice_and_query_batches(monkeypatch):
    monkeypatch.setattr(index, "BATCH_QUERIES", 700)
    rng = np.random.default_rng(5)
    for width in (2, 9, 40):
        check(rng.normal(size=(6000, width)), rng.normal(size=(1500, width)), 5)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_gives_the_dense_neighbours(metric):
    rng = np.random.default_rng(6)
    X = (rng.poisson(0.1, (500, 200))).astype(np.float32)
    for found, expected in zip(
        knn(sparse.csr_matrix(X), metric=metric), knn(X, metric=metric), strict=True
    ):
        assert_array_equal(found, expected)


@given(generators, kinds, sizes, sizes, dtypes, PLAIN, st.floats(0, 1), st.booleans())
def test_radius_equals_brute_force(method, rng, kind, n, width, dtype, metric, share, own):
    X = kind(rng, (3 * n, width)).astype(dtype)
    expected = cdist(X, X, metric)
    radius = np.quantile(expected, share, method="nearest")
    found = NearestNeighbors(metric=metric).fit(X).radius_neighbors(None if own else X, radius)
    for i, (row, distances, indices) in enumerate(zip(expected, *found, strict=True)):
        order = row.argsort(kind="stable")
        assert_array_equal(indices, order[(row[order] <= radius) & ((order != i) | (not own))])
        assert_allclose(distances, row[indices], rtol=1e-6)


def test_precomputed_and_callable():
    X = np.random.default_rng(7).integers(0, 4, (60, 3))
    expected = brute_knn(X, None, 4, "cityblock")[1]
    assert_array_equal(knn(cdist(X, X, "cityblock"), k=4, metric="precomputed")[1], expected)
    assert_array_equal(knn(X, k=4, metric=lambda u, v: abs(u - v).sum())[1], expected)
