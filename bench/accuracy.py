"""Accuracy of the CV estimators, at their defaults, beside other multiple-kernel methods.

Usage: python accuracy.py noise|nested [data sets]

himalaya and MKLpy take part if they are installed. MKLpy is under the GPL, and both are heavy,
so neither is in a dependency group.
"""

import importlib.util
import sys
import time
import warnings

import numpy as np
from race import load, views
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import KernelCenterer, StandardScaler
from sklearn.svm import SVC

import fastpr

OURS = {"SKM": fastpr.SupportKernelMachineCV, "RKM": fastpr.RelevanceKernelMachineCV}
# name: training rows, and how many of the largest classes to take
SMALL_SETS = {
    "mfeat, odd/even": (60, 10),
    "digits, odd/even": (60, 10),
    "msrc_v5, odd/even": (60, 7),
    "leaves100, odd/even": (60, 10),
    "msrc_v5": (70, 7),
    "leaves100": (80, 10),
    "proteinfold": (80, 4),
    "breast cancer": (50, 2),
    "sonar": (100, 2),
}
NESTED_SETS = ("mfeat", "msrc_v5", "proteinfold", "leaves100", "leukemia", "prostate")


def small_set(title):
    """Rows, labels and the real modalities."""
    name, _, parity = title.partition(", ")
    if name == "breast cancer":
        return *load_breast_cancer(return_X_y=True), {j: slice(j, 30, 10) for j in range(10)}
    X, y = load_digits(return_X_y=True) if name == "digits" else load(name)
    band = {"sonar": 10, "digits": 16}.get(name)
    real = {j: slice(j, j + band) for j in range(0, X.shape[1], band)} if band else views(name)
    kept = np.isin(y, np.argsort(-np.bincount(y), kind="stable")[: SMALL_SETS[title][1]])
    return X[kept], y[kept] % 2 if parity else y[kept], real


def noise_table(name, n_splits=5):
    """Few training rows, and 60 modalities of pure noise beside the real ones."""
    (X, y, real), n_rows = small_set(name), SMALL_SETS[name][0]
    width, scores = X.shape[1], {}
    everything = real | {
        f"noise {j}": slice(width + 10 * j, width + 10 * j + 10) for j in range(60)
    }
    models = {
        "all kernels": OURS["SKM"](everything, mus=[0]),
        "real only": OURS["SKM"](real, mus=[0]),
    }
    for split in range(n_splits):
        data = np.hstack([X, np.random.default_rng(split).normal(size=(len(X), 600))])
        a, b, y_a, y_b = train_test_split(
            data, y, train_size=n_rows, stratify=y, random_state=split
        )
        for title, model in (
            models | {t: kind(everything) for t, kind in OURS.items()}
        ).items():
            scores.setdefault(title, []).append(model.fit(a, y_a).score(b, y_b))
    means = {title: np.mean(values) for title, values in scores.items()}
    shares = {
        t: (means[t] - means["all kernels"]) / (means["real only"] - means["all kernels"])
        for t in OURS
    }
    cells = [
        f"{t} {mean:.3f}" + (f" ({shares[t]:.0%} of the gap)" if t in OURS else "")
        for t, mean in means.items()
    ]
    print(name, *cells, sep=" | ", flush=True)


def gram_stacks(train, test, modalities):
    """Our estimators' default kernels, centred and scaled on the training rows."""
    scaler = StandardScaler().fit(train)
    train, test, stacks = scaler.transform(train), scaler.transform(test), ([], [])
    for columns in modalities.values() if modalities else [slice(None)]:
        a, b = train[:, columns], test[:, columns]
        grams = [
            rbf_kernel(rows, a, 1 / a.var(axis=0).sum()) if modalities else rows @ a.T
            for rows in (a, b)
        ]
        centerer = KernelCenterer().fit(grams[0])
        grams = [centerer.transform(gram) for gram in grams]
        for stack, gram in zip(stacks, grams, strict=True):
            stack.append(gram / grams[0].diagonal().mean())
    return map(np.array, stacks)


def tuned_svc(train, y, test):
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": np.geomspace(0.1, 1000, 5)})
    return search.fit(train, y).predict(test)


def summed(train, y, test):
    return tuned_svc(train.mean(axis=0), y, test.mean(axis=0))


def easy_mkl(train, y, test):
    """Its weights, averaged over one-against-all tasks, under the same tuned SVC."""
    from MKLpy.algorithms import EasyMKL

    tasks = np.unique(y)[: 1 if len(set(y)) == 2 else None]
    fits = [
        EasyMKL(lam=0.1, learner=SVC()).fit(list(train), (y == label) * 1) for label in tasks
    ]
    weights = np.mean([np.asarray(fit.solution.weights) for fit in fits], axis=0)
    return tuned_svc(np.tensordot(weights, train, 1), y, np.tensordot(weights, test, 1))


def himalaya(train, y, test):
    from himalaya.kernel_ridge import MultipleKernelRidgeCV

    options = {"n_iter": 20, "alphas": np.geomspace(1e-3, 1e2, 11), "progress_bar": False}
    model = MultipleKernelRidgeCV("precomputed", solver_params=options, random_state=0)
    targets = 1.0 * (y[:, None] == np.unique(y))
    scores = model.fit(train, targets - targets.mean(axis=0)).predict(test) + targets.mean(
        axis=0
    )
    return np.unique(y)[scores.argmax(axis=1)]


def nested_table(name):
    X, y = load(name)
    modalities = None if name in ("leukemia", "prostate") else views(name)
    peers = {"summed SVC": summed}
    for title, module, peer in [
        ("EasyMKL", "MKLpy", easy_mkl),
        ("himalaya", "himalaya", himalaya),
    ]:
        if modalities and importlib.util.find_spec(module):
            peers[title] = peer
    for title, method in (OURS | peers).items():
        scores, kept, start = [], [], time.perf_counter()
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            if title in OURS:
                model = method(modalities).fit(X[train], y[train])
                predicted, shares = model.predict(X[test]), model.modality_importances_.values()
                kept.append(np.count_nonzero(list(shares)))
            else:
                a, b = gram_stacks(X[train], X[test], modalities)
                predicted = method(a, y[train], b)
                kept.append(len(modalities or X.T))
            scores.append(np.mean(predicted == y[test]))
        error, seconds = np.std(scores, ddof=1) / np.sqrt(5), (time.perf_counter() - start) / 5
        cells = f"{np.mean(scores):.3f} ± {error:.3f}", f"{np.mean(kept):.1f} kept"
        print(name, title, *cells, f"{seconds:.1f} s", sep=" | ", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    for table, names in [(noise_table, SMALL_SETS), (nested_table, NESTED_SETS)]:
        if len(sys.argv) == 1 or table.__name__.startswith(sys.argv[1]):
            for name in sys.argv[2:] or names:
                table(name)
