"""Time and peak memory on large problems. Each runs in a process of its own.

Usage: python scale.py [words that a job's name must contain]
"""

import multiprocessing
import resource
import sys
import time
from functools import partial

import numpy as np
from race import MissingDataError, load, views
from scipy import sparse
from sklearn import svm

import fastpr


def checkerboard(n_rows, width):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, width), np.float32)
    X[:, 4:] /= 10
    return X, X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows) / 5 > 0


def svc(width):
    return fastpr.SVC(), *checkerboard(200_000, width)


def ijcnn1(model):
    return model, *(part[:40000] for part in load("ijcnn1"))


def many_kernels(kind, count):
    rng = np.random.default_rng(0)
    subsets = {i: rng.choice(60, rng.integers(2, 16), replace=False) for i in range(count)}
    return kind(subsets, mu=5, tol=1e-3), *load("sonar")


def sparse_words():
    """10,000 documents of 100 words each, drawn from a million with Zipf's law."""
    rng = np.random.default_rng(0)
    words = (10 ** rng.uniform(0, 6, 10**6)).astype(int) - 1
    X = sparse.csr_array((np.ones(10**6), (np.arange(10**6) // 100, words)), (10**4, 10**6))
    score = X[:, 20:220] @ rng.normal(size=200)
    return fastpr.SupportKernelMachine(mu=150, tol=1e-3), X, score > np.median(score)


class Search:
    def fit(self, X, queries):
        fastpr.knn(X, queries, 10)


def search(n_rows):
    rng = np.random.default_rng(0)
    return Search(), *(rng.standard_normal((n, 128), np.float32) for n in (n_rows, 2000))


SKM, RKM = fastpr.SupportKernelMachine, fastpr.RelevanceKernelMachine
EACH_AND_ALL = {j: [j] for j in range(22)} | {"all": slice(None)}
JOBS = {
    "SVC, 200,000 x 20": partial(svc, 20),
    "SVC, 200,000 x 200": partial(svc, 200),
    "ijcnn1, scikit-learn's SVC": partial(ijcnn1, svm.SVC(C=32, gamma=2, cache_size=1000)),
    "ijcnn1, SKM, 23 kernels": partial(ijcnn1, SKM(EACH_AND_ALL, mu=20, tol=1e-3)),
    "ijcnn1, RKM, 23 kernels": partial(ijcnn1, RKM(EACH_AND_ALL, mu=5)),
    **{
        f"sonar, {name}, {count:,} kernels": partial(many_kernels, kind, count)
        for name, kind in [("SKM", SKM), ("RKM", RKM)]
        for count in (10_000, 100_000)
    },
    "leaves100, SKM": lambda: (SKM(views("leaves100")), *load("leaves100")),
    "leaves100, RKM": lambda: (RKM(views("leaves100")), *load("leaves100")),
    "sparse 10,000 x 1,000,000, SKM": sparse_words,
    **{f"k-NN, {n:,} x 128": partial(search, n) for n in (10**4, 10**5, 10**6)},
}


def run(name):
    try:
        model, X, y = JOBS[name]()
    except MissingDataError as missing:
        return print(f"{name:<36}{missing}")
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    kept = f"{len(model.selected_modalities_)} kept" if isinstance(model, SKM) else ""
    data = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    memory = f"peak {peak / 1e6:5.0f} MB, data {data / 1e6:4.0f} MB"
    print(f"{name:<36}{seconds:8.2f} s   {memory}   {kept}")


if __name__ == "__main__":
    for name in JOBS:
        if all(word in name for word in sys.argv[1:]):
            process = multiprocessing.get_context("spawn").Process(target=run, args=[name])
            process.start()
            process.join()
