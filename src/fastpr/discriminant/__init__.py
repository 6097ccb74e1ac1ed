"""Classifiers that take the class with the largest discriminant function."""

from fastpr.discriminant.least_squares import LeastSquaresClassifier
from fastpr.discriminant.templates import NearestCentroid

__all__ = ["LeastSquaresClassifier", "NearestCentroid"]

# Pickles name this package, so that the files within it are free to move.
LeastSquaresClassifier.__module__ = NearestCentroid.__module__ = __name__
