import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from references import standardised
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_selector
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import pairwise
from sklearn.model_selection import cross_val_score

from fastpr import Modality, RelevanceKernelMachine, SupportKernelMachineCV
from fastpr import SupportKernelMachine as SKM
from fastpr.selective import tiled

WINE, LABELS = load_wine(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(178)
X, y, N = WINE[ORDER], LABELS[ORDER], 120
NAMES = [f"c{j}" for j in range(13)]


def decisions(modalities, data, **params):
    model = SKM(modalities, mu=2, tol=1e-9, **params).fit(data[:N], y[:N])
    return model.decision_function(data[N:])


def expected_from(*grams):
    """`grams` have a row for every object, and a column for every training object."""
    return decisions("precomputed", np.stack(grams, axis=-1))


def scaled(columns):
    block = X[:, columns]
    return (block - block[:N].mean(axis=0)) / block[:N].std(axis=0)


@pytest.mark.parametrize("form", ["dense", "sparse", "large sparse"])
@pytest.mark.parametrize("allow_missing", [False, True])
def test_named_kernels(form, allow_missing, monkeypatch):
    monkeypatch.setattr(tiled, "MAX_DENSE", 0 if form == "large sparse" else 10**6)
    options = {"allow_missing": allow_missing}
    modalities = {
        "cosine": Modality([5, 6, 9], kernel="cosine", **options),
        "both": Modality([0, 1, 2], kernel=["linear", "rbf"], gamma=["scale", 2], **options),
        "chi2": Modality([7, 8, 10], kernel="chi2", **options),
        "poly": Modality([2, 3, 11], kernel="poly", degree=2, coef0=1, **options),
        "raw": Modality([6, 9], kernel="laplacian", standardize=False, **options),
    }
    a, b, c = scaled([0, 1, 2]), scaled([2, 3, 11]), X[:, [6, 9]]
    chi = -pairwise.additive_chi2_kernel(X[:, [7, 8, 10]].copy(), X[:N, [7, 8, 10]].copy())
    expected = expected_from(
        pairwise.cosine_similarity(X[:, [5, 6, 9]], X[:N, [5, 6, 9]]),
        a @ a[:N].T,
        pairwise.rbf_kernel(a, a[:N], 1 / 3),
        pairwise.rbf_kernel(a, a[:N], 2),
        np.exp(-chi / chi[:N].mean()),
        (b @ b[:N].T / 3 + 1) ** 2,
        pairwise.laplacian_kernel(c, c[:N], 1 / (2 * c[:N].var())),
    )
    data = X if form == "dense" else sparse.csr_array(X)
    assert_allclose(decisions(modalities, data), expected, atol=1e-5)
    names = SKM(modalities).fit(data, y).kernel_names_
    assert names[:4] == ["cosine", "both:linear", "both:rbf(gamma=scale)", "both:rbf(gamma=2)"]


@pytest.mark.parametrize(
    "frame", [pd.DataFrame(X, columns=NAMES), pl.DataFrame(X, NAMES, orient="row")]
)
@pytest.mark.parametrize(
    "columns",
    [
        ["c1", "c2"],
        slice("c1", "c2"),
        slice(1, 3),
        [1, -11],
        np.isin(range(13), [1, 2]),
        lambda _: ["c1", "c2"],
    ],
)
def test_ways_to_name_columns(frame, columns):
    assert_allclose(
        decisions({"a": columns, "b": "c6"}, frame), decisions({"a": [1, 2], "b": 6}, X)
    )


def test_column_selector_and_mixed_frame():
    frame = pd.DataFrame(X, columns=NAMES).assign(note="text")
    selector = make_column_selector(dtype_include="number")
    assert_allclose(decisions({"a": selector}, frame), decisions({"a": slice(None)}, X))


def clipped(gram):
    values, vectors = np.linalg.eigh(gram[:N])
    assert values.min() < -1e-3
    return gram @ vectors[:, values > 0] @ vectors[:, values > 0].T


@pytest.mark.parametrize("cache_size", [200, 0.01])
def test_distances_and_callables(cache_size):
    modalities = {
        "safe": Modality([5, 6], distance="cityblock", gamma=[0.5, "scale"]),
        "clipped": Modality([0, 9, 10], distance=lambda a, b: cdist(a, b, "chebyshev") ** 2),
        "kernel": Modality(12, kernel=lambda a, b: np.minimum.outer(a, b)),
    }
    safe = cdist(X[:, [5, 6]], X[:N, [5, 6]], "cityblock")
    unsafe = cdist(X[:, [0, 9, 10]], X[:N, [0, 9, 10]], "chebyshev") ** 2
    expected = expected_from(
        np.exp(-0.5 * safe),
        np.exp(-safe / safe[:N].mean()),
        clipped(np.exp(-unsafe / unsafe[:N].mean())),
        np.minimum.outer(X[:, 12], X[:N, 12]),
    )
    assert_allclose(decisions(modalities, X, cache_size=cache_size), expected, atol=1e-5)


@pytest.mark.parametrize("cache_size", [200, 0.01])
@pytest.mark.parametrize("nullable", [False, True])
def test_missing_objects_sit_at_the_centre(cache_size, nullable):
    has, data = np.arange(178) % 4 > 0, X.copy()
    data[~has, :3] = np.nan
    known = X[:N][has[:N], :3]
    block = (X[:, :3] - known.mean(axis=0)) / known.std(axis=0)
    mixing = np.where(has[:, None], np.eye(178), has * (np.arange(178) < N) / len(known))
    gram = mixing @ pairwise.rbf_kernel(block, gamma=1 / 3) @ mixing[:N].T
    expected = expected_from(gram, pairwise.rbf_kernel(scaled([6]), scaled([6])[:N], 1))
    data = pd.DataFrame(data).convert_dtypes() if nullable else data
    modalities = {"a": Modality([0, 1, 2], allow_missing=True), "b": [6]}
    assert_allclose(decisions(modalities, data, cache_size=cache_size), expected, atol=1e-5)


def test_ready_matrix_beside_columns():
    Z = standardised(X)
    distances = cdist(Z, Z[:N])  # the last objects are not among the references
    frame = pd.DataFrame(distances, columns=[f"to{i}" for i in range(N)])
    frame = frame.assign(id=[f"to{i}" for i in range(178)], extra=X[:, 0])
    modalities = {
        "ready": Modality(slice(0, N), distance="precomputed", ids="id"),
        "extra": "extra",
    }
    direct = {"ready": Modality(slice(0, 13), distance="euclidean"), "extra": 13}
    assert_allclose(
        decisions(modalities, frame), decisions(direct, np.c_[Z, X[:, 0]]), atol=1e-5
    )
    nested = SupportKernelMachineCV(modalities, mus=3, Cs=1, cv=3)
    assert cross_val_score(nested, frame[:N], y[:N], cv=3).mean() > 0.9


def shared_letters(a, b):
    return np.array([[len(set(u) & set(v)) for v in b] for u in a])


@pytest.mark.parametrize("library", [pd, pl])
def test_strings_with_gaps(library):
    words = [
        None if i % 9 == 0 else ["ab", "cd", "ef"][label] + "xyz"[i % 3]
        for i, label in enumerate(y)
    ]
    frame = library.DataFrame({"word": words, "noise": np.sin(np.arange(178.0))})
    modalities = {
        "word": Modality("word", kernel=shared_letters, allow_missing=True),
        "noise": "noise",
    }
    model = pickle.loads(pickle.dumps(SKM(modalities, mu=8).fit(frame, y)))
    assert model.selected_modalities_ == ["word"]
    assert (model.predict(frame) == y)[np.arange(178) % 9 > 0].all()


def test_dropped_modalities_are_not_read():
    calls = []

    def noise(a, b):
        calls.append(len(a))
        return np.outer(a, b)

    data = np.c_[X, np.random.default_rng(1).normal(size=(178, 2))]
    model = SKM({"real": slice(0, 13), "f": Modality(13, kernel=noise), "n": [14]}, mu=10).fit(
        data, y
    )
    expected, n_calls = model.predict(data), len(calls)
    data[:, 13:] = np.nan
    assert model.selected_modalities_ == ["real"]
    assert (model.predict(data) == expected).all()
    assert len(calls) == n_calls
    assert model.modality_importances_ == {"real": 1, "f": 0, "n": 0}


def test_pickle_is_about_the_size_of_the_support_vectors():
    images, digits = load_digits(return_X_y=True)
    modalities = {
        i: Modality(slice(10 * i, 10 * i + 10), gamma=np.geomspace(0.01, 1, 5))
        for i in range(6)
    }
    model = RelevanceKernelMachine(modalities).fit(images[:400], digits[:400])
    assert len(pickle.dumps(model)) < 1.5 * len(model.support_) * 60 * 8


GAPS = X.copy()
GAPS[3, 0], GAPS[4, 2] = np.nan, np.inf


@pytest.mark.parametrize(
    ("modality", "cause"),
    [
        (Modality([0, 1]), "allow_missing"),
        (Modality([0, 1], allow_missing=True), "but not all"),
        (Modality([2]), "infinity"),
        (Modality([13]), "out of bounds"),
        (Modality(slice(5, 20)), "goes past"),
        (Modality([]), "no columns"),
        (Modality("name"), "strings"),
        (Modality([1], kernel="sigmoid"), "kernel must"),
        (Modality([1], gamma=0), "gamma"),
        (Modality([1], kernel="poly", coef0=-1), "coef0"),
        (Modality([1], kernel="linear", distance="l1"), "not both"),
        (Modality([1], distance="nearness"), "Unknown metric"),
        (Modality([1], distance="precomputed"), "ids"),
        (Modality([1, 3], distance="precomputed", ids=4), "neither a name"),
        (Modality([1], kernel="chi2", standardize=True), "non-negative"),
        (Modality([1], kernel=lambda a, b: np.tanh(a @ b.T - 5)), "indefinite"),
        (Modality([1], kernel=lambda a, b: a @ (b**2).T), "not symmetric"),
        (Modality([1], kernel=cdist), "distance matrix"),
        (Modality([1], kernel=lambda a, b: a), "shape"),
        (Modality([1], distance=pairwise.rbf_kernel), "similarity"),
        (Modality([12], kernel="poly", standardize=False, gamma=1, degree=60), "overflows"),
    ],
)
def test_errors_name_the_modality(modality, cause):
    with pytest.raises(ValueError, match=f"Modality 'bad'.*{cause}"):
        SKM({"good": [5], "bad": modality}).fit(GAPS, y)
