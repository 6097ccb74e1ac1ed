import io
import pickle

import numpy as np
import pytest
from models import STORE, X, Y, make_models, output
from numpy.testing import assert_allclose, assert_array_equal

import fastpr
from fastpr import _estimator


@pytest.mark.parametrize("path", sorted(STORE.glob("*/*.pickle")), ids=lambda path: path.stem)
def test_stored_models_open_whole(path):
    model, expected = pickle.loads(path.read_bytes())
    assert_allclose(output(model, X[:8] + 0.5), expected, rtol=1e-9, atol=1e-9)
    fresh = make_models()[path.stem].fit(X, Y)
    assert fresh.__getstate__().keys() == model.__getstate__().keys()


def test_every_estimator_has_a_stored_model():
    estimators = {name for name in fastpr.__all__ if hasattr(getattr(fastpr, name), "fit")}
    folder = STORE / f"format-{_estimator.FORMAT_VERSION}"
    assert estimators <= {path.stem for path in folder.iterdir()}


@pytest.mark.parametrize("name", make_models())
def test_pickles_name_only_public_classes(name):
    class Strict(pickle.Unpickler):
        def find_class(self, module, attribute):
            ours = module.count(".") == 1 and "._" not in module and attribute in fastpr.__all__
            assert ours or module.split(".")[0] in ("numpy", "builtins")
            return super().find_class(module, attribute)

    model = make_models()[name].fit(X, Y)
    expected = output(model, X)
    assert_array_equal(output(Strict(io.BytesIO(pickle.dumps(model))).load(), X), expected)


@pytest.mark.parametrize("name", make_models())
def test_models_work_from_a_read_only_memory_map(name, tmp_path):
    import joblib

    model = make_models()[name].fit(X, Y)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(
        output(joblib.load(tmp_path / "model", "r"), np.array(X)), output(model, X)
    )


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(_estimator, "FORMAT_VERSION", 99)
        saved = pickle.dumps(fastpr.SVC().fit(X, Y))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade fastpr"):
        pickle.loads(saved)
