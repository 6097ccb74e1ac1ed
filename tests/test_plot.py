import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from models import X, Y
from sklearn.tree import DecisionTreeClassifier

import fastpr
from fastpr import plot

NAMES = ["$cost_{eur", "<b>", "_a $x^$"]
MODALITIES = dict(zip(NAMES, [[0, 1], [2, 3], [4, 5]], strict=True))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    return {text.get_text() for text in [*legend, *ax.get_yticklabels(), *ax.texts]}


def test_names_are_shown_as_typed():
    model = fastpr.SupportKernelMachineCV(MODALITIES, mus=4, cv=2).fit(X, Y)
    path = fastpr.selectivity_path(fastpr.RelevanceKernelMachine(MODALITIES), X, Y, 4)
    assert texts(plot.importances(model)) >= set(NAMES)
    assert texts(plot.weight_path(path)) >= set(NAMES)
    assert "&lt;b&gt;" in model._repr_html_()
    assert "'<b>'" not in model._repr_html_()


def test_cv_curve_draws_the_results():
    model, ax = fastpr.RelevanceKernelMachineCV(mus=5, Cs=1, cv=2).fit(X, Y), plt.subplots()[1]
    assert plot.cv_curve(model, ax=ax) is ax
    scores = model.cv_results_["mean_test_score"]
    assert np.array_equal(ax.lines[0].get_ydata(), scores[1:])
    assert ax.lines[1].get_ydata()[0] == scores[0]


def test_thousands_of_kernels_are_summarised():
    wide = np.random.default_rng(0).normal(size=(60, 5000))
    path = fastpr.selectivity_path(fastpr.SupportKernelMachine(), wide, Y % 2, 4)
    assert "4,990 others" in texts(plot.weight_path(path))
    widths = [bar.get_width() for bar in plot.importances(path[1]).patches]
    assert widths == [*sorted(path[1].feature_importances_)[:-16:-1], 0]


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        (fastpr.NearestCentroid(), "templates"),
        (fastpr.SVC(), "support vectors"),
        (DecisionTreeClassifier(), "<b>"),
    ],
)
def test_decision_regions(model, mark):
    frame, labels = pd.DataFrame(X[:, :2], columns=NAMES[:2]), np.array(NAMES)[Y]
    ax = plot.decision_regions(model.fit(frame, labels), frame, labels, resolution=50)
    assert mark in texts(ax)
    corner = pd.DataFrame([ax.images[0].get_extent()[::2]], columns=frame.columns)
    assert model.classes_[ax.images[0].get_array()[0, 0]] == model.predict(corner)[0]
