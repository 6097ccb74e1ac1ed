"""Find a short list of genes that tells two kinds of tumour apart.

Usage: python gene_selection.py leukemia.npz

The file has `X`, with a column for each gene, and `y`. It was written for the leukaemia
data of Golub and others (1999).
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastpr
from fastpr import plot

data = np.load(sys.argv[1])
X, y = data["X"], data["y"]

# Genes are chosen inside each fold. Choosing them first would flatter the accuracy.
model = fastpr.SupportKernelMachineCV(one_se=True)
scores = cross_val_score(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0))
model.fit(X, y)
print(f"Nested accuracy: {scores.mean():.3f} (sd {scores.std():.3f})")
print(f"Kept {len(model.selected_modalities_)} of {X.shape[1]} genes.")
print(
    "Kept in every fold:",
    [gene for gene, share in model.selection_frequency_.items() if share == 1],
)

figure, axes = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
plot.weight_path(
    fastpr.selectivity_path(fastpr.SupportKernelMachine(C=model.C_), X, y), ax=axes[0]
)
plot.importances(model, ax=axes[1])
figure.savefig("gene_selection.png", dpi=100)
