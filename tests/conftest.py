import os

import pytest
from hypothesis import HealthCheck, settings

from fastpr._engine import direct, index, tree
from fastpr._engine.bank import Measure
from fastpr._engine.rows import is_sparse

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "fastpr",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FASTPR_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fastpr")


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="run tests that need many gigabytes")


def pytest_runtest_setup(item):
    if "huge" in item.keywords and not item.config.getoption("--huge"):
        pytest.skip("needs --huge")


@pytest.fixture(params=["scan", "codes", "tree"])
def method(request, monkeypatch):
    """Forces a search method wherever it applies."""

    def choose(rows, measure, *_):
        applies = {"codes": measure == Measure.SQUARED, "tree": measure in tree.MEASURES}
        usable = not is_sparse(rows.proxy) and not rows.marked and rows.proxy.shape[1] < 4096
        return request.param if usable and applies.get(request.param) else "scan"

    monkeypatch.setattr(index, "choose_method", choose)
    monkeypatch.setattr(direct, "_plan", lambda *_: None)
    return request.param


@pytest.fixture(scope="module", params=["short path", "general path"])
def either_path(request):
    """Small tables would otherwise never reach the tiles."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "general path":
            patch.setattr(direct, "_plan", lambda *_: None)
        yield
