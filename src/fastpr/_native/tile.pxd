"""The register tile: a few rows against a few vectors of packed rows."""

from libc.stdint cimport int32_t, int64_t

from fastpr._native.codes cimport *
from fastpr._native.forms cimport positive_power
from fastpr._native.simd cimport *

cdef enum:
    TILE_ROWS = 6
    PANEL = LANES * TILE_VECTORS
    SPARSE_VECTORS = 8


cdef inline vec step(Measure measure, double power, vec total, vec a, vec b) noexcept nogil:
    """Add one column's term. Differences are taken first, so nothing cancels."""
    if measure == DOT or measure == PAIRED:
        return vfma(a, b, total)
    # Some processors add and multiply on separate pipes, and multiplying by 1 uses both.
    if measure == LESSER:
        if TILE_VECTORS == 2:  # 16 registers, with none to spare for the 1
            return total + vmin(a, b)
        return vfma(vmin(a, b), splat(1), total)
    cdef vec difference = a - b
    if measure == SQUARED:
        return vfma(difference, difference, total)
    if measure == ABSOLUTE:
        return vfma(vabs(difference), splat(1), total)
    if measure == LARGEST:
        return vmax(total, vabs(difference))
    if measure == UNEQUAL:
        return where_greater(vabs(difference), splat(0), total + splat(1), total)
    if measure == CHI_SQUARED:
        return total + difference * difference / vmax(a + b, splat(SMALLEST))
    return total + positive_power(vabs(difference), power)


cdef inline vec overlap_step(Measure measure, vec total, vec a, vec b) noexcept nogil:
    """Add step(a, b) - step(a, 0) - step(0, b), which is zero unless both are stored."""
    if measure == DOT:
        return vfma(a, b, total)
    if measure == SQUARED:
        return vfma(a * splat(-2), b, total)
    return total + (vabs(a - b) - (vabs(a) + vabs(b)))


cdef inline void add_column(
    Measure measure, double power, int n_vectors, vec (*totals)[TILE_VECTORS],
    const real** rows, Py_ssize_t column, const real* panel, Py_ssize_t panel_stride,
) noexcept nogil:
    cdef vec packed[TILE_VECTORS]
    cdef vec value
    cdef Py_ssize_t r, v
    for v in range(n_vectors):
        packed[v] = load(panel + column * panel_stride + v * LANES)
    for r in range(TILE_ROWS):
        value = splat(rows[r][column])
        for v in range(n_vectors):
            totals[r][v] = step(measure, power, totals[r][v], value, packed[v])


cdef inline void add_column_pair(
    int n_vectors, vec (*totals)[TILE_VECTORS], const real** rows, Py_ssize_t column,
    const real* panel, Py_ssize_t panel_stride,
) noexcept nogil:
    """Add (a0 + b1)(a1 + b0) = a0 b0 + a1 b1 + a0 a1 + b0 b1 (Winograd, 1968)."""
    cdef vec first, second
    cdef Py_ssize_t r, v
    for v in range(n_vectors):
        forget_loads()
        first = load(panel + column * panel_stride + v * LANES)
        second = load(panel + (column + 1) * panel_stride + v * LANES)
        for r in range(TILE_ROWS):
            totals[r][v] = vfma(
                splat(rows[r][column]) + second,
                splat(rows[r][column + 1]) + first,
                totals[r][v],
            )
    forget_loads()


cdef inline void dense_tile(
    Measure measure,
    double power,
    int n_vectors,
    const real** rows,
    const real* panel,
    Py_ssize_t panel_stride,
    const int64_t* columns,
    Py_ssize_t depth,
    real* out,
    Py_ssize_t out_stride,
    bint add_to_out,
) noexcept nogil:
    """Sum `measure` over `columns`. `measure` and `n_vectors` must be constants.

    PAIRED needs consecutive columns, and takes the last two of every three together.
    """
    cdef vec totals[TILE_ROWS][TILE_VECTORS]
    cdef vec value
    cdef const real* own[TILE_ROWS]  # a copy that can stay in registers
    cdef Py_ssize_t r, v, k, first = columns[0], n_triples = depth // 3 * (measure == PAIRED)
    for r in range(TILE_ROWS):
        own[r] = rows[r]
        for v in range(n_vectors):
            totals[r][v] = splat(0)
    for k in range(n_triples):
        add_column(DOT, 0, n_vectors, totals, own, first + 3 * k, panel, panel_stride)
        add_column_pair(n_vectors, totals, own, first + 3 * k + 1, panel, panel_stride)
    for k in range(3 * n_triples, depth):
        add_column(measure, power, n_vectors, totals, own, columns[k], panel, panel_stride)
    if add_to_out:
        for r in range(TILE_ROWS):
            for v in range(n_vectors):
                value = load(out + r * out_stride + v * LANES)
                if measure == LARGEST:
                    totals[r][v] = vmax(totals[r][v], value)
                else:
                    totals[r][v] = totals[r][v] + value
    for r in range(TILE_ROWS):
        for v in range(n_vectors):
            store(out + r * out_stride + v * LANES, totals[r][v])


cdef inline void sparse_tile(
    Measure measure,
    int n_vectors,
    const real* values,
    const int32_t* slots,
    Py_ssize_t depth,
    const real* panel,
    Py_ssize_t panel_stride,
    real* out,
) noexcept nogil:
    """Add one sparse row's overlap with a panel to `out`."""
    cdef vec totals[SPARSE_VECTORS]
    cdef vec value
    cdef const real* packed
    cdef Py_ssize_t v, k
    for v in range(n_vectors):
        totals[v] = load(out + v * LANES)
    for k in range(depth):
        value = splat(values[k])
        packed = panel + slots[k] * panel_stride
        for v in range(n_vectors):
            totals[v] = overlap_step(measure, totals[v], value, load(packed + v * LANES))
    for v in range(n_vectors):
        store(out + v * LANES, totals[v])


cdef inline void byte_tile(
    int n_vectors,
    const real** rows,
    const real* panel,
    Py_ssize_t panel_stride,
    Py_ssize_t depth,
    real* out,
    Py_ssize_t out_stride,
) noexcept nogil:
    """Dot products of `depth` words of codes, plus the bias that follows each row's words."""
    cdef tally totals[TILE_ROWS][TILE_VECTORS]
    cdef tally packed[TILE_VECTORS]
    cdef tally word
    cdef Py_ssize_t r, v, k
    for r in range(TILE_ROWS):
        word = tally_splat(rows[r] + depth)
        for v in range(n_vectors):
            totals[r][v] = word + tally_load(panel + depth * panel_stride + v * LANES)
    for k in range(depth):
        for v in range(n_vectors):
            packed[v] = tally_load(panel + k * panel_stride + v * LANES)
        for r in range(TILE_ROWS):
            word = tally_splat(rows[r] + k)
            for v in range(n_vectors):
                totals[r][v] = byte_dot(totals[r][v], word, packed[v])
    for r in range(TILE_ROWS):
        for v in range(n_vectors):
            store(out + r * out_stride + v * LANES, tally_to_vec(totals[r][v]))
