"""Generated data."""

from numbers import Integral
from typing import Any

import numpy as np

N_FEATURES = 100
DIRECTION = (0.8, 0.75, 0.7, 0.65, 0.6)


def make_hypercubes(
    n_samples: int = 100, *, random_state: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the two classes of the experiment of Mottl, Tatarchuk and Eliseev (2008).

    Each is uniform in a unit cube in 100 dimensions. The cubes touch along the plane
    ``<a, x> = 0``, where ``a = (0.8, 0.75, 0.7, 0.65, 0.6, 0, ..., 0)``, so only the first
    five columns tell the classes apart.

    Parameters
    ----------
    n_samples : int, default=100
        Half of them, in random order, are of each class.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    X : ndarray of shape (n_samples, 100)
    y : ndarray of shape (n_samples,)
        -1 or 1: the sign of ``<a, x>``.
    """
    if not isinstance(n_samples, Integral) or n_samples < 2:
        raise ValueError(f"n_samples must be an integer of at least 2, got {n_samples!r}.")
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    rng = np.random.default_rng(random_state)
    y = rng.permutation(np.arange(n_samples) % 2 * 2 - 1)
    X = rng.uniform(-0.5, 0.5, (n_samples, N_FEATURES))
    X[:, 0] = y * (0.5 - X[:, 0])
    # Reflecting in the plane normal to this takes the first axis to the direction of a.
    normal = np.eye(len(DIRECTION))[0] - DIRECTION / np.linalg.norm(DIRECTION)
    leading = X[:, : len(normal)]
    leading -= np.outer(leading @ normal, 2 * normal / (normal @ normal))
    return X, y
