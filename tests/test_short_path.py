"""Small and thin jobs take a path of their own, which must agree with the general one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import brute_knn
from scipy.spatial.distance import cdist
from strategies import dtypes, generators, kinds, sizes

from fastpr import knn, pairwise_distances, pairwise_kernels
from fastpr._engine import direct

RANKED = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "hamming", "jaccard"]
CALLS = [
    *[(pairwise_distances, name, {}) for name in [*RANKED, "cosine", "correlation"]],
    (pairwise_distances, "minkowski", {"p": 2.5}),
    (pairwise_distances, "mahalanobis", {"VI": np.eye(9) + 0.2}),
    (pairwise_distances, "seuclidean", {"V": np.arange(1.0, 10)}),
    *[(pairwise_kernels, name, {}) for name in ["linear", "poly", "sigmoid", "rbf", "cosine"]],
    (pairwise_kernels, "laplacian", {"gamma": 0.3}),
]


def general(function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(direct, "_plan", lambda *_: None)
        return function(*arguments, **options)


@given(generators, kinds, sizes, sizes, sizes, dtypes, st.sampled_from(RANKED))
def test_neighbours_are_the_same_to_the_bit(rng, kind, n, m, width, dtype, metric):
    rows, queries = np.split(kind(rng, (n + m, width)).astype(dtype), [n])
    k = int(rng.integers(1, min(n, 34) + 1))
    expected = general(knn, rows, queries, k, metric=metric)
    for ours, theirs in zip(knn(rows, queries, k, metric=metric), expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_few_queries_in_many_rows(n_jobs):
    rows = np.random.default_rng(0).integers(0, 3, (50_001, 11)).astype(np.float32)
    assert direct.direct_nearest(rows, rows[:3], 7, "euclidean", n_jobs)
    assert_array_equal(
        knn(rows, rows[:3], 7, n_jobs=n_jobs)[1], brute_knn(rows, rows[:3], 7)[1]
    )
    assert_allclose(pairwise_distances(rows, rows[:3]), cdist(rows, rows[:3]), rtol=1e-6)
    rows[-1, -1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        knn(rows, rows[:3], n_jobs=n_jobs)


@pytest.mark.parametrize(("function", "metric", "params"), CALLS)
@pytest.mark.parametrize("dtype", [np.float32, float, bool, np.uint8, np.float16, ">f4"])
def test_every_type_and_form_gets_the_same_values(function, metric, params, dtype):
    a, b = np.split((np.random.default_rng(0).random((50, 9)) * 3).astype(dtype), [11])
    found, expected = (
        function(a, b, metric, **params),
        general(function, a, b, metric, **params),
    )
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=1e4 * np.finfo(found.dtype).eps, atol=1e-15)
    assert_array_equal(function(pd.DataFrame(a), np.asfortranarray(b), metric, **params), found)
    assert_array_equal(function(a, b, metric, out=np.empty_like(found), **params), found)
    assert_array_equal(function(b, a, metric, **params).T, found)


@pytest.mark.parametrize(("function", "metric", "params"), CALLS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 1, 2, 40])
def test_values_that_are_not_finite_are_refused(function, metric, params, value, row):
    table = np.random.default_rng(0).integers(0, 3, (41, 9)).astype(float)
    table[row, row % 9] = value
    with pytest.raises(ValueError, match=r"contains (NaN|infinity)"):
        function(table[:2], table[2:], metric, **params)


@pytest.mark.parametrize("scales", [(1e-200, 0), (0, 1e-200), (1e200, 1), (1, 1e200)])
def test_squares_out_of_range_go_to_the_general_path(scales):
    a, b = np.full((1, 4), float(scales[0])), np.full((9, 4), float(scales[1]))
    assert_allclose(pairwise_distances(a, b), 2 * abs(scales[0] - scales[1]))


def test_a_parameter_that_is_edited_in_place_is_read_again():
    rows, inverse = np.eye(3), np.eye(3)
    before = pairwise_distances(rows, metric="mahalanobis", VI=inverse)
    inverse *= 4
    assert_allclose(pairwise_distances(rows, metric="mahalanobis", VI=inverse), 2 * before)
