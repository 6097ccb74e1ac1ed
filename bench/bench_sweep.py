"""Every public function and method beside its peers, on fresh data of many sizes and forms."""

import os
from functools import partial

import faiss
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from peers import NEIGHBORS, SVC
from race import DTYPES, OURS, Case, Race
from references import alternate_rkm, alternate_skm, standardised
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import linear_model, neighbors
from sklearn.metrics import pairwise
from threadpoolctl import ThreadpoolController

import fastpr

SEED = int(os.environ.get("FASTPR_SEED", 0))
WIDTH = 40
FORMS = {
    "dense": lambda X: X,
    "Fortran": np.asfortranarray,
    "sparse": sparse.csr_matrix,
    "frame": pd.DataFrame,
}
POOLS = ThreadpoolController()


def table(n_rows, dtype="float64", form="dense", n_classes=2, width=WIDTH, seed=0):
    rng = np.random.default_rng([SEED, seed])
    width = 2000 if form == "sparse" else width
    y = rng.permutation(n_rows) % n_classes
    X = (
        rng.normal(size=(n_rows, width))
        + np.random.default_rng(SEED).normal(size=(n_classes, width))[y] * 0.4
    )
    if form == "sparse":
        X *= rng.random(X.shape) < 0.02
    return FORMS[form](X.astype(dtype)), y


def close(results):
    for result in results.values():
        assert_allclose(result, results[OURS], rtol=2e-3, atol=2e-3)


def alike(results):
    """Peers in float32, or at a loose tolerance, may differ on near ties."""
    for result in results.values():
        assert np.mean(np.isclose(result, results[OURS], rtol=1e-3, atol=1e-3)) > 0.97


def matrix_race(kind, metric, n_rows, dtype, form="dense"):
    width = 2 if metric == "haversine" else WIDTH
    X, Y = (
        table(n, dtype, form, width=width, seed=n)[0]
        for n in (n_rows, 1500 if n_rows > 100 else 101)
    )
    if metric in ("hamming", "jaccard"):
        X, Y = X > 0, Y > 0
    X, Y = (abs(X), abs(Y)) if metric == "chi2" else (X, Y)
    params = {"minkowski": {"p": 3}, "mahalanobis": {"VI": np.eye(WIDTH) + 0.1}}.get(metric, {})
    runs = {
        OURS: lambda: getattr(fastpr, kind)(X, Y, metric, **params),
        "scikit-learn": lambda: getattr(pairwise, kind)(X, Y, metric, **params),
        "SciPy": lambda: cdist(X, Y, metric, **params),
    }
    return Race(runs, close)


def search_race(metric, n_rows, n_queries, dtype, form="dense"):
    width = 2 if metric == "haversine" else WIDTH
    X, queries = (
        table(n, dtype, form, width=width, seed=i)[0] for i, n in enumerate((n_rows, n_queries))
    )
    X, queries = (X / 4, queries / 4) if metric == "haversine" else (X, queries)
    if metric in ("hamming", "jaccard"):
        X, queries = X > 0, queries > 0
    params = {"mahalanobis": {"VI": np.eye(WIDTH) + 0.1}}.get(metric, {})
    power = {"p": 3} if metric == "minkowski" else {}

    def estimator(module):
        model = module.NearestNeighbors(metric=metric, metric_params=params or None, **power)
        return model.fit(X).kneighbors(queries)[0]

    runs = {name: partial(estimator, module) for name, module in NEIGHBORS.items()}
    runs["faiss"] = lambda: np.sqrt(faiss.knn(queries, X, 5)[0])
    runs[OURS] = lambda: fastpr.knn(X, queries, metric=metric, **params, **power)[0]
    return Race(runs, close)


def kinds_of(name):
    """The classes that do an estimator's job, by contestant."""
    name, _, kernel = name.partition(" ")
    if name == "SVC":
        return {
            c: partial(kind, kernel=kernel) for c, kind in (SVC | {OURS: fastpr.SVC}).items()
        }
    if name == "LeastSquaresClassifier":
        return {
            OURS: partial(fastpr.LeastSquaresClassifier, alpha=1),
            "scikit-learn": linear_model.RidgeClassifier,
        }
    modules = NEIGHBORS | {OURS: fastpr, "scikit-learn": neighbors}
    return {c: getattr(module, name) for c, module in modules.items() if hasattr(module, name)}


def estimator_race(name, method, n_rows, dtype="float64", form="dense", n_classes=2):
    """For `fit`, `n_rows` counts training rows; otherwise it counts queries."""
    usual, searches = ESTIMATORS[name][0], "Neighbors" in name
    X, y = table(n_rows if method == "fit" else usual, dtype, form, n_classes)
    queries = table(100 if method == "fit" else n_rows, dtype, form, n_classes, seed=1)[0]
    options = {"radius": 6.0} if name == "NearestNeighbors" else {}
    models = {contestant: kind(**options) for contestant, kind in kinds_of(name).items()}

    def comparable(result):
        if sparse.issparse(result):
            return np.asarray(result.sum(axis=1))
        result = result[0] if isinstance(result, tuple) else result
        return [len(row) for row in result] if result.dtype == object else result

    def use(model):
        return getattr(model, ESTIMATORS[name][1][0] if method == "fit" else method)(queries)

    if method != "fit":
        runs = {
            contestant: partial(use, model.fit(X, y)) for contestant, model in models.items()
        }
        # scikit-learn's centroid scores are another quantity, which may contradict its predict.
        ranked = name == "NearestCentroid" and method != "predict"
        return Race(
            runs,
            lambda results: alike(
                {c: np.shape(r) if ranked else comparable(r) for c, r in results.items()}
            ),
        )
    # A peer's brute-force `fit` only keeps a reference, so a search's fit is timed with use.
    runs = {
        c: lambda m=model: use(m.fit(X, y)) if searches else m.fit(X, y)
        for c, model in models.items()
    }
    return Race(
        runs,
        lambda results: alike(
            {c: comparable(r if searches else use(r)) for c, r in results.items()}
        ),
    )


def machine_race(name, n_rows, n_classes):
    X, y = table(n_rows, n_classes=n_classes)
    views = {j: slice(j, j + 5) for j in range(0, WIDTH, 5)}

    def wrapper():
        grams = np.array(
            [pairwise.rbf_kernel(standardised(X[:, columns])) for columns in views.values()]
        )
        grams /= 1 - grams.mean(axis=(1, 2), keepdims=True)
        return (alternate_skm if name.startswith("Support") else alternate_rkm)(
            grams, y, 3.0, tol=1e-3
        )[0]

    ours = getattr(fastpr, name)(views, mu=3, tol=1e-3)
    return Race({OURS: lambda: ours.fit(X, y).objective_, "wrapper": wrapper}, close)


def on_one_thread(build):
    def limited(run):
        os.environ["OMP_NUM_THREADS"] = "1"
        try:
            with POOLS.limit(limits=1):
                return run()
        finally:
            del os.environ["OMP_NUM_THREADS"]

    race = build()
    return Race(
        {contestant: partial(limited, run) for contestant, run in race.runs.items()}, race.check
    )


METRICS = (
    "euclidean sqeuclidean cityblock cosine correlation chebyshev minkowski hamming jaccard "
    "mahalanobis haversine"
)
KERNELS = "linear poly sigmoid rbf laplacian cosine chi2"
# name: the usual number of training rows, and the methods
ESTIMATORS = {
    "SVC rbf": (2000, ["predict", "decision_function"]),
    "SVC linear": (2000, ["predict"]),
    "SVC poly": (2000, ["predict"]),
    "SVC sigmoid": (2000, ["predict"]),
    "NearestNeighbors": (
        20000,
        ["kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"],
    ),
    "KNeighborsClassifier": (20000, ["predict", "predict_proba"]),
    "KNeighborsRegressor": (20000, ["predict"]),
    "KNeighborsTransformer": (20000, ["transform"]),
    "NearestCentroid": (20000, ["predict", "decision_function", "predict_proba"]),
    "LeastSquaresClassifier": (20000, ["predict", "decision_function"]),
}
CASES = []


def add(title, peers, race, *arguments, one_thread=False):
    build = partial(race, *arguments)
    name = " ".join(map(str, [title, *arguments, *["1 thread"] * one_thread])).strip()
    CASES.append(
        Case(
            "sweep", name, tuple(peers), partial(on_one_thread, build) if one_thread else build
        )
    )


for kind, metrics in [("pairwise_distances", METRICS), ("pairwise_kernels", KERNELS)]:
    for metric in metrics.split():
        peers = ["scikit-learn"] + ["SciPy"] * (
            kind == "pairwise_distances" and metric != "haversine"
        )
        main = metric in ("euclidean", "cosine", "rbf", "linear")
        for n_rows in (1, 100, 1500, 15000) if main else (1, 1500):
            for dtype in DTYPES if n_rows > 100 else DTYPES[1:]:
                add("", peers, matrix_race, kind, metric, n_rows, dtype)
        if main:
            add("", peers, matrix_race, kind, metric, 1500, "float64", one_thread=True)
            for form in list(FORMS)[1:]:
                add(
                    "",
                    peers[: 1 + (form != "sparse")],
                    matrix_race,
                    kind,
                    metric,
                    1500,
                    "float64",
                    form,
                )

for metric in METRICS.split():
    add("knn", NEIGHBORS, search_race, metric, 10000, 300, "float64")
for dtype in DTYPES:
    peers = [*NEIGHBORS, *["faiss"] * (dtype == "float32")]
    for shape in [
        (100, 1),
        (100, 100),
        (20000, 1),
        (20000, 100),
        (20000, 2000),
        (200000, 2000),
    ]:
        add("knn", peers, search_race, "euclidean", *shape, dtype)
    add("knn", ["scikit-learn"], search_race, "euclidean", 20000, 2000, dtype, one_thread=True)
for form in list(FORMS)[1:]:
    add("knn", NEIGHBORS, search_race, "euclidean", 10000, 1000, "float64", form)

for name, (usual, methods) in ESTIMATORS.items():
    peers = [contestant for contestant in kinds_of(name) if contestant != OURS]
    full = name in (
        "SVC rbf",
        "SVC linear",
        "KNeighborsClassifier",
        "NearestCentroid",
        "LeastSquaresClassifier",
    )
    for method in ["fit", *methods]:
        sizes = (100, usual, 10 * usual) if method == "fit" else (1, 100, 2000, 20000)
        varied = full and method in ("fit", "predict")
        for n_rows in sizes if varied else (sizes[0], sizes[-2]):
            add("", peers, estimator_race, name, method, n_rows)
        if varied:
            add("", peers, estimator_race, name, method, sizes[-2], "float32")
            add("", peers, estimator_race, name, method, sizes[-2], "float64", "dense", 100)
            add("", ["scikit-learn"], estimator_race, name, method, sizes[-2], one_thread=True)
            for form in list(FORMS)[1:]:
                add("", peers, estimator_race, name, method, sizes[-2], "float64", form)

# On 1,000 rows the RKM's weights grow so large that the wrapper takes many minutes.
for name, n_rows in [("SupportKernelMachine", 1000), ("RelevanceKernelMachine", 500)]:
    for shape in [(100, 2), (n_rows, 2), (300, 10)]:
        add("fit", ["wrapper"], machine_race, name, *shape)


def test_race(compete):
    compete()
