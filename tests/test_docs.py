"""Every example and every snippet in the docs runs."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SNIPPET = re.compile(r"```python\n(.*?)```", re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if SNIPPET.search(p.read_text())], ids=lambda p: p.name
)
def test_snippets(page, monkeypatch):
    monkeypatch.setitem(sys.modules, "snippets", ModuleType("snippets"))  # for pickle to find
    namespace = vars(sys.modules["snippets"])
    for snippet in SNIPPET.findall(page.read_text()):
        exec(snippet, namespace)
    assert "fastpr" in namespace or any(
        getattr(v, "__module__", "").startswith("fastpr") for v in namespace.values()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / target).exists()


def test_reference_is_current():
    built = runpy.run_path(str(ROOT / "docs/build_reference.py"))["reference"]()
    assert built == (ROOT / "docs/reference.md").read_text(), "run `make docs`"


@pytest.mark.parametrize(
    ("name", "argument", "printed"),
    [
        ("demo", None, "Held-out accuracy: 0.9"),
        ("voronoi", None, ""),
        ("compare_classifiers", None, "SVM: accuracy 0.9"),
        ("paper_experiment", "1", "best SKM"),
        ("multi_view", "table.npz", "with first, second"),
        ("gene_selection", "table.npz", "Nested accuracy: 0.9"),
        ("dissimilarities", "distances.npz", "Kept: ['alignment']"),
    ],
)
def test_examples(name, argument, printed, monkeypatch, capsys):
    X, y = load_wine(return_X_y=True)
    np.savez("table.npz", X=X, y=y, view_names=["first", "second"], view_sizes=[6, 7])
    np.savez("distances.npz", X=cdist(X, X, "seuclidean"), y=y)
    monkeypatch.setattr(sys, "argv", [name, *filter(None, [argument])])
    runpy.run_path(str(ROOT / f"examples/{name}.py"))
    assert printed in capsys.readouterr().out
    assert Path(f"{name}.png").exists() == (name != "dissimilarities")
