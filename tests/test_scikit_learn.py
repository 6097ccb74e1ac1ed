import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastpr

X, y = load_wine(return_X_y=True)
SMALL_GRID = {"mus": 3, "Cs": 1, "cv": 2}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        fastpr.SVC(tol=1e-10),
        fastpr.SVC(kernel="linear", tol=1e-10),
        fastpr.SVC(kernel="precomputed", tol=1e-10),
        fastpr.NearestNeighbors(),
        fastpr.KNeighborsClassifier(),
        fastpr.KNeighborsClassifier(metric="precomputed"),
        fastpr.KNeighborsRegressor(),
        fastpr.KNeighborsTransformer(),
        fastpr.NearestCentroid(),
        fastpr.NearestCentroid("manhattan"),
        fastpr.LeastSquaresClassifier(),
        fastpr.SupportKernelMachine(tol=1e-10),
        fastpr.RelevanceKernelMachine(tol=1e-10),
        fastpr.SupportKernelMachineCV(tol=1e-10, **SMALL_GRID),
        fastpr.RelevanceKernelMachineCV(tol=1e-10, **SMALL_GRID),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def classifiers():
    views = {"a": slice(0, 6), "b": fastpr.Modality(slice(6, 13))}
    return [
        fastpr.SVC(),
        fastpr.KNeighborsClassifier(),
        fastpr.NearestCentroid(),
        fastpr.LeastSquaresClassifier(),
        fastpr.SupportKernelMachine(views),
        fastpr.RelevanceKernelMachine(),
        fastpr.SupportKernelMachineCV(**SMALL_GRID),
        fastpr.RelevanceKernelMachineCV(views, **SMALL_GRID),
    ]


@pytest.mark.parametrize("classifier", classifiers(), ids=lambda model: type(model).__name__)
def test_pipeline_calibration_and_search(classifier):
    pipeline = make_pipeline(StandardScaler(), CalibratedClassifierCV(classifier, cv=3))
    search = GridSearchCV(pipeline, {"calibratedclassifiercv__estimator__n_jobs": [1, 2]}, cv=3)
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert scores[0] == scores[1] > 0.88


def test_stacking_and_feature_selection():
    stack = StackingClassifier([(str(i), model) for i, model in enumerate(classifiers())], cv=3)
    assert make_pipeline(StandardScaler(), stack).fit(X, y).score(X, y) > 0.98
    selector = SelectFromModel(fastpr.SupportKernelMachine(max_modalities=4), threshold=1e-300)
    assert selector.fit_transform(X, y).shape == (178, 4)


def test_metadata_routing():
    weights, groups = 1.0 + np.arange(178) % 3, np.arange(178) % 5
    model = fastpr.SupportKernelMachineCV(mus=3, Cs=1, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True, groups=True).set_score_request(
            sample_weight=False
        )
        params = {"sample_weight": weights, "groups": groups}
        run = cross_validate(
            model, X, y, params=params, cv=2, return_estimator=True, return_indices=True
        )
    rows = run["indices"]["train"][0]
    model.fit(X[rows], y[rows], weights[rows], groups[rows])
    assert_array_equal(run["estimator"][0].decision_function(X), model.decision_function(X))
