"""Optimisers for the SVM dual and the selective machines. They know no estimator."""
