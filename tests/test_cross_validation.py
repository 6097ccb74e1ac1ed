import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, GroupKFold

import fastpr
from fastpr.datasets import DIRECTION, make_hypercubes

WINE, y = load_wine(return_X_y=True)
X = np.hstack([WINE, np.random.default_rng(0).normal(size=(178, 24))])
MODALITIES = {"first": slice(0, 6), "second": slice(6, 13)}
MODALITIES |= {f"noise {j}": slice(j, j + 2) for j in range(13, 37, 2)}
MACHINES = [
    (fastpr.SupportKernelMachine, fastpr.SupportKernelMachineCV),
    (fastpr.RelevanceKernelMachine, fastpr.RelevanceKernelMachineCV),
]


@pytest.mark.parametrize(("machine", "_"), MACHINES)
@pytest.mark.parametrize("modalities", [None, MODALITIES])
def test_path_equals_separate_fits(machine, _, modalities):
    mus = [3, 0, 10, 0.3, 1]
    for mu, model in zip(
        mus, fastpr.selectivity_path(machine(modalities), X, y, mus), strict=True
    ):
        alone = machine(modalities, mu=mu).fit(X, y)
        assert model.mu == mu
        assert model.objective_ == pytest.approx(alone.objective_, rel=2e-4)
        if machine is fastpr.RelevanceKernelMachine:
            assert_array_equal(model.decision_function(X), alone.decision_function(X))


@pytest.mark.parametrize("labels", [y, y == 2])
def test_automatic_grid_spans_all_to_few(labels):
    path = fastpr.selectivity_path(fastpr.SupportKernelMachine(), X, labels, 8)
    counts = [len(model.selected_modalities_) for model in path]
    assert path[0].mu == 0
    assert counts[0] == 37
    assert 1 <= counts[-1] <= 6


@pytest.mark.parametrize(("machine", "search"), MACHINES)
@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_scores_equal_grid_search(machine, search, scoring):
    options = {"cv": GroupKFold(3), "scoring": scoring}
    groups = np.arange(178) % 7
    ours = search(MODALITIES, mus=[0, 1, 6], Cs=[0.3, 3], tol=1e-7, **options).fit(
        X, y, groups=groups
    )
    theirs = GridSearchCV(
        machine(MODALITIES, tol=1e-7), {"mu": [0, 1, 6], "C": [0.3, 3]}, **options
    )
    theirs.fit(X, y, groups=groups)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    refit = machine(MODALITIES, mu=ours.mu_, C=ours.C_, tol=1e-7).fit(X, y)
    assert_array_equal(ours.decision_function(X), refit.decision_function(X))


@pytest.mark.parametrize(("_", "search"), MACHINES)
def test_defaults_find_the_real_modalities(_, search):
    model = search(MODALITIES, one_se=True).fit(X, y)
    assert 0 in model.cv_results_["param_mu"]
    shares = model.modality_importances_
    assert sorted(shares, key=shares.get)[-2:] == ["first", "second"]
    assert shares["first"] + shares["second"] > 0.7
    assert model.selection_frequency_["second"] == 1
    assert model.best_score_ > 0.93


def test_bad_grids():
    for params in ({"mus": []}, {"mus": [-1]}, {"Cs": [0]}, {"Cs": 0}):
        with pytest.raises(ValueError, match=next(iter(params))):
            fastpr.SupportKernelMachineCV(**params).fit(X, y)


def test_hypercubes():
    points, labels = make_hypercubes(4000, random_state=0)
    along = points[:, :5] @ DIRECTION / np.linalg.norm(DIRECTION)
    assert points.shape == (4000, 100)
    assert labels.sum() == 0
    assert_array_equal(np.sign(along), labels)
    assert np.abs(along).mean() == pytest.approx(0.5, abs=0.02)
    assert np.abs(points[:, 5:]).max() <= 0.5
    assert_array_equal(points, make_hypercubes(4000, random_state=0)[0])


def test_rkm_path_selects_on_wide_data():
    rows, labels = np.random.default_rng(0).normal(size=(60, 3000)), np.arange(60) % 2
    rows[:, :4] += 1.5 * labels[:, None]
    with pytest.warns(UserWarning, match="stay equal"):
        fastpr.selectivity_path(fastpr.RelevanceKernelMachine(), rows, labels, 4)
    path = fastpr.selectivity_path(fastpr.RelevanceKernelMachine(C=1e5), rows, labels, 8)
    assert max(model.feature_importances_[:4].sum() for model in path) > 0.2


@pytest.mark.parametrize(("_", "search"), MACHINES)
def test_rows_without_weight_shape_no_fold(_, search):
    weights = 1.0 * (np.arange(178) % 60 >= 25)
    model = search(MODALITIES, mus=[0.5, 3], Cs=[1])
    expected = model.fit(X[weights > 0], y[weights > 0]).cv_results_
    found = model.fit(X, y, weights).cv_results_
    assert_allclose(found["mean_test_score"], expected["mean_test_score"])
    with pytest.raises(ValueError, match="test fold"):
        model.set_params(cv=[(np.arange(20, 178), np.arange(20))]).fit(X, y, weights)


def test_an_error_that_only_a_fold_has_says_so():
    rare = np.where(np.arange(178)[:, None] < 2, X, np.nan)
    modalities = {"full": slice(0, 6), "rare": fastpr.Modality([37, 38], allow_missing=True)}
    with pytest.raises(ValueError, match=r"training fold.*'rare'"):
        fastpr.SupportKernelMachineCV(modalities, mus=[1]).fit(np.hstack([X, rare]), y)
