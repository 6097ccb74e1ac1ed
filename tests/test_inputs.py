"""Data in any form gives the result of a clean array, and is left alone."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from models import X, Y, make_models, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from strategies import ARRAY_LAYOUTS, OTHER_FORMS

import fastpr

FORMS = ARRAY_LAYOUTS | OTHER_FORMS | {"memmap": None}
FUNCTIONS = [fastpr.pairwise_distances, fastpr.pairwise_kernels, fastpr.knn]


@pytest.fixture(params=FORMS)
def data(request, tmp_path):
    if request.param == "memmap":
        np.save(tmp_path / "X.npy", X)
        table = np.load(tmp_path / "X.npy", mmap_mode="r")
    else:
        table = FORMS[request.param](X)
    yield table
    assert_array_equal(np.asarray(table, float), X)


@pytest.mark.parametrize("name", make_models())
def test_estimators_take_any_form(name, data):
    expected = output(make_models()[name].fit(X, Y), X)
    assert_array_equal(output(make_models()[name].fit(data, list(Y)), data), expected)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions_take_any_form(function, data):
    assert_array_equal(function(data, data), function(X, X))


@pytest.mark.parametrize("name", make_models())
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_editing_the_data_after_fit_changes_nothing(name, form):
    model, table, labels = make_models()[name], form(X.copy()), Y.copy()
    if form is sparse.csr_array and getattr(model, "modalities", None):
        model.modalities["b"].distance = "manhattan"
    expected = output(model.fit(table, labels), X)
    labels[:] = 0
    (table.data if form is sparse.csr_array else getattr(table, "iloc", table))[:] = 1
    assert_array_equal(output(model, X), expected)


@pytest.mark.parametrize("name", [name for name in make_models() if "Neighbors" not in name])
@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(list("abc"), dtype="category"),
        pd.Series([3, 7, 9], dtype="Int64"),
        pd.Series(list("abc"), dtype="string"),
    ],
)
def test_label_types(name, labels):
    expected = make_models()[name].fit(X, Y).predict(X)
    assert (
        make_models()[name].fit(X, labels[Y]).predict(X).tolist() == labels[expected].tolist()
    )


@pytest.mark.parametrize("name", make_models())
def test_misuse_names_the_cause(name):
    model, frame = make_models()[name], pd.DataFrame(X, columns=list("abcdef"))
    with pytest.raises(NotFittedError):
        output(model, X)
    with pytest.raises(ValueError, match="masked"):
        model.fit(np.ma.masked_equal(X, 1), Y)
    with pytest.raises(ValueError, match="5 features"):
        output(model.fit(X, Y), X[:, :5])
    with pytest.raises(ValueError, match="NaN"):
        output(model, np.where(np.eye(*X.shape), np.nan, X))
    with pytest.raises(ValueError, match="same order"):
        output(model.fit(frame, Y), frame[list("fedcba")])


def corrupt_matrices():
    for form, field, place, value in [
        ("csr", "indices", 3, 10**6),
        ("csr", "indices", 3, -1),
        ("csr", "indptr", 2, 10**6),
        ("csr", "indptr", -1, 10**6),
        ("csc", "indices", 3, 10**6),
        ("coo", "row", 3, 10**6),
        ("coo", "col", 3, -5),
    ]:
        matrix = sparse.csr_array(X).asformat(form)
        getattr(matrix, field)[place] = value
        yield matrix


@pytest.mark.parametrize("matrix", list(corrupt_matrices()), ids=lambda matrix: matrix.format)
def test_corrupt_sparse_indices_are_an_error(matrix):
    for call in [
        *FUNCTIONS,
        *(lambda table, m=model: m.fit(table, Y) for model in make_models().values()),
    ]:
        with pytest.raises(ValueError, match="not a valid"):
            call(matrix)


def test_duplicate_and_unsorted_sparse_entries():
    matrix = sparse.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert_allclose(fastpr.pairwise_distances(matrix)[0, 1], 6)
    assert matrix.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("fit_dtype", ["float32", "float64"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", ">f8"])
@pytest.mark.parametrize("width", [2, 30])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (fastpr.SVC(), "decision_function"),
        (fastpr.SVC(kernel="linear"), "decision_function"),
        (fastpr.LeastSquaresClassifier(), "decision_function"),
        (fastpr.NearestCentroid(), "decision_function"),
        (fastpr.KNeighborsClassifier(weights="distance"), "predict_proba"),
        (fastpr.KNeighborsRegressor(metric="manhattan"), "predict"),
    ],
)
def test_one_row_is_as_in_a_batch(model, method, width, dtype, fit_dtype, n_classes):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % n_classes
    rows = rng.normal(size=(600, width)) * 3 + 4 * labels[:, None]
    model = clone(model).fit(rows.astype(fit_dtype), labels)
    queries = (rows[:6] + 0.5).astype(dtype)
    for use in (model.predict, getattr(model, method)):
        singles = np.concatenate([use(row[None]) for row in queries])
        assert_array_equal(singles, use(queries), strict=True)
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            model.predict(np.full((1, width), bad))


def test_one_row_follows_changes_to_the_model():
    search = fastpr.NearestNeighbors().fit(X)
    assert search.kneighbors(X[:1])[1].shape == (1, 5)
    assert search.set_params(n_neighbors=2).kneighbors(X[:1])[1].shape == (1, 2)
    assert search.fit(X[::-1]).kneighbors(X[:1])[1][0, 0] == len(X) - 1
    for model in (fastpr.LeastSquaresClassifier(), fastpr.NearestCentroid()):
        for chunk in (X, 2 * X + 1):
            model.partial_fit(chunk, Y, classes=np.unique(Y))
            assert_array_equal(model.decision_function(X[:1]), model.decision_function(X)[:1])


def test_one_row_from_many_threads():
    model = fastpr.SVC().fit(X, Y)
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(model.decision_function, np.tile(X, (20, 1))[:, None]))
    assert_array_equal(np.concatenate(singles), model.decision_function(np.tile(X, (20, 1))))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (fastpr.SVC(), "dual_coef_"),
        (fastpr.SVC(), "support_vectors_"),
        (fastpr.SVC(), "intercept_"),
        (fastpr.LeastSquaresClassifier(), "coef_"),
        (fastpr.NearestCentroid(), "centroids_"),
    ],
)
def test_a_replaced_attribute_takes_effect_or_is_refused(model, name):
    model = clone(model).fit(X, Y)
    before = model.decision_function(X[:1])
    setattr(model, name, 2 * getattr(model, name))
    after = pickle.loads(pickle.dumps(model)).decision_function(X)[:1]
    assert_array_equal(model.decision_function(X[:1]), after)
    assert not np.array_equal(before, after)
    setattr(model, name, getattr(model, name)[..., :1].copy())
    for rows in (X[:1], X):
        with pytest.raises((ValueError, IndexError)):
            model.predict(rows)


@pytest.mark.parametrize("kind", [fastpr.KNeighborsRegressor, fastpr.KNeighborsClassifier])
def test_a_failed_refit_leaves_no_model(kind):
    model = kind().fit(X, np.arange(len(X)) % 2)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[::-1], np.full(len(X), np.nan))
    with pytest.raises(NotFittedError):
        model.predict(X)
