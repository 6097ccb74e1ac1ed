"""Nearest neighbours, with the index built inside the timing; distance matrices; the tile."""

from functools import partial

import faiss
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from peers import knn_peers, knn_runs
from race import DTYPES, OURS, Case, Race, load
from references import brute_knn
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

import fastpr


def real(name):
    return lambda rng, shape: load(name)[0][: shape[0]]


def gaussian(rng, shape):
    return rng.normal(size=shape)


def embeddings(rng, shape):
    """Clusters, with a spectrum that decays."""
    centres = rng.normal(size=(300, shape[1]))[rng.integers(300, size=shape[0])]
    return (0.7 * centres + rng.normal(size=shape)) / np.sqrt(np.arange(1, shape[1] + 1))


# name: data, rows, columns, queries, k, metric
STANDARD = {
    "fashion_mnist": (real("fashion_mnist"), 60000, 784, 2000, 10, "euclidean"),
    "Gaussian 128": (gaussian, 100000, 128, 2000, 10, "euclidean"),
    "Gaussian 32": (gaussian, 100000, 32, 4000, 10, "euclidean"),
    "ijcnn1": (real("ijcnn1"), 40000, 22, 9990, 10, "euclidean"),
    "letter": (real("letter"), 16000, 16, 4000, 10, "euclidean"),
    "uniform 3": (lambda rng, shape: rng.random(shape), 500000, 3, 100000, 10, "euclidean"),
}
FURTHER = {
    "embedding-like 256": (embeddings, 70000, 256, 1500, 10, "euclidean"),
    "embedding-like 512, cosine": (embeddings, 30000, 512, 2000, 10, "cosine"),
    "sift5k": (real("sift5k"), 4000, 128, 1000, 10, "euclidean"),
    "heavy tails 40": (
        lambda rng, shape: rng.standard_t(2.5, shape),
        60000,
        40,
        2500,
        10,
        "euclidean",
    ),
    "exponential 2": (
        lambda rng, shape: rng.exponential(size=shape),
        300000,
        2,
        60000,
        10,
        "euclidean",
    ),
    "svmguide1 4": (real("svmguide1"), 5000, 4, 2089, 10, "euclidean"),
    "Gaussian 5": (gaussian, 150000, 5, 20000, 10, "euclidean"),
    "Gaussian 9": (gaussian, 60000, 9, 8000, 10, "euclidean"),
    "Gaussian 64, cosine": (gaussian, 50000, 64, 3000, 10, "cosine"),
    "Gaussian 24, k = 1": (gaussian, 120000, 24, 3000, 1, "euclidean"),
    "Gaussian 96, k = 100": (gaussian, 60000, 96, 2000, 100, "euclidean"),
}


def knn_race(make, n_rows, width, n_queries, k, metric, dtype):
    data = make(np.random.default_rng(1), (n_rows + n_queries, width)).astype(dtype)
    X, queries = data[:n_rows], data[n_rows:]

    def check(results):
        distances, indices = brute_knn(X, queries[:30], k, metric)
        assert_array_equal(results.pop(OURS)[:30], indices)
        for found in results.values():  # peers may order ties as they like
            farthest = [cdist(queries[[i]], X[found[i]], metric).max() for i in range(30)]
            assert_allclose(farthest, distances[:, -1], rtol=1e-2)

    ours = {OURS: lambda: fastpr.knn(X, queries, k, metric=metric)[1]}
    return Race(knn_runs(X, queries, k, metric) | ours, check)


def matrix_race(metric, n, width, dtype):
    X, Y = np.random.default_rng(2).normal(size=(2, n, width)).astype(dtype)
    function = fastpr.pairwise_kernels if metric == "linear" else fastpr.pairwise_distances
    runs = {
        OURS: lambda: function(X, Y, metric),
        "scikit-learn": lambda: pairwise_distances(X, Y, metric),
        "SciPy": lambda: cdist(X, Y, metric),
        "faiss": lambda: faiss.pairwise_distances(X, Y, faiss.METRIC_L1),
        "X @ Y.T": lambda: X @ Y.T,
    }

    def check(results):
        for name, matrix in results.items():
            product = metric == "linear" or name == "X @ Y.T"
            expected = X[:20].astype(float) @ Y.T if product else cdist(X[:20], Y, metric)
            assert_allclose(matrix[:20], expected, rtol=1e-3, atol=1e-3)

    return Race(runs, check)


MATRICES = [
    ("euclidean", 4000, 8),
    ("euclidean", 4000, 128),
    ("cosine", 2000, 784),
    ("cityblock", 4000, 128),
]
CASES = [
    Case(
        suite,
        f"{name}, {dtype}",
        knn_peers(job[2], dtype, job[5], job[2] <= 3),
        partial(knn_race, *job, dtype),
    )
    for suite, jobs in [("k-NN", STANDARD), ("k-NN, further data", FURTHER)]
    for name, job in jobs.items()
    for dtype in DTYPES
]
CASES += [
    Case(
        suite,
        f"{job[0]} {job[1]} x {job[1]} x {job[2]}, {dtype}",
        peers,
        partial(matrix_race, *job, dtype),
    )
    for suite, peers, jobs, dtypes in [
        ("distances", ("scikit-learn", "SciPy"), MATRICES, DTYPES),
        ("distances against the bare product", ("X @ Y.T",), MATRICES[:3], DTYPES),
        ("distances against faiss", ("faiss",), MATRICES[3:], DTYPES[:1]),
        ("tile against BLAS", ("X @ Y.T",), [("linear", 4000, 1024)], DTYPES),
    ]
    for job in jobs
    for dtype in dtypes
]


def test_race(compete):
    compete()
