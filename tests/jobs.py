"""Jobs large enough to use every thread. Running this file prints a digest of each result."""

import hashlib

import numpy as np
from scipy import sparse

import fastpr


def make_jobs(n_jobs=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 60))
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=3000) / 2, [-0.5, 0.7])
    single, thin, few = X.astype(np.float32), sparse.csr_array(X * (X > 1)), slice(700)
    views = {j: slice(j, j + 5) for j in range(0, 60, 5)}

    def fitted(model, data=X, labels=y):
        return lambda: model.set_params(n_jobs=n_jobs).fit(data, labels).decision_function(data)

    return {
        "distances": lambda: fastpr.pairwise_distances(single[:900], n_jobs=n_jobs),
        "sparse": lambda: fastpr.pairwise_distances(thin[:900], metric="cosine", n_jobs=n_jobs),
        "kernels": lambda: fastpr.pairwise_kernels(X[:500], X, "rbf", n_jobs=n_jobs),
        "knn": lambda: np.array(fastpr.knn(single, n_jobs=n_jobs)),
        "tree": lambda: np.array(fastpr.knn(X.reshape(-1, 3), X[:, :3], n_jobs=n_jobs)),
        "svc": fitted(fastpr.SVC(), single),
        "linear svc": fitted(fastpr.SVC(kernel="linear"), X, y > 0),
        "skm": fitted(fastpr.SupportKernelMachine(views, mu=8), X[few], y[few]),
        "skm columns": fitted(fastpr.SupportKernelMachine(mu=30), X, y > 0),
        "rkm": fitted(fastpr.RelevanceKernelMachine(views, mu=3), X[few], y[few]),
        "cv": fitted(fastpr.SupportKernelMachineCV(views, mus=3, Cs=1, cv=3), X[:200], y[:200]),
        "centroids": fitted(fastpr.NearestCentroid(), np.tile(single, (8, 1)), np.tile(y, 8)),
        "least squares": fitted(
            fastpr.LeastSquaresClassifier(), np.tile(X, (8, 1)), np.tile(y, 8)
        ),
    }


def digest(result):
    return hashlib.sha256(np.ascontiguousarray(result)).hexdigest()


def digests(n_jobs=None):
    return {name: digest(job()) for name, job in make_jobs(n_jobs).items()}


if __name__ == "__main__":
    print(digests())
