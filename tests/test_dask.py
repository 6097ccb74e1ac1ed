import os
import time

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine

import fastpr
import fastpr.dask

pytestmark = [pytest.mark.system, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def shard(number):
    time.sleep(0.02)
    return np.random.default_rng(number).integers(0, 6, (150, 5)).astype(np.float32)


def sharded(make=shard, count=20):
    """Made on the workers, so that no process holds it all."""
    parts = [da.from_delayed(dask.delayed(make)(i), (150, 5), np.float32) for i in range(count)]
    return da.concatenate(parts)


ROWS = np.vstack([shard(number) for number in range(20)])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize(
    ("queries", "k"),
    [(None, 4), (ROWS[:30] + 0.1, 200), (da.from_array(ROWS[:50], (20, 2)), 1)],
)
def test_knn_equals_the_single_machine(client, metric, queries, k):
    count = 20 if queries is not None else 9
    found = dask.compute(*fastpr.dask.knn(sharded(count=count), queries, k, metric=metric))
    for ours, expected in zip(
        found, fastpr.knn(ROWS[: 150 * count], queries, k, metric=metric), strict=True
    ):
        assert_array_equal(ours, expected, strict=True)


def test_shards_stay_on_their_workers(client):
    rows = sharded().persist()
    dask.compute(*fastpr.dask.knn(rows, ROWS[:30]))
    held = [sum(key[0] == rows.name for key in keys) for keys in client.has_what().values()]
    assert max(held) < 20 <= sum(held)


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)


def test_knn_survives_a_lost_worker(client, tmp_path):
    def fatal_shard(number):
        if number == 13:
            die_once(tmp_path / "died")
        return shard(number)

    found = dask.compute(*fastpr.dask.knn(sharded(fatal_shard), ROWS[:30]))
    assert (tmp_path / "died").exists()
    assert_array_equal(found, fastpr.knn(ROWS, ROWS[:30]))
    client.wait_for_workers(2)


@pytest.mark.parametrize(
    "search", [fastpr.SupportKernelMachineCV, fastpr.RelevanceKernelMachineCV]
)
def test_folds_on_the_cluster_with_a_lost_worker(client, search, tmp_path):
    X, y = load_wine(return_X_y=True)
    parent = os.getpid()

    def scorer(model, X, y):
        if os.getpid() != parent:
            die_once(tmp_path / "died")
        return model.decision_function(X).std()

    model = search({"a": slice(0, 6), "b": slice(6, 13)}, mus=4, Cs=2, scoring=scorer, n_jobs=1)
    expected = model.fit(X, y).cv_results_["mean_test_score"], model.decision_function(X)
    with joblib.parallel_config(backend="dask"), get_task_stream() as tasks:
        model.fit(X, y)
    assert (tmp_path / "died").exists()
    assert len(tasks.data) >= 2
    assert_array_equal(model.cv_results_["mean_test_score"], expected[0])
    assert_array_equal(model.decision_function(X), expected[1])
    client.wait_for_workers(2)


def test_bad_requests_fail_before_any_work():
    rows = da.ones((10, 3), chunks=4)
    for arguments, cause in [
        ((rows, None, 10), "exceeds"),
        ((rows, np.ones((2, 2))), "columns"),
        ((rows[0],), "2-D"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fastpr.dask.knn(*arguments)
