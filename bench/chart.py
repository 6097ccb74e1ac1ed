"""Draw the README's chart. Usage: python chart.py ratios.json speed.png"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from scipy.stats import gmean

SUITES = {
    "k-NN": "k nearest neighbours",
    "distances": "distance matrices",
    "SVC fit": "SVC fit",
    "SVC predict": "SVC predict",
    "NearestCentroid": "NearestCentroid",
    "least squares": "least squares",
    "one-row predict": "one-row predict",
    "SKM, columns": "SKM, a kernel for each column",
    "SKM, RBF kernels": "SKM, RBF kernels",
    "RKM, RBF kernels": "RKM, RBF kernels",
}

cases = json.loads(Path(sys.argv[1]).read_text())["cases"]
figure, ax = plt.subplots(figsize=(8, 3.8), layout="constrained")
for row, suite in enumerate(SUITES):
    ratios = [case["ratio"] for case in cases if case["suite"] == suite]
    ax.barh(row, gmean(ratios) - 1, left=1, color="C0", alpha=0.35)
    ax.plot(ratios, [row] * len(ratios), "C0.")
    ax.text(1.01, row, f"{gmean(ratios):.1f}x", transform=ax.get_yaxis_transform(), va="center")
ax.set_yticks(range(len(SUITES)), SUITES.values())
ax.set(
    xscale="log",
    xlim=(1, None),
    xlabel="times faster than the best peer (dots: cases; bars: geometric mean)",
)
ax.xaxis.set_major_formatter("{x:g}")
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2], dpi=100)
