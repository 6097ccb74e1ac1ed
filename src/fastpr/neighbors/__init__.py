"""Estimators on the exact nearest neighbours."""

from fastpr.neighbors.predictors import KNeighborsClassifier, KNeighborsRegressor
from fastpr.neighbors.search import KNeighborsTransformer, NearestNeighbors

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
]

# Pickles name this package, so that the files within it are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
