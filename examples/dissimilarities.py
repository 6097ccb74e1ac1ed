"""Classify proteins from a matrix of dissimilarities, beside columns that may or may not help.

Usage: python dissimilarities.py protein_dissim.npz

The file has the square matrix `X`, and `y`. It was written for the globins of Hofmann and
Buhmann (1997).
"""

import sys

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastpr

data = np.load(sys.argv[1])
distances, y = data["X"], data["y"]
n = len(y)

# A row holds an object's distances to all n, its own number among them, and other columns.
noise = np.random.default_rng(0).normal(size=(n, 5))
X = np.column_stack([distances, np.arange(n), noise])
modalities = {
    "alignment": fastpr.Modality(slice(0, n), distance="precomputed", ids=n),
    "noise": slice(n + 1, None),
}

model = fastpr.SupportKernelMachineCV(modalities, one_se=True)
scores = cross_val_score(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0))
print(f"Nested accuracy: {scores.mean():.3f} (sd {scores.std():.3f})")
print("Kept:", model.fit(X, y).selected_modalities_)
