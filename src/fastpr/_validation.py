"""Input checks that the estimators share."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from fastpr._engine.rows import (
    Checked,
    Matrix,
    as_matrix,
    check_values,
    is_sparse,
    refuse_masked,
)
from fastpr._engine.runtime import thread_count


def check_input(estimator: Any, X: Any, *, reset: bool, sparse: bool = True) -> Checked:
    """Validate `X`, and record (`reset`) or compare its width and column names."""
    matrix = input_matrix(estimator, X, reset=reset, sparse=sparse)
    n_threads = thread_count(estimator.n_jobs) if matrix.size > 2**19 else 1
    return check_values(matrix, "X", n_threads)


def input_matrix(estimator: Any, X: Any, *, reset: bool, sparse: bool = True) -> Matrix:
    """The same, for a caller that finds NaN and infinity in a pass of its own."""
    # scikit-learn's checks take longer than a small prediction, so plain arrays skip them.
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    if plain and "feature_names_in_" not in vars(estimator):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if getattr(estimator, "n_features_in_", None) == X.shape[1]:
            return as_matrix(X)
    refuse_masked(X, "X")
    if not reset:
        check_is_fitted(estimator)
    if is_sparse(X) and sparse and X.ndim == 2 and 0 not in X.shape:
        values = X
    elif (
        hasattr(X, "columns") and (values := np.asarray(X)).dtype.kind in "biuf" and values.size
    ):
        pass
    else:
        return as_matrix(validate_data(estimator, X, reset=reset))
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return as_matrix(values)


def check_target(estimator: Any, y: Any, n_rows: int, multioutput: bool = False) -> np.ndarray:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    refuse_masked(y, "y")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuU":
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        y = y if multioutput else column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}."
        )
    return y


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's position among them."""
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    if y.dtype.kind in "iu" and len(y) > 256 and y.min() >= 0 and y.max() < len(y):
        seen = np.bincount(y.astype(np.int64, copy=False)) > 0  # which needs no sort
        labels = y.astype(np.int64) if seen.all() else (seen.cumsum() - 1)[y]
        return seen.nonzero()[0].astype(y.dtype), labels
    return np.unique(y, return_inverse=True)


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    refuse_masked(sample_weight, "sample_weight")
    weights = _check_sample_weight(
        sample_weight, np.empty((n_rows, 0)), dtype=np.float64, ensure_non_negative=True
    )
    weights = np.ascontiguousarray(weights)
    if not weights.any():
        raise ValueError("Every sample weight is zero; at least one must be non-zero.")
    return weights


class Targets(NamedTuple):
    classes: np.ndarray
    labels: np.ndarray  # positions in `classes`; 0 for an absent row
    sample_weights: np.ndarray  # 0 for an absent row
    class_weights: np.ndarray

    @property
    def row_weights(self) -> np.ndarray:
        return self.sample_weights * self.class_weights[self.labels]


def check_targets(
    estimator: Any, y: Any, n_rows: int, sample_weight: Any, class_weight: Any = None
) -> Targets:
    """Rows without weight count as absent, and so does a class that has only such rows."""
    classes, labels = encode_labels(check_target(estimator, y, n_rows))
    weights = check_weights(sample_weight, n_rows)
    totals = np.bincount(labels, weights)
    class_weights = np.ones(len(classes))
    if isinstance(class_weight, dict):
        class_weights = compute_class_weight(class_weight, classes=classes, y=classes)
        if not np.all((class_weights >= 0) & np.isfinite(class_weights)):
            raise ValueError("class_weight must hold finite, non-negative numbers.")
    present = (totals > 0) & (class_weights > 0)
    if present.sum() < 2:
        raise ValueError(
            "The number of classes has to be greater than one; "
            f"got {present.sum()} class with positive weight."
        )
    if class_weight == "balanced":
        class_weights[present] = totals.sum() / (present.sum() * totals[present])
    if not present.all():
        weights = weights * present[labels]
        labels = np.where(present, present.cumsum() - 1, 0)[labels]
    return Targets(classes[present], labels, weights, class_weights[present])


def check_chunk(
    estimator: Any, y: Any, n_rows: int, sample_weight: Any, classes: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `partial_fit`: all the classes, and this chunk's labels and weights."""
    known = getattr(estimator, "_all_classes", None)
    if classes is None and known is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    classes = known if classes is None else np.unique(classes)
    if known is not None and not np.array_equal(classes, known):
        raise ValueError(f"classes={classes} is not the same as on the last call: {known}.")
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")
    seen, labels = encode_labels(check_target(estimator, y, n_rows))
    if not np.isin(seen, classes).all():
        raise ValueError(
            f"y has labels that are not in classes: {np.setdiff1d(seen, classes)}."
        )
    return classes, classes.searchsorted(seen)[labels], check_weights(sample_weight, n_rows)
