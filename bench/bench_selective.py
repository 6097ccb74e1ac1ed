"""The selective machines against what a user would write. Both sides start from raw columns."""

from functools import partial

import numpy as np
from race import OURS, Case, Race, SelfTimed, load, views
from references import alternate_rkm, alternate_skm, clarabel_skm, standardised
from scipy.sparse import diags_array, issparse
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV

import fastpr


def rbf_modalities(groups, factors):
    """Widths in proportion to the number of columns."""
    return {
        name: fastpr.Modality(columns, gamma=list(factors / len(columns)))
        for name, columns in groups.items()
    }


def sonar():
    groups = {j: [j] for j in range(60)} | {"all": list(range(60))}
    return *load("sonar"), rbf_modalities(groups, 2.0 ** np.arange(-6, 7))


def mfeat(n_rows=2000):
    X, y = load("mfeat")
    groups = {name: list(range(649))[columns] for name, columns in views("mfeat").items()}
    return X[:n_rows], y[:n_rows] % 2, rbf_modalities(groups, 2.0 ** np.arange(-2, 3))


def cancer():
    groups = {j: [j, j + 10, j + 20] for j in range(10)}
    return *load_breast_cancer(return_X_y=True), rbf_modalities(groups, 2.0 ** np.arange(-3, 3))


def gram_stack(X, modalities):
    """Scaled to unit variance. The SVM is blind to centring, so that is left out."""
    Z, n_kernels = standardised(X), sum(len(m.gamma) for m in modalities.values())
    stack = np.empty((n_kernels, len(X), len(X)))
    grams = iter(stack)
    for modality in modalities.values():
        squares = euclidean_distances(Z[:, modality.columns], squared=True)
        for gamma, gram in zip(modality.gamma, grams, strict=False):
            np.exp(np.multiply(squares, -gamma, out=gram), out=gram)
            gram /= 1 - gram.mean()
    return stack


def near(results):
    assert max(results.values()) <= min(results.values()) * (1 + 1.1e-3)


def skm_race(make, mu):
    X, y, modalities = make()
    model = fastpr.SupportKernelMachine(modalities, mu=mu, tol=1e-3)

    def wrapper():
        objective, gap, _ = alternate_skm(gram_stack(X, modalities), y, mu)
        assert gap <= 1e-3
        return objective

    return Race({OURS: lambda: model.fit(X, y).objective_, "wrapper": wrapper}, near)


def rkm_race(make, mu):
    X, y, modalities = make()
    model = fastpr.RelevanceKernelMachine(modalities, mu=mu)

    def wrapper():
        return alternate_rkm(gram_stack(X, modalities), y, mu, svm_tol=1e-5)[0]

    return Race({OURS: lambda: model.fit(X, y).objective_, "wrapper": wrapper}, near)


def noise():
    return np.random.default_rng(0).normal(size=(150, 6000)), np.arange(150) % 2


def columns_race(make, mu):
    X, y = make()
    model = fastpr.SupportKernelMachine(mu=mu, tol=1e-3)

    def clarabel():
        scaled = (
            X @ diags_array(1 / X.toarray().std(axis=0)) if issparse(X) else standardised(X)
        )
        problem = clarabel_skm(scaled, y, mu)
        return SelfTimed(problem.value, problem.solver_stats.solve_time)

    return Race({OURS: lambda: model.fit(X, y).objective_, "Clarabel": clarabel}, near)


def search_race(make, machine, search):
    X, y, modalities = make()
    mus = np.geomspace(0.3, 60, 20)
    ours = search(modalities, mus=mus, Cs=[1])
    theirs = GridSearchCV(machine(modalities), {"mu": mus})

    def check(results):
        assert np.abs(results[OURS] - results["GridSearchCV"]).max() < 0.02

    runs = {OURS: ours, "GridSearchCV": theirs}
    return Race(
        {
            name: lambda m=model: m.fit(X, y).cv_results_["mean_test_score"]
            for name, model in runs.items()
        },
        check,
    )


RBF = {
    "sonar, 793 kernels": (sonar, 5),
    "mfeat, 30 kernels": (mfeat, 2),
    "breast cancer, 60 kernels": (cancer, 5),
}
COLUMNS = {
    name: (partial(load, name), mu)
    for name, mu in [
        ("sonar", 2),
        ("colon", 1),
        ("prostate", 1),
        ("madelon", 10),
        ("spambase", 10),
        ("basehock", 2),
    ]
} | {"150 x 6000 noise": (noise, 1)}
CASES = [
    Case(suite, f"{name}, mu = {job[1]}", (peer,), partial(race, *job))
    for suite, peer, race, jobs in [
        ("SKM, RBF kernels", "wrapper", skm_race, RBF),
        ("RKM, RBF kernels", "wrapper", rkm_race, RBF),
        ("SKM, columns", "Clarabel", columns_race, COLUMNS),
    ]
    for name, job in jobs.items()
]
CASES += [
    Case(
        "20 mu x 5 folds",
        f"{machine.__name__}, {name}",
        ("GridSearchCV",),
        partial(search_race, make, machine, search),
    )
    for machine, search in [
        (fastpr.SupportKernelMachine, fastpr.SupportKernelMachineCV),
        (fastpr.RelevanceKernelMachine, fastpr.RelevanceKernelMachineCV),
    ]
    for name, make in [("mfeat", mfeat), ("breast cancer", cancer)]
]


def test_race(compete):
    compete()
