"""The two routes to a least-squares solution, and the test that chooses between them."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

MAX_CONDITION = 1e7  # of the normal equations, which then keep about nine digits
EPSILON = np.finfo(np.float64).eps


def safe_cholesky(gram: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """The upper factor, unless rounding errors in proportion to `sizes` would matter."""
    if not sizes.min() > 1e-280:
        return None
    units = np.sqrt(sizes)
    upper, failed = lapack.dpotrf(gram / np.outer(units, units).T, overwrite_a=True)
    if failed or lapack.dpocon(upper, 1.0)[0] < 1 / MAX_CONDITION:
        return None
    upper *= units
    return upper


def solve_by_svd(
    matrix: np.ndarray, targets: np.ndarray, alpha: float, offsets: np.ndarray, n_rows: float
) -> np.ndarray:
    """The solution of least norm, or with a ridge of `alpha`.

    The rank is judged against each column's own rounding noise, so units do not decide it.
    `offsets` has the norms of what centring took from the columns.
    """
    growth = 8 + np.sqrt(min(n_rows, 1e8)) + np.sqrt(max(matrix.shape))
    peaks = np.abs(matrix).max(axis=0)
    noise = EPSILON * (growth * peaks * np.linalg.norm(matrix / peaks, axis=0) + 2 * offsets)
    left, values, right = linalg.svd(matrix / noise, False, check_finite=False)
    rank = int((values > np.sqrt(matrix.shape[1])).sum())
    if rank == 0:
        return np.zeros((matrix.shape[1], targets.shape[1]))
    projected, values, right = left[:, :rank].T @ targets, values[:rank], right[:rank].T
    if alpha == 0 and rank == matrix.shape[1]:
        return right / noise[:, None] @ (projected / values[:, None])
    # Back in the columns' own units, the design has full row rank. Large rows go first,
    # which keeps the factorisation accurate for each row on its own scale.
    order = np.argsort(-noise, kind="stable")
    basis, triangle, pivots = linalg.qr(
        (right * noise[:, None] * values)[order], mode="economic", pivoting=True
    )
    if alpha:
        stacked = np.vstack([triangle.T, np.sqrt(alpha) * np.eye(rank)])
        outer, inner = linalg.qr(stacked, mode="economic")
        coordinates = linalg.solve_triangular(inner, outer[:rank].T @ projected[pivots])
    else:
        coordinates = linalg.solve_triangular(triangle, projected[pivots], "T")
    return (basis @ coordinates)[np.argsort(order)]
