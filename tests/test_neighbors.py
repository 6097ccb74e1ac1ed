import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline

import fastpr

X, y = make_blobs(300, n_features=4, centers=4, cluster_std=3, random_state=0)
QUERIES = np.vstack([X[:5], X[5:60] + 0.3])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_predictions_equal_scikit_learns(weights, p, queries):
    labels, targets = np.array(list("abcd"))[y], np.column_stack([y, y % 2])
    for name, target in [
        ("Classifier", labels),
        ("Classifier", targets),
        ("Regressor", targets),
    ]:
        ours, theirs = (
            getattr(module, f"KNeighbors{name}")(6, weights=weights, p=p).fit(X, target)
            for module in (fastpr, neighbors)
        )
        if name == "Regressor":
            assert_allclose(ours.predict(queries), theirs.predict(queries), atol=1e-12)
        else:
            assert_array_equal(ours.predict(queries), theirs.predict(queries))
            assert_allclose(ours.predict_proba(queries)[1], theirs.predict_proba(queries)[1])


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_equal_scikit_learns(mode):
    ours, theirs = (m.NearestNeighbors(radius=4).fit(X) for m in (fastpr, neighbors))
    for name in ("kneighbors_graph", "radius_neighbors_graph"):
        for queries in (QUERIES, None):
            graphs = [
                getattr(model, name)(queries, mode=mode).toarray() for model in (ours, theirs)
            ]
            assert_allclose(*graphs)
    graphs = [m.KNeighborsTransformer(mode=mode).fit_transform(X) for m in (fastpr, neighbors)]
    assert_array_equal(graphs[0].indices, graphs[1].indices)


@pytest.mark.parametrize(
    "consumer",
    [
        DBSCAN(eps=3.5, metric="precomputed"),
        Isomap(n_neighbors=25, metric="precomputed", eigen_solver="dense"),
        TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
    ],
)
def test_transformer_feeds_other_estimators(consumer):
    results = []
    for module in (fastpr, neighbors):
        pipeline = make_pipeline(module.KNeighborsTransformer(n_neighbors=40), consumer)
        run = pipeline.fit_predict if isinstance(consumer, DBSCAN) else pipeline.fit_transform
        results.append(run(X[:80]))
    assert_allclose(*results, atol=1e-6)


def test_precomputed_graph_as_input():
    graph = fastpr.KNeighborsTransformer(n_neighbors=8)
    pipeline = make_pipeline(graph, fastpr.KNeighborsClassifier(metric="precomputed")).fit(X, y)
    assert_array_equal(
        pipeline.predict(QUERIES), fastpr.KNeighborsClassifier().fit(X, y).predict(QUERIES)
    )
    with pytest.raises(ValueError, match="only 9"):
        pipeline.set_params(kneighborsclassifier__n_neighbors=10).predict(QUERIES)


def test_queries_of_another_type_than_the_index():
    rows = np.random.default_rng(0).normal(size=(5000, 20)).astype(np.float32)
    model, queries = fastpr.NearestNeighbors().fit(rows), rows[:50].astype(float) + 1e-9
    assert_array_equal(model.kneighbors(queries)[0], fastpr.knn(rows.astype(float), queries)[0])
    assert model.kneighbors(rows[:50])[0].dtype == np.float32
