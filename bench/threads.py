"""How the time of large jobs falls with threads, and that their answers keep every bit.

Usage: python threads.py [words that a job's name must contain]
"""

import sys
from functools import partial
from timeit import repeat

import numpy as np
from numpy.testing import assert_array_equal
from scale import checkerboard

import fastpr

VIEWS = {j: slice(j, j + 4) for j in range(0, 40, 4)}


def gaussian(n_rows, width):
    return np.random.default_rng(n_rows).standard_normal((n_rows, width), np.float32)


def search(n_rows, width, n_queries):
    X, queries = gaussian(n_rows, width), gaussian(n_queries, width)
    return lambda n_jobs: fastpr.knn(X, queries, 10, n_jobs=n_jobs)[1]


def matrix(n_rows, width):
    X, Y = gaussian(n_rows, width), gaussian(n_rows + 1, width)
    return lambda n_jobs: fastpr.pairwise_distances(X, Y, n_jobs=n_jobs)


def fit(kind, n_rows, width):
    X, y = checkerboard(n_rows, width)
    return lambda n_jobs: kind(n_jobs=n_jobs).fit(X, y).decision_function(X[:10])


def predict(n_rows, width):
    X, y = checkerboard(n_rows, width)
    model = fastpr.SVC().fit(X[:10_000], y[:10_000])
    return lambda n_jobs: model.set_params(n_jobs=n_jobs).decision_function(X)


SKM = partial(fastpr.SupportKernelMachine, VIEWS, mu=20)
RKM = partial(fastpr.RelevanceKernelMachine, VIEWS, mu=5)
SKM_CV = partial(fastpr.SupportKernelMachineCV, VIEWS, mus=[1, 5, 20], Cs=[1])
JOBS = {
    "k-NN, 10,000 queries in 200,000 x 128": partial(search, 200_000, 128, 10_000),
    "k-NN, 200,000 queries in 1,000,000 x 3": partial(search, 10**6, 3, 200_000),
    "distance matrix, 10,000 x 256": partial(matrix, 10_000, 256),
    "SVC fit, 5,000 x 20": partial(fit, fastpr.SVC, 5000, 20),
    "SVC fit, 50,000 x 100": partial(fit, fastpr.SVC, 50_000, 100),
    "SVC predict, 200,000 x 100": partial(predict, 200_000, 100),
    "least squares, 200,000 x 200": partial(fit, fastpr.LeastSquaresClassifier, 200_000, 200),
    "SKM, 10,000 rows, 10 kernels": partial(fit, SKM, 10_000, 40),
    "RKM, 2,000 rows, 10 kernels": partial(fit, RKM, 2000, 40),
    "SKM search, 2,000 rows, 10 kernels": partial(fit, SKM_CV, 2000, 40),
}

if __name__ == "__main__":
    cores = fastpr.runtime_info()["threads"]
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    print(f"{'gain over 1 thread':<40}{'seconds':>8}", *(f"{n:6}" for n in counts[1:]))
    for name, build in JOBS.items():
        if all(word in name for word in sys.argv[1:]):
            job, seconds = build(), []
            alone = job(1)
            for n_jobs in counts:
                assert_array_equal(job(n_jobs), alone)
                seconds.append(min(repeat(partial(job, n_jobs), number=1, repeat=2)))
            gains = (f"{seconds[0] / taken:6.1f}" for taken in seconds[1:])
            print(f"{name:<40}{seconds[0]:8.2f}", *gains, flush=True)
