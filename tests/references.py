"""Independent answers, shared by the tests and the benchmarks."""

import warnings
from contextlib import suppress
from itertools import combinations, pairwise

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import SVC


def standardised(X):
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, np.inf)


def brute_knn(X, queries, k, metric="euclidean", **params):
    own = queries is None
    a, b = np.asarray(X if own else queries, float), np.asarray(X, float)
    distances = -a @ b.T if metric == "inner_product" else cdist(a, b, metric, **params)
    if own:
        np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, 1), indices


def normalised(gram):
    means = gram.mean(axis=0)
    centred = gram - means - means[:, None] + means.mean()
    return centred / centred.diagonal().mean()


def feature_map(gram):
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-8 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def pair_problems(y):
    for a, b in combinations(np.unique(y), 2):
        rows = np.flatnonzero((y == a) | (y == b))
        yield rows, np.where(y[rows] == b, 1.0, -1.0)


def clarabel_skm(features, y, mu, C=1.0):
    """The primal problem, solved. `features` is a matrix, or one matrix for each kernel."""
    import cvxpy as cp

    blocks = isinstance(features, list)
    matrix, pairs = np.hstack(features) if blocks else features, list(pair_problems(y))
    w, b = cp.Variable((matrix.shape[1], len(pairs))), cp.Variable(len(pairs))
    if blocks:
        cuts = np.cumsum([0] + [block.shape[1] for block in features])
        t = cp.hstack([cp.norm(w[i:j], "fro") for i, j in pairwise(cuts)])
    else:
        t = cp.abs(w[:, 0]) if len(pairs) == 1 else cp.norm(w, axis=1)
    t = t / np.sqrt(len(pairs))
    loss = sum(
        cp.sum(cp.pos(1 - cp.multiply(signs, matrix[rows] @ w[:, p] + b[p])))
        for p, (rows, signs) in enumerate(pairs)
    )
    penalty = mu * cp.sum(t) + cp.sum_squares(cp.pos(t - mu)) / 2
    problem = cp.Problem(cp.Minimize(penalty + C * loss / len(pairs)))
    # On cones Clarabel's last steps sometimes break down, and shorter ones then get through.
    for fraction in (0.99, 0.9, 0.8, 0.7, 0.6, 0.5):
        with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
            problem.solve(solver="CLARABEL", max_step_fraction=fraction)
        if problem.status == cp.OPTIMAL:
            return problem
    raise RuntimeError("Clarabel did not solve the problem")


def weighted_svm(grams, weights, y, C, tol):
    """Each kernel's norm s, the loss and the duals' total, averaged over pairs of classes."""
    gram, results = np.tensordot(weights, grams, 1), []
    flat = grams.reshape(-1, len(y))
    for rows, signs in pair_problems(y):
        block = gram if len(rows) == len(y) else gram[np.ix_(rows, rows)]
        svm = SVC(C=C, kernel="precomputed", tol=tol).fit(block, signs)
        alpha = np.zeros(len(y))
        alpha[rows[svm.support_]] = svm.dual_coef_[0]
        products = (flat @ alpha).reshape(len(grams), -1)
        margins = signs * ((weights @ products)[rows] + svm.intercept_)
        loss = C * np.maximum(1 - margins, 0).sum()
        results.append((np.maximum(products @ alpha, 0), loss, np.abs(alpha).sum()))
    return [np.mean(part, axis=0) for part in zip(*results, strict=True)]


def alternate_rkm(grams, y, mu, C=1.0, tol=1e-4, svm_tol=1e-6):
    """Plain alternation from equal weights: the objective, the weights and the solves."""
    weights = np.ones(len(grams))
    for n_solves in range(1, 5000):
        norms, loss, _ = weighted_svm(grams, weights, y, C, svm_tol)
        squares = weights**2 * norms
        updated = (mu * squares + 1) / (mu**2 + mu + 1)
        if np.abs(updated / weights - 1).max() < tol:
            return (
                (1 / mu + 1 + mu) / 2 * np.log1p(mu * squares).sum() + loss,
                weights,
                n_solves,
            )
        weights = updated
    raise RuntimeError("plain alternation did not converge")


def skm_objective(lengths, mu, loss):
    return np.where(lengths <= mu, mu * lengths, (mu**2 + lengths**2) / 2).sum() + loss


def alternate_skm(grams, y, mu, C=1.0, tol=1e-3, svm_tol=1e-4, max_solves=5000):
    """The same for the SKM, up to a duality gap: the objective, the gap and the solves."""
    weights, n_solves, gap = np.ones(len(grams)), 0, np.inf
    while gap > tol and n_solves < max_solves:
        norms, loss, total = weighted_svm(grams, weights, y, C, svm_tol)
        lengths = weights * np.sqrt(norms)
        objective = skm_objective(lengths, mu, loss)
        gap = 1 - (total - np.maximum(norms - mu**2, 0).sum() / 2) / objective
        # The floor keeps dying weights out of the subnormal range, where arithmetic is slow.
        weights, n_solves = np.clip(lengths / mu, 1e-100, 1), n_solves + 1
    return objective, gap, n_solves


def svc_objective(model, X, y):
    """A two-class model's primal objective, from its public attributes."""
    from scipy.sparse import issparse

    coef = model.dual_coef_.toarray()[0] if issparse(model.dual_coef_) else model.dual_coef_[0]
    decisions = np.asarray(model.decision_function(X), float)
    square = coef @ (decisions[model.support_] - model.intercept_[0])
    signs = np.where(y == model.classes_[1], 1, -1)
    return square / 2 + model.C * np.maximum(1 - signs * decisions, 0).sum()
