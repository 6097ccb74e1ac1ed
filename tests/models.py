"""One small model of each kind. Run this file to store their pickles in the present format."""

import pickle
from pathlib import Path

import numpy as np
from scipy.sparse import issparse

import fastpr
from fastpr._estimator import FORMAT_VERSION

STORE = Path(__file__).parent / "pickles"
Y = np.arange(60) % 3
X = (
    (np.arange(360) ** 2 * 7919 % 23).reshape(60, 6) + 6 * Y[:, None] * [1, 0, 1, 0, 0, -1]
) * 1.0


def make_models():
    modalities = {
        "a": fastpr.Modality([0, 1], kernel=["linear", "rbf"]),
        "b": fastpr.Modality([2, 3], distance="chebyshev", allow_missing=True),
        "c": slice(4, 6),
    }
    return {
        "SVC": fastpr.SVC(),
        "SVC-linear": fastpr.SVC(kernel="linear"),
        "NearestNeighbors": fastpr.NearestNeighbors(),
        "KNeighborsClassifier": fastpr.KNeighborsClassifier(weights="distance"),
        "KNeighborsRegressor": fastpr.KNeighborsRegressor(metric="cosine"),
        "KNeighborsTransformer": fastpr.KNeighborsTransformer(),
        "NearestCentroid": fastpr.NearestCentroid(),
        "LeastSquaresClassifier": fastpr.LeastSquaresClassifier(),
        "SupportKernelMachine": fastpr.SupportKernelMachine(),
        "RelevanceKernelMachine": fastpr.RelevanceKernelMachine(modalities),
        "SupportKernelMachineCV": fastpr.SupportKernelMachineCV(modalities, mus=3, Cs=1, cv=2),
        "RelevanceKernelMachineCV": fastpr.RelevanceKernelMachineCV(mus=3, Cs=1, cv=2),
    }


def output(model, data):
    """The most detailed thing that the model computes."""
    names = ("decision_function", "predict_proba", "predict", "transform", "kneighbors")
    result = getattr(model, next(name for name in names if hasattr(model, name)))(data)
    return result.toarray() if issparse(result) else np.asarray(result)


if __name__ == "__main__":
    folder = STORE / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    for name, model in make_models().items():
        expected = output(model.fit(X, Y), X[:8] + 0.5)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, expected), protocol=4))
