"""SVC at tol = 1e-3 with a cache of 1 GB."""

from functools import lru_cache, partial
from itertools import combinations

import numpy as np
from peers import SVC
from race import DTYPES, OURS, Case, Race, load
from references import standardised, svc_objective
from scipy.sparse import csr_matrix, issparse
from sklearn.datasets import make_classification
from sklearn.svm import LinearSVC

import fastpr


def real(name, prepare=lambda X: X):
    return lambda: (prepare(load(name)[0]), load(name)[1])


def rare_letter():
    """One letter against the rest, thinned to 1% of the rows."""
    X, y = load("letter")
    kept = (y != 7) | (np.arange(len(y)) % 4 == 0)
    return standardised(X[kept]), (y[kept] == 7).astype(int)


def documents(n_rows=14500, length=30):
    """Counts of words whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(7)
    words = (10 ** rng.uniform(0, 4, n_rows * length)).astype(int)
    X = csr_matrix((np.ones(len(words)), (np.arange(len(words)) // length, words)))
    score = X[:, 3:60] @ rng.normal(size=57)
    return X, (score > np.median(score)).astype(int)


def one_leaf():
    X, y = load("leaves100")
    return standardised(X), (y == 13).astype(int)


# name: data, training rows, test rows, parameters
STANDARD = {
    "sonar": (real("sonar", standardised), 150, 58, {"C": 10}),
    "spambase": (real("spambase", standardised), 3600, 1000, {"C": 10}),
    "magic": (real("magic", standardised), 15000, 4000, {"C": 10}),
    "a9a": (real("a9a"), 32561, 4000, {"gamma": 0.05}),
    "ijcnn1": (real("ijcnn1"), 40000, 9000, {"C": 32, "gamma": 2}),
    "letter": (real("letter", standardised), 16000, 4000, {"C": 10}),
    "fashion_mnist": (real("fashion_mnist", lambda X: X[:12000] / 255), 10000, 2000, {"C": 10}),
    "a9a, linear": (real("a9a"), 16000, 4000, {"kernel": "linear"}),
}
FURTHER = {
    "svmguide1": (real("svmguide1", standardised), 5000, 2000, {"C": 3}),
    "madelon": (real("madelon", standardised), 2000, 600, {}),
    "mfeat": (real("mfeat", standardised), 1500, 500, {"C": 10}),
    "basehock, sparse": (real("basehock", csr_matrix), 1500, 493, {"C": 10}),
    "one rare letter": (rare_letter, 15000, 4000, {"C": 10}),
    "one leaf in 100": (one_leaf, 1200, 400, {"C": 10}),
    "generated documents, sparse": (documents, 14000, 500, {}),
    "generated": (
        lambda: make_classification(12000, 30, n_informative=12, random_state=0),
        10000,
        2000,
        {},
    ),
}
KINDS = SVC | {OURS: fastpr.SVC}


@lru_cache(maxsize=1)
def job(name, dtype):
    """The data, and a place for the fitted models, which the prediction race uses again."""
    make, n_train, n_test, params = (STANDARD | FURTHER)[name]
    X, y = make()
    X = X[: n_train + n_test].astype(dtype)
    models = {}

    def fit(contestant):
        models[contestant] = KINDS[contestant](cache_size=1000, **params).fit(
            X[:n_train], y[:n_train]
        )
        return models[contestant]

    return fit, models, X[n_train:]


def dual_objective(model):
    """Summed over the pairs of classes, in float64."""
    coef = model.dual_coef_.toarray() if issparse(model.dual_coef_) else model.dual_coef_
    vectors, stops = model.support_vectors_.astype(float), np.cumsum(model.n_support_)
    own, total = np.split(np.arange(stops[-1]), stops[:-1]), np.abs(coef).sum()
    params = {} if model.kernel == "linear" else {"gamma": model._gamma}
    for a, b in combinations(range(len(own)), 2):
        rows, alpha = (
            vectors[np.r_[own[a], own[b]]],
            np.r_[coef[b - 1, own[a]], coef[a, own[b]]],
        )
        for band in np.array_split(np.arange(len(alpha)), 1 + len(alpha) // 2000):
            total -= (
                alpha[band]
                @ fastpr.pairwise_kernels(rows[band], rows, model.kernel, **params)
                @ alpha
                / 2
            )
    return total


def fit_race(name, dtype):
    def check(models):
        assert models[OURS].fit_status_ == 0
        assert dual_objective(models[OURS]) >= dual_objective(models["scikit-learn"]) * (
            1 - 1e-5
        )

    return Race(
        {contestant: partial(job(name, dtype)[0], contestant) for contestant in KINDS}, check
    )


def predict_race(name, dtype):
    fit, models, X = job(name, dtype)

    def check(results):
        assert all(np.mean(labels == results[OURS]) > 0.99 for labels in results.values())

    return Race({c: partial((models.get(c) or fit(c)).predict, X) for c in KINDS}, check)


def liblinear_race():
    """LinearSVC gets the loosest tolerance at which it is as near its optimum as we are."""
    X, y = (part[:16000] for part in load("a9a"))

    def fit_ours(tol=1e-3):
        return fastpr.SVC(kernel="linear", tol=tol).fit(X, y)

    def fit_theirs(tol):
        return LinearSVC(loss="hinge", tol=tol, max_iter=10**6, random_state=0).fit(X, y)

    def own_objective(model):
        hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
        return ((model.coef_**2).sum() + model.intercept_[0] ** 2) / 2 + hinge

    error = svc_objective(fit_ours(), X, y) / fit_ours(1e-9).objective_ - 1
    target = own_objective(fit_theirs(1e-6)) * (1 + max(error, 1e-8))
    tol = next(t for t in np.geomspace(1, 1e-6, 19) if own_objective(fit_theirs(t)) <= target)

    def check(models):
        assert np.mean(models[OURS].predict(X) == models["LinearSVC"].predict(X)) > 0.99

    return Race({OURS: fit_ours, "LinearSVC": partial(fit_theirs, tol)}, check)


CASES = [
    Case(f"SVC {step}{suite}", f"{name}, {dtype}", tuple(SVC), partial(race, name, dtype))
    for suite, jobs in [("", STANDARD), (", further data", FURTHER)]
    for name in jobs
    for dtype in DTYPES
    for step, race in [("fit", fit_race), ("predict", predict_race)]
]
CASES.append(
    Case("SVC against LinearSVC", "a9a, same relative accuracy", ("LinearSVC",), liblinear_race)
)


def test_race(compete):
    compete()
