"""Which of ten measurements of a cell nucleus does a diagnosis need?

The Wisconsin breast cancer data (Wolberg, Street and Mangasarian) comes with scikit-learn.
It has each measurement's mean, standard error and worst value: ten modalities of three columns.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import fastpr
from fastpr import plot

data = load_breast_cancer()
names = [name.removeprefix("mean ") for name in data.feature_names[:10]]
modalities = {name: fastpr.Modality([i, i + 10, i + 20]) for i, name in enumerate(names)}
X, X_test, y, y_test = train_test_split(
    data.data, data.target, stratify=data.target, random_state=0
)

model = fastpr.SupportKernelMachineCV(modalities, one_se=True).fit(X, y)
everything = fastpr.SupportKernelMachineCV(modalities, mus=[0]).fit(X, y)
print("Running on", fastpr.runtime_info())
print(f"Kept {len(model.selected_modalities_)} of 10:", ", ".join(model.selected_modalities_))
print(f"Held-out accuracy: {model.score(X_test, y_test):.3f}")
print(f"With all ten:      {everything.score(X_test, y_test):.3f}")

figure, axes = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
plot.weight_path(
    fastpr.selectivity_path(fastpr.SupportKernelMachine(modalities, C=model.C_), X, y, 30),
    ax=axes[0],
)
plot.cv_curve(model, ax=axes[1])
plot.importances(model, ax=axes[2])
figure.savefig("demo.png", dpi=100)
print("Saved demo.png")
