"""The experiment of Mottl, Tatarchuk and Eliseev (2008): 5 useful columns among 100.

Usage: python paper_experiment.py [number of draws]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastpr
from fastpr.datasets import make_hypercubes

N_DRAWS = int(sys.argv[1]) if len(sys.argv) > 1 else 20
C = 10
MACHINES = {
    "RKM": (
        fastpr.RelevanceKernelMachine,
        fastpr.RelevanceKernelMachineCV,
        np.geomspace(0.1, 3e3, 22),
    ),
    "SKM": (
        fastpr.SupportKernelMachine,
        fastpr.SupportKernelMachineCV,
        np.geomspace(0.03, 500, 22),
    ),
}
PAPER = {
    "SVM, first 5": 0.0045,
    "SVM, first 1": 0.0245,
    "mu = 0": 0.058,
    "best RKM": 0.0052,
    "best SKM": 0.0124,
    "RKM, mu by 10-fold CV": None,
    "SKM, mu by 10-fold CV": None,
}

errors = {name: [] for name in [*PAPER, "RKM", "SKM", "RKM folds", "SKM folds"]}
for draw in range(N_DRAWS):
    X, y = make_hypercubes(100, random_state=2 * draw)
    X_test, y_test = make_hypercubes(10000, random_state=2 * draw + 1)
    for name, width in [("SVM, first 5", 5), ("SVM, first 1", 1), ("mu = 0", 100)]:
        svm = fastpr.SVC(kernel="linear", C=C).fit(X[:, :width], y)
        errors[name].append(1 - svm.score(X_test[:, :width], y_test))
    for name, (machine, search, mus) in MACHINES.items():
        path = fastpr.selectivity_path(machine(C=C, normalize=False), X, y, mus)
        errors[name].append([1 - model.score(X_test, y_test) for model in path])
        chosen = search(mus=mus, Cs=[C], cv=10, normalize=False).fit(X, y)
        errors[f"{name} folds"].append(1 - chosen.cv_results_["mean_test_score"])
        errors[f"{name}, mu by 10-fold CV"].append(errors[name][-1][chosen.best_index_])

figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, (name, (_, _, mus)) in zip(axes, MACHINES.items(), strict=True):
    low, median, high = np.quantile(errors[name], [0.25, 0.5, 0.75], axis=0)
    errors[f"best {name}"] = [median.min()]
    ax.fill_between(mus, low, high, alpha=0.2, linewidth=0)
    ax.plot(mus, median, label="test error: median and quartiles")
    ax.plot(
        mus, np.median(errors[f"{name} folds"], axis=0), ".:", label="10-fold error: median"
    )
    ax.axhline(
        np.median(errors["mu = 0"]), color="0.3", linestyle="--", linewidth=1, label="mu = 0"
    )
    ax.set(xscale="log", xlabel="selectivity mu", title=name, ylim=(0, 0.52))
axes[0].set_ylabel("error")
axes[0].legend(frameon=False)
figure.savefig("paper_experiment.png", dpi=100)

print(f"{'test error':<24}{'paper':>8}{f'median of {N_DRAWS}':>16}")
for name, published in PAPER.items():
    print(f"{name:<24}{published or '':>8}{np.median(errors[name]):>16.3f}")
