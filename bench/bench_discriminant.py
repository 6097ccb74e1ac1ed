"""Templates and least squares, and one-row predictions of every kind."""

from functools import partial

import numpy as np
from peers import intelex_ridge
from race import DTYPES, INTELEX, OURS, Case, Race, load
from sklearn import linear_model, neighbors, svm
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs

import fastpr

DATA = {
    "fashion_mnist": lambda: tuple(part[:60000] for part in load("fashion_mnist")),
    "1,000,000 x 12": lambda: make_blobs(10**6, 12, centers=5, cluster_std=6, random_state=0),
}


def agree(results):
    assert all(np.mean(labels == results[OURS]) > 0.998 for labels in results.values())


def centroid_race(name, step, dtype):
    X, y = DATA[name]()
    X, models = (
        X.astype(dtype),
        {OURS: fastpr.NearestCentroid(), "scikit-learn": neighbors.NearestCentroid()},
    )
    if step == "predict":
        return Race(
            {c: partial(model.fit(X, y).predict, X) for c, model in models.items()}, agree
        )
    runs = {contestant: partial(model.fit, X, y) for contestant, model in models.items()}
    return Race(
        runs, lambda fitted: agree({c: model.predict(X[:5000]) for c, model in fitted.items()})
    )


def least_squares_race(name):
    X, y = DATA[name]()
    runs = {
        OURS: lambda: fastpr.LeastSquaresClassifier(alpha=1).fit(X, y),
        "scikit-learn": lambda: linear_model.RidgeClassifier().fit(X, y),
        "intelex": lambda: intelex_ridge(X, y, 1.0),
        "X.T @ X": lambda: X.T @ X,
    }

    def check(models):
        labels = {c: model.predict(X[:5000]) for c, model in models.items() if c != "X.T @ X"}
        agree(
            {
                c: found.argmax(axis=1) if found.ndim == 2 else found
                for c, found in labels.items()
            }
        )

    return Race(runs, check)


SMALL = {
    "SVC": (fastpr.SVC, svm.SVC),
    "SVC, linear": (partial(fastpr.SVC, kernel="linear"), partial(svm.SVC, kernel="linear")),
    "KNeighborsClassifier": (fastpr.KNeighborsClassifier, neighbors.KNeighborsClassifier),
    "KNeighborsRegressor": (fastpr.KNeighborsRegressor, neighbors.KNeighborsRegressor),
    "NearestCentroid": (fastpr.NearestCentroid, neighbors.NearestCentroid),
    "least squares": (
        partial(fastpr.LeastSquaresClassifier, alpha=1),
        linear_model.RidgeClassifier,
    ),
}


def one_row_race(name, loader):
    X, y = loader(return_X_y=True)
    X = X / X.std(axis=0)
    ours, theirs = (partial(kind().fit(X, y).predict, X[:1]) for kind in SMALL[name])
    return Race({OURS: ours, "scikit-learn": theirs}, agree)


CASES = [
    Case(
        "NearestCentroid",
        f"{step}, {name}, {dtype}",
        ("scikit-learn",),
        partial(centroid_race, name, step, dtype),
    )
    for name in DATA
    for step in ("fit", "predict")
    for dtype in DTYPES
]
CASES += [
    Case("least squares", name, ("scikit-learn", *INTELEX), partial(least_squares_race, name))
    for name in DATA
]
CASES.append(
    Case(
        "least squares against the bare product",
        "fashion_mnist",
        ("X.T @ X",),
        partial(least_squares_race, "fashion_mnist"),
    )
)
CASES += [
    Case(
        "one-row predict",
        f"{name}, {title}",
        ("scikit-learn",),
        partial(one_row_race, name, loader),
    )
    for name in SMALL
    for title, loader in [("2 classes", load_breast_cancer), ("3 classes", load_wine)]
]


def test_race(compete):
    compete()
