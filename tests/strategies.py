"""Tables with shapes around the tile's edges, in the forms that users hold them."""

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import strategies as st

EDGES = [1, 2, 3, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 49, 63, 64, 65, 97, 129, 257]
sizes = st.sampled_from(EDGES)
dtypes = st.sampled_from([np.float32, np.float64])
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def _unaligned(X):
    view = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    return view


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


ARRAY_LAYOUTS = {
    "read-only": _read_only,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": _unaligned,
}
# These keep small whole numbers exactly.
OTHER_FORMS = {
    "integer": lambda X: X.astype(np.int16),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}
layouts = st.sampled_from(list(ARRAY_LAYOUTS.values()))

KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "offset": lambda rng, shape: rng.normal(size=shape) + 1000,
    "binary": lambda rng, shape: rng.integers(0, 2, shape),
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    "uneven": lambda rng, shape: rng.normal(size=shape) * np.geomspace(1, 1e-3, shape[1]),
    "clusters": lambda rng, shape: (
        rng.normal(size=shape) + 1e4 * rng.integers(0, 2, (shape[0], 1))
    ),
    "repeats": lambda rng, shape: rng.normal(size=(4, shape[1]))[rng.integers(0, 4, shape[0])],
}
kinds = st.sampled_from(list(KINDS.values()))
