"""Five classifiers on one data set."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import PolynomialFeatures

import fastpr
from fastpr import plot

X, X_test, y, y_test = train_test_split(
    *make_moons(2200, noise=0.22, random_state=0), train_size=200, random_state=0
)
classifiers = {
    "Templates": fastpr.NearestCentroid(),
    "5 nearest neighbours": fastpr.KNeighborsClassifier(),
    "Linear least squares": fastpr.LeastSquaresClassifier(),
    "Cubic least squares": fastpr.LeastSquaresClassifier(PolynomialFeatures(3)),
    "SVM": fastpr.SVC(C=10),
}

figure, axes = plt.subplots(2, 3, figsize=(14, 7), layout="constrained")
axes[-1, -1].remove()
for ax, (name, classifier) in zip(axes.flat, classifiers.items(), strict=False):
    title = f"{name}: accuracy {classifier.fit(X, y).score(X_test, y_test):.3f}"
    plot.decision_regions(classifier, X, y, ax=ax).set_title(title)
    print(title)
figure.savefig("compare_classifiers.png", dpi=100)
