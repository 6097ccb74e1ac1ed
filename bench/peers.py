"""The peers' ways of doing a job, each at its fastest exact setting."""

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from race import INTELEX
from sklearn import neighbors, svm

SVC = {"scikit-learn": svm.SVC}
NEIGHBORS = {"scikit-learn": neighbors}
if INTELEX:
    import sklearnex.linear_model
    import sklearnex.neighbors
    import sklearnex.svm

    SVC["intelex"], NEIGHBORS["intelex"] = sklearnex.svm.SVC, sklearnex.neighbors


def intelex_ridge(X, y, alpha):
    """intelex has no ridge classifier, so this is its ridge regression on the indicators."""
    targets = (y[:, None] == np.arange(y.max() + 1)).astype(X.dtype)
    return sklearnex.linear_model.Ridge(alpha=alpha).fit(X, targets)


def knn_peers(width, dtype, metric, tree_only=False):
    names = ("scikit-learn", *INTELEX, *["faiss"] * (dtype == "float32" and not tree_only))
    return (*names, "pykdtree") if width <= 22 and metric == "euclidean" else names


def knn_runs(X, queries, k, metric):
    """Each gives the indices."""

    def estimator(module, algorithm):
        model = module.NearestNeighbors(
            n_neighbors=k, metric=metric, algorithm=algorithm, n_jobs=-1
        )
        return model.fit(X).kneighbors(queries)[1]

    def with_faiss():
        if metric != "cosine":
            return faiss.knn(queries, X, k)[1]
        a, b = queries.copy(), X.copy()
        faiss.normalize_L2(a)
        faiss.normalize_L2(b)
        return faiss.knn(a, b, k, faiss.METRIC_INNER_PRODUCT)[1]

    algorithm = "brute" if X.shape[1] > 6 else "kd_tree"
    runs = {
        name: lambda m=module: estimator(m, algorithm) for name, module in NEIGHBORS.items()
    }
    return runs | {
        "faiss": with_faiss,
        "pykdtree": lambda: KDTree(X).query(queries, k)[1].reshape(-1, k),
    }
