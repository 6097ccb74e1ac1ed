"""Turn users' tables into the layouts that the native loops read."""

from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.runtime import core_for

Matrix = Any  # a C-ordered array or a canonical CSR array, of float32 or float64

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# Between these magnitudes, no squared difference overflows or underflows in float32.
FLOAT32_RANGE = (1e-11, 1e15)
SPARSE_DENSITY = 0.15


class Checked(NamedTuple):
    """A finite matrix, with its smallest non-zero and its largest magnitude."""

    matrix: Matrix
    smallest: float
    largest: float


def is_sparse(table: Any) -> bool:
    return type(table) is not np.ndarray and hasattr(type(table), "tocsr")


def stored_values(matrix: Matrix) -> np.ndarray:
    return matrix.data if is_sparse(matrix) else matrix.reshape(-1)


def refuse_masked(table: Any, name: str) -> None:
    """Converting a masked array would silently use the values under the mask."""
    if isinstance(table, np.ndarray) and hasattr(table, "mask") and np.any(table.mask):
        raise ValueError(f"{name} has masked values; fill them or drop their rows.")


def check_rows(table: Any, name: str = "X") -> Checked:
    """Validate a table. The result may share memory with it, and must not be written."""
    refuse_masked(table, name)
    if not is_sparse(table):
        table = np.asarray(table)
    if table.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with one row for each object, but has shape {table.shape}."
        )
    if 0 in table.shape:
        missing = "rows" if table.shape[0] == 0 else "columns"
        raise ValueError(f"{name} has no {missing}: its shape is {table.shape}.")
    if table.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, but has dtype {table.dtype}.")
    dtype = FLOAT32 if table.dtype.type is np.float32 else FLOAT64
    try:
        matrix = to_csr(table, dtype) if is_sparse(table) else to_dense(table, dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a valid table of numbers: {error}") from error
    values = stored_values(matrix)
    smallest, largest = core_for(dtype).magnitudes(values)
    if largest != largest:
        raise ValueError(f"{name} contains {'NaN' if np.isnan(values).any() else 'infinity'}.")
    return Checked(matrix, smallest, largest)


def to_dense(table: Any, dtype: np.dtype) -> np.ndarray:
    array = np.ascontiguousarray(table, dtype)
    return array if array.flags.aligned else array.copy()


def to_csr(table: Any, dtype: np.dtype) -> Matrix:
    from scipy.sparse import csr_array

    if is_sparse(table) and table.format in ("csr", "csc", "bsr"):
        # A twin, because the check may rebind arrays. It rules out wild reads.
        table = type(table)((table.data, table.indices, table.indptr), shape=table.shape)
        table.check_format(full_check=True)
        if np.any(np.diff(table.indptr) < 0):
            raise ValueError("indptr must not decrease")
    matrix = csr_array(table, dtype=dtype)
    if matrix.shape[1] >= 2**31:
        raise ValueError("sparse input is limited to 2**31 - 1 columns")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = to_dense(matrix.data, dtype)
    return matrix


def result_dtype(*tables: Checked) -> np.dtype:
    return FLOAT32 if all(t.matrix.dtype == FLOAT32 for t in tables) else FLOAT64


def working_dtype(*tables: Checked) -> np.dtype:
    """The result's type, unless float32 could overflow or underflow on the way."""
    low, high = FLOAT32_RANGE
    safe = all(low <= table.smallest and table.largest <= high for table in tables)
    return result_dtype(*tables) if safe else FLOAT64


def check_pair(X: Any, Y: Any, y_name: str = "Y") -> tuple[Checked, Checked]:
    """Validate two tables of the same width; None stands for the first again."""
    left = check_rows(X)
    if Y is None or Y is X:
        return left, left
    right = check_rows(Y, y_name)
    if left.matrix.shape[1] != right.matrix.shape[1]:
        raise ValueError(
            f"X has {left.matrix.shape[1]} columns, but {y_name} has {right.matrix.shape[1]}."
        )
    return left, right


def alike(left: Matrix, right: Matrix, dtype: np.dtype) -> tuple[Matrix, Matrix]:
    """Both matrices in one type, and both sparse if either is."""
    sparse = is_sparse(left) or is_sparse(right)

    def convert(matrix: Matrix) -> Matrix:
        if sparse and not is_sparse(matrix):
            return to_csr(matrix, dtype)
        return matrix.astype(dtype, copy=False)

    converted = convert(left)
    return converted, converted if right is left else convert(right)


def scale_rows(matrix: Matrix, factors: np.ndarray) -> Matrix:
    """A copy with each row multiplied by its factor, rounded once."""
    scaled = matrix.copy() if is_sparse(matrix) else np.empty_like(matrix)
    if is_sparse(matrix):
        scaled.data *= np.repeat(factors, np.diff(matrix.indptr))
    else:
        np.multiply(matrix, factors[:, None], out=scaled, casting="same_kind")
    return scaled


def scale_columns(matrix: Matrix, factors: np.ndarray) -> Matrix:
    if not is_sparse(matrix):
        return matrix * factors
    parts = (matrix.data * factors[matrix.indices], matrix.indices, matrix.indptr)
    return type(matrix)(parts, shape=matrix.shape)


def take_columns(matrix: Matrix, columns: np.ndarray) -> Matrix:
    if not is_sparse(matrix):
        return matrix.take(columns, axis=1)
    taken = matrix[:, columns]
    taken.sort_indices()
    return taken


def transposed(matrix: Matrix) -> Matrix:
    return matrix.T.tocsr() if is_sparse(matrix) else np.ascontiguousarray(matrix.T)


def reduce_rows(ufunc: np.ufunc, matrix: Matrix, values: np.ndarray) -> np.ndarray:
    """Reduce `values`, which are laid out like the matrix's own, by row; 0 if empty."""
    if not is_sparse(matrix):
        return ufunc.reduce(values.reshape(matrix.shape), axis=1)
    filled = np.diff(matrix.indptr) > 0
    result = np.zeros(matrix.shape[0], values.dtype)
    result[filled] = ufunc.reduceat(values, matrix.indptr[:-1][filled])
    return result


def squared_norms(matrix: Matrix) -> np.ndarray:
    if is_sparse(matrix):
        return reduce_rows(np.add, matrix, np.square(matrix.data, dtype=FLOAT64))
    return np.einsum("ij,ij->i", matrix, matrix, dtype=FLOAT64)


def native_rows(matrix: Matrix) -> Any:
    core = core_for(matrix.dtype)
    if not is_sparse(matrix):
        return core.Rows(matrix.reshape(-1), matrix.shape[1])
    return core.Rows(
        matrix.data,
        matrix.shape[1],
        to_dense(matrix.indices, np.dtype(np.int32)),
        to_dense(matrix.indptr, np.dtype(np.int64)),
    )


def thinned(matrix: Matrix) -> Matrix:
    """As CSR, if it has so many zeros that the sparse tile is the faster one."""
    if is_sparse(matrix) or matrix.shape[1] < 48 or matrix.shape[0] < 512:
        return matrix
    sample = matrix[:: len(matrix) // 128]
    if np.count_nonzero(sample) > SPARSE_DENSITY * sample.size:
        return matrix
    from scipy.sparse import csr_array

    stored = np.flatnonzero(matrix != 0)
    indptr = stored.searchsorted(np.arange(0, matrix.size + 1, matrix.shape[1]))
    parts = (matrix.reshape(-1)[stored], stored % matrix.shape[1], indptr)
    return csr_array(parts, shape=matrix.shape)
