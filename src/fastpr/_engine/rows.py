"""Turn users' tables into the layouts that the native loops read."""

from typing import Any, NamedTuple

import numpy as np

from fastpr._engine.runtime import core_for

type Matrix = Any  # a C-ordered array or a canonical CSR array, of float32 or float64

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# Between these magnitudes, no squared difference overflows or underflows in float32.
FLOAT32_RANGE = (1e-11, 1e15)
SPARSE_DENSITY = 0.15
BAND_VALUES = 2**21  # in a temporary array
MAX_DENSIFIED = 2**21  # values
PASS_VALUES = 2**16  # in one task of a pass over the rows
MAX_SPARSE_FLOAT32 = 256  # stored values in a row; longer sums lose too many digits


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


def check_rows(table: Any, name: str = "X", n_threads: int = 1) -> Checked:
    """Validate a table. The result may share memory with it, and must not be written."""
    return check_values(as_matrix(table, name), name, n_threads)


def check_values(matrix: Matrix, name: str, n_threads: int) -> Checked:
    values, core = stored_values(matrix), core_for(matrix.dtype)
    if len(values) < 8 * PASS_VALUES:
        smallest, largest = core.magnitudes(values)
    else:
        bands = np.empty((-(-len(values) // (4 * PASS_VALUES)), 2))
        core.Magnitudes(values, bands).run(len(values), 4 * PASS_VALUES, n_threads)
        smallest, largest = float(bands[:, 0].min()), float(bands[:, 1].max())
    if largest != largest:
        raise ValueError(f"{name} contains {'NaN' if np.isnan(values).any() else 'infinity'}.")
    return Checked(matrix, smallest, largest)


def float_type(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if dtype.type is np.float32 else FLOAT64


def as_matrix(table: Any, name: str = "X") -> Matrix:
    """All of `check_rows` but the pass that looks for NaN and infinity."""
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
    dtype = float_type(table.dtype)
    try:
        return to_csr(table, dtype) if is_sparse(table) else to_dense(table, dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a valid table of numbers: {error}") from error


def check_histograms(matrix: Matrix, name: str) -> None:
    if is_sparse(matrix):
        raise TypeError(f"The chi2 kernel needs dense input, but {name} is sparse.")
    if matrix.min() < 0:
        raise ValueError(f"The chi2 kernel needs non-negative values, but {name} has others.")


def to_dense(table: Any, dtype: np.dtype) -> np.ndarray:
    array = np.ascontiguousarray(table, dtype)
    return array if array.flags.aligned else array.copy()


def _is_canonical(table: Any) -> bool:
    """Whether a CSR table can be used as it is. SciPy's checks take several passes."""
    (n_rows, width), indices, indptr = table.shape, table.indices, table.indptr
    return (
        indices.dtype == indptr.dtype == np.int32
        and indptr.shape == (n_rows + 1,)
        and indices.shape == table.data.shape == (indptr[-1],)
        and width < 2**31
        and core_for(FLOAT64).inspect_csr(*row_arrays(table)[1:])
    )


def to_csr(table: Any, dtype: np.dtype) -> Matrix:
    from scipy.sparse import csr_array

    if is_sparse(table) and table.format == "csr" and _is_canonical(table):
        parts = (to_dense(table.data, dtype), table.indices, table.indptr)
        twin = csr_array(parts, shape=table.shape)
        twin.has_canonical_format = True
        return twin
    if is_sparse(table) and table.format in ("csr", "csc", "bsr"):
        # A twin, because the check may rebind arrays. It rules out wild reads.
        kind = csr_array if table.format == "csr" else type(table)
        table = kind((table.data, table.indices, table.indptr), shape=table.shape)
        table.check_format(full_check=True)
        if np.any(np.diff(table.indptr) < 0):
            raise ValueError("indptr must not decrease")
    elif is_sparse(table) and table.format == "coo":
        table = type(table)((table.data, table.coords), shape=table.shape)  # which checks them
    ready = type(table) is csr_array and table.dtype == dtype
    matrix = table if ready else csr_array(table, dtype=dtype)
    if is_sparse(table) and table.format == "lil":
        matrix.check_format(full_check=True)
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


def accurate_dtype(*tables: Checked) -> np.dtype:
    """The same, for results that promise a relative error."""
    if working_dtype(*tables) == FLOAT64:
        return FLOAT64
    lengths = [np.diff(t.matrix.indptr).max() for t in tables if is_sparse(t.matrix)]
    return FLOAT32 if min(lengths, default=0) <= MAX_SPARSE_FLOAT32 else FLOAT64


def check_pair(X: Any, Y: Any, n_threads: int, y_name: str = "Y") -> tuple[Checked, Checked]:
    """Validate two tables of the same width; None stands for the first again."""
    left = check_rows(X, "X", n_threads)
    if Y is None or Y is X:
        return left, left
    right = check_rows(Y, y_name, n_threads)
    if left.matrix.shape[1] != right.matrix.shape[1]:
        raise ValueError(
            f"X has {left.matrix.shape[1]} columns, but {y_name} has {right.matrix.shape[1]}."
        )
    return left, right


def converted(matrix: Matrix, dtype: np.dtype, sparse: bool) -> Matrix:
    if sparse and not is_sparse(matrix):
        return to_csr(matrix, dtype)
    return matrix if matrix.dtype == dtype else matrix.astype(dtype)


def alike(left: Matrix, right: Matrix, dtype: np.dtype) -> tuple[Matrix, Matrix]:
    """Both matrices in one type, and both sparse if either is."""
    sparse = is_sparse(left) or is_sparse(right)
    first = converted(left, dtype, sparse)
    return first, first if right is left else converted(right, dtype, sparse)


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
    """A copy. `columns` holds positions, none negative."""
    if not is_sparse(matrix):
        if matrix.size > PASS_VALUES and len(columns) > 8 and np.all(np.diff(columns) == 1):
            return np.array(matrix[:, columns[0] : columns[-1] + 1], order="C")
        return matrix.take(columns, axis=1)
    taken = matrix[:, columns]
    taken.sort_indices()
    return taken


def sample_rows(matrix: np.ndarray, count: int) -> np.ndarray:
    """Rows from all over the matrix, and the same ones every time."""
    return matrix[np.arange(count) * 2654435761 % len(matrix)]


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


def squared_norms(matrix: Matrix, n_threads: int = 1) -> np.ndarray:
    return _normalise(matrix, None, 1, n_threads)


def unit_rows(matrix: Matrix, n_threads: int, length: float = 1) -> tuple[Matrix, np.ndarray]:
    """The rows at one length, with NaNs in a zero row, and their former squared norms."""
    unit = matrix.copy() if is_sparse(matrix) else np.empty_like(matrix)
    return unit, _normalise(matrix, stored_values(unit), length, n_threads)


def directions(matrix: Matrix, n_threads: int) -> Matrix:
    """The rows at length 1, whatever their magnitude. A zero row stays zero."""
    unit, squares = unit_rows(matrix, n_threads)
    if not 1e-200 < squares.min() <= squares.max() < 1e200:
        unit = unit_rows(rescale_each_row(matrix), n_threads)[0]
        np.nan_to_num(stored_values(unit), copy=False)
    return unit


def rescale_each_row(matrix: Matrix) -> Matrix:
    """By powers of two, so that no square leaves the range."""
    largest = reduce_rows(np.maximum, matrix, np.abs(stored_values(matrix)))
    return scale_rows(matrix, np.ldexp(1.0, np.minimum(-np.frexp(largest)[1], 1000)))


def _normalise(
    matrix: Matrix, unit: np.ndarray | None, length: float, n_threads: int
) -> np.ndarray:
    squares = np.empty(matrix.shape[0])
    native = core_for(matrix.dtype).Normalising(native_rows(matrix), squares, unit, length)
    run_pass(native, matrix, n_threads)
    return squares


def run_pass(native: Any, matrix: Matrix, n_threads: int) -> None:
    """Run a native RowPass over the matrix."""
    n_rows = matrix.shape[0]
    native.run(n_rows, 1 + PASS_VALUES * n_rows // (n_rows + matrix.size), n_threads)


def row_arrays(matrix: Matrix) -> tuple:
    """Values, indices, indptr and width, as the native loops take them."""
    if not is_sparse(matrix):
        return matrix.reshape(-1), None, None, matrix.shape[1]
    indices = to_dense(matrix.indices, np.dtype(np.int32))
    return matrix.data, indices, to_dense(matrix.indptr, np.dtype(np.int64)), matrix.shape[1]


def native_rows(matrix: Matrix) -> Any:
    return core_for(matrix.dtype).Rows(*row_arrays(matrix))


def fastest_layout(matrix: Matrix) -> Matrix:
    """Dense or CSR, by the values alone, so that both forms of a table train the same model.

    The exception is a large sparse table, which is never made dense.
    """
    n_rows, width = matrix.shape
    if is_sparse(matrix) and n_rows * width > MAX_DENSIFIED:
        return matrix
    thin = width >= 48 and n_rows * width >= 2**15
    if thin:
        sample = stored_values(matrix[:: 1 + n_rows // 128])
        n_sampled = -(-n_rows // (1 + n_rows // 128)) * width
        thin = bool(np.count_nonzero(sample) <= SPARSE_DENSITY * n_sampled)
    if is_sparse(matrix) or not thin:
        return matrix.toarray() if is_sparse(matrix) and not thin else matrix
    from scipy.sparse import csr_array

    stored = np.flatnonzero(matrix != 0)
    indptr = stored.searchsorted(np.arange(0, matrix.size + 1, matrix.shape[1]))
    parts = (matrix.reshape(-1)[stored], stored % matrix.shape[1], indptr)
    return csr_array(parts, shape=matrix.shape)
