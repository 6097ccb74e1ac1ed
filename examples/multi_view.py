"""Which views of a handwritten digit are needed, and what does keeping fewer cost?

Usage: python multi_view.py mfeat.npz

The file has `X`, `y`, `view_names` and `view_sizes`. It was written for UCI's Multiple
Features data (Duin, van Breukelen and others, TU Delft), and takes any set in that form.
"""

import sys

import numpy as np
from sklearn.model_selection import train_test_split

import fastpr
from fastpr import plot

data = np.load(sys.argv[1])
stops = np.cumsum(data["view_sizes"]).tolist()
spans = map(slice, [0, *stops[:-1]], stops, strict=True)
views = dict(zip(data["view_names"].tolist(), spans, strict=True))
X, X_test, y, y_test = train_test_split(
    data["X"], data["y"], stratify=data["y"], random_state=0
)

for limit in range(1, len(views) + 1):
    model = fastpr.SupportKernelMachine(views, max_modalities=limit).fit(X, y)
    print(f"{model.score(X_test, y_test):.3f} with", ", ".join(model.selected_modalities_))

model = fastpr.SupportKernelMachineCV(views, one_se=True).fit(X, y)
print(
    f"{model.score(X_test, y_test):.3f} with the cross-validated choice,",
    model.selected_modalities_,
)
plot.importances(model).figure.savefig("multi_view.png", dpi=100)
