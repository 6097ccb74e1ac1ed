"""What every one-against-one kernel classifier shares: layouts, decisions and votes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastpr._engine.rows import is_sparse
from fastpr._native.voting import tally
from fastpr._solver.duals import Duals, class_pairs

MAX_DECISIONS = 2**22  # held at once, which matters with many classes

# Is given a range of the rows, and returns their decisions for all pairs, less intercepts.
type Decide = Callable[[slice], np.ndarray]


def set_support(model: Any, duals: Duals, labels: np.ndarray, intercepts: np.ndarray) -> None:
    """Set the fitted attributes that describe the duals, in scikit-learn's layout."""
    n_classes = len(model.classes_)
    used = duals.alpha.nonzero()[0]
    rows = duals.rows[used]
    is_support = np.zeros(len(labels), bool)
    is_support[rows] = True
    support = is_support.nonzero()[0]
    support = support[labels[support].argsort(kind="stable")]
    column_of = np.zeros(len(labels), np.int64)
    column_of[support] = np.arange(len(support))

    first, second = class_pairs(n_classes)[duals.offsets.searchsorted(used, "right") - 1].T
    # With two classes scikit-learn counts the second as positive; with more, the first.
    sign = -1.0 if n_classes == 2 else 1.0
    model.dual_coef_ = np.zeros((n_classes - 1, len(support)))
    opponents = np.where(labels[rows] == first, second - 1, first)
    model.dual_coef_[opponents, column_of[rows]] = sign * duals.alpha[used]
    model.intercept_ = sign * intercepts
    model.support_ = support.astype(np.int32)
    model.n_support_ = np.bincount(labels[support], minlength=n_classes).astype(np.int32)


def pair_coefficients(dual_coef: Any, n_support: np.ndarray) -> Any:
    """`dual_coef_` as a vector, or as a CSR matrix of support vectors by pairs."""
    n_classes = len(n_support)
    dual_coef = dual_coef.toarray() if is_sparse(dual_coef) else dual_coef
    if n_classes == 2:
        return np.ascontiguousarray(dual_coef[0])
    vectors, opponents = dual_coef.T.nonzero()
    own = np.arange(n_classes).repeat(n_support)[vectors]
    other = opponents + (opponents >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    pairs = first * (2 * n_classes - first - 3) // 2 + second - 1
    indptr = vectors.searchsorted(np.arange(dual_coef.shape[1] + 1))
    shape = (dual_coef.shape[1], n_classes * (n_classes - 1) // 2)
    matrix = csr_array((dual_coef[opponents, vectors], pairs, indptr), shape=shape)
    matrix.indices, matrix.indptr = pairs, indptr  # the native loop wants 64 bits
    return matrix


def class_scores(model: Any, decide: Decide, n_rows: int, kind: str) -> np.ndarray:
    """`scores_from` the decisions of all rows."""
    step, parts = max(64, MAX_DECISIONS // len(model.intercept_)), []
    for start in range(0, n_rows, step):
        decisions = decide(slice(start, min(start + step, n_rows)))
        decisions += model.intercept_
        if not np.isfinite(decisions).all():
            raise ValueError("The kernel overflows on X; its values are too large.")
        parts.append(scores_from(decisions, len(model.classes_), kind))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def scores_from(decisions: np.ndarray, n_classes: int, kind: str) -> np.ndarray:
    """Scores by pair ("ovo") or by class ("ovr", "votes"); with two classes, one score."""
    if decisions.shape[1] == 1 and n_classes <= 2:
        return decisions[:, 0]
    if kind == "ovo":
        return decisions
    if 2 * decisions.shape[1] != n_classes * (n_classes - 1):
        raise ValueError("intercept_ needs one value for each pair of classes.")
    tallies = np.zeros((2, len(decisions), n_classes))
    tally(np.ascontiguousarray(decisions), tallies)
    return tallies[0 if kind == "votes" else 1]


def winners(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    if scores.size == 1:  # a tenth of the time of the general line
        return classes[1:2].copy() if scores.item() > 0 else classes[:1].copy()
    return classes.take(scores > 0 if scores.ndim == 1 else scores.argmax(1))


def classes_at(classes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """May return `positions` itself, since the usual labels 0, 1, 2, ... need no look-up."""
    if classes.dtype == positions.dtype and np.array_equal(classes, range(len(classes))):
        return positions
    return classes.take(positions)
