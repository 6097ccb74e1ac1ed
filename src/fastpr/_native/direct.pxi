# All values between two plain arrays in one call, for jobs too small or too thin to repay a
# sweep's set-up and its tile of several rows. Terms are those of `Exact`, in its order.

from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_FromStringAndSize

# Values, and sums, that lie within these factors of 1 have met no overflow or underflow.
cdef double VALUE_RANGE = 1e100, SUM_RANGE = 1e280

cdef struct Plain:
    # A C-ordered matrix of float32 if `single`, and else of float64.
    void* values  # NULL if the array is laid out otherwise
    Py_ssize_t n_rows
    Py_ssize_t width
    bint single


cdef struct Pairs:
    void* direct
    Plain few, many, out
    Py_ssize_t few_step, many_step  # in `out`
    Py_ssize_t task_rows
    real* packed_few
    bint refused


cdef Plain plain(array) except *:
    """The caller must keep the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef Plain result = Plain(view.buf, view.shape[0], view.shape[1], view.itemsize == 4)
    if <size_t>view.buf % view.itemsize or not PyBuffer_IsContiguous(&view, b"C"):
        result.values = NULL
    PyBuffer_Release(&view)
    return result


cdef inline void put(Plain out, Py_ssize_t at, double value) noexcept nogil:
    if out.single:
        (<float*>out.values)[at] = value
    else:
        (<double*>out.values)[at] = value


cdef inline void pack_plain(Plain table, Py_ssize_t first, real* panel) noexcept nogil:
    """A vector of rows from `first` on, padded with the table's last."""
    cdef const char* rows[LANES]
    cdef Py_ssize_t i, row_bytes = table.width * (4 if table.single else 8)
    for i in range(LANES):
        rows[i] = <const char*>table.values + min(first + i, table.n_rows - 1) * row_bytes
    if table.single:
        pack_singles(<const float**>rows, table.width, panel, LANES)
    else:
        pack_vector(<const real**>rows, table.width, panel, LANES)


cdef bint in_range(const real* panel, Py_ssize_t depth) noexcept nogil:
    cdef double seen[2]
    find_magnitudes(panel, depth * LANES, seen)
    return seen[0] >= 1 / VALUE_RANGE and seen[1] <= VALUE_RANGE


cdef inline bint is_extreme(vec sums) noexcept nogil:
    cdef vec size = vabs(sums)
    return not_greater(size, splat(1 / SUM_RANGE)) | not_greater(splat(SUM_RANGE), size)


cdef void centre_lanes(real* panel, Py_ssize_t depth) noexcept nogil:
    """Going by way of the first column makes a constant row exactly zero."""
    cdef vec origin = load(panel), mean = splat(0)
    cdef Py_ssize_t k
    for k in range(depth):
        mean = mean + (load(panel + k * LANES) - origin)
    mean = mean / splat(depth)
    for k in range(depth):
        store(panel + k * LANES, load(panel + k * LANES) - origin - mean)


cdef bint normalise_lanes(real* panel, Py_ssize_t depth) noexcept nogil:
    """False if a row has no direction, or an extreme length."""
    cdef vec squares = splat(0)
    cdef Py_ssize_t k
    for k in range(depth):
        squares = vfma(load(panel + k * LANES), load(panel + k * LANES), squares)
    cdef vec factor = splat(1) / vsqrt(squares)
    for k in range(depth):
        store(panel + k * LANES, load(panel + k * LANES) * factor)
    return not is_extreme(squares)


cdef void flag_lanes(real* panel, Py_ssize_t depth) noexcept nogil:
    """Ones for the values that are not zero, and after them their count."""
    cdef vec flag, count = splat(0)
    cdef Py_ssize_t k
    for k in range(depth):
        flag = step(UNEQUAL, 0, splat(0), load(panel + k * LANES), splat(0))
        store(panel + k * LANES, flag)
        count = count + flag
    store(panel + depth * LANES, count)


cdef inline void sum_columns(
    Measure measure, double power, int n_vectors, vec* totals, const real* row, real** panels,
    Py_ssize_t depth,
) noexcept nogil:
    cdef Py_ssize_t k, v
    cdef vec a, b, square
    cdef vec poison[TILE_VECTORS]  # for the measures that would hide a NaN
    for v in range(n_vectors):
        poison[v] = splat(0)
    for k in range(depth):
        a = splat(row[k * LANES])
        for v in range(n_vectors):
            b = load(panels[v] + k * LANES)
            if measure == SQUARED:  # `step` would fuse this; the two forms use different pipes
                square = (a - b) * (a - b)
                totals[v] = vfma(square, splat(1), totals[v]) if v % 2 else totals[v] + square
            else:
                totals[v] = step(measure, power, totals[v], a, b)
            if measure > ABSOLUTE:
                poison[v] = vfma(a - b, splat(0), poison[v])
    for v in range(n_vectors * (measure > ABSOLUTE)):
        totals[v] = totals[v] + poison[v]


cdef inline void sum_whitened(
    const double[:, ::1] whitener, vec* totals, const real* row, real** panels
) noexcept nogil:
    cdef vec components[TILE_VECTORS]
    cdef Py_ssize_t r, k, v
    for r in range(whitener.shape[0]):
        for v in range(TILE_VECTORS):
            components[v] = splat(0)
        for k in range(whitener.shape[1]):
            for v in range(TILE_VECTORS):
                components[v] = vfma(
                    splat(row[k * LANES]) - load(panels[v] + k * LANES),
                    splat(whitener[r, k]),
                    components[v],
                )
        for v in range(TILE_VECTORS):
            totals[v] = vfma(components[v], components[v], totals[v])


@cython.final
cdef class Direct:
    """A measure and a form, for the float64 module. Rows may first be centred, and brought
    to length 1.
    """

    cdef Measure measure
    cdef Form form
    cdef Shape shape
    cdef double power
    cdef bint centred, unit
    cdef const double[:, ::1] whitener

    def __init__(self, kernel, unit=False, centred=False, power=1, whitener=None):
        self.measure, self.form = kernel.measure, kernel.form
        self.shape = Shape(kernel.gamma, kernel.coef0, kernel.degree)
        self.unit, self.centred, self.power, self.whitener = unit, centred, power, whitener

    def fill(self, X, Y, out, Py_ssize_t task_rows, int n_threads):
        """False for an unusual layout or value. A task takes about `task_rows` of the many."""
        cdef Plain left = plain(X), right = plain(Y)
        if left.values == NULL or right.values == NULL:
            return False
        task_rows = (task_rows // PANEL + 1) * PANEL
        cdef Pairs job = Pairs(
            <void*>self, left, right, plain(out), right.n_rows, 1, task_rows, NULL, False
        )
        if left.n_rows > right.n_rows:
            job.few, job.many, job.few_step, job.many_step = right, left, 1, right.n_rows
        if self.measure == MAHALANOBIS and self.whitener.shape[1] != left.width:
            return False
        cdef Py_ssize_t v, size = (left.width + 1) * LANES, n_vectors
        n_vectors = whole_vectors(job.few.n_rows) // LANES
        room = PyBytes_FromStringAndSize(NULL, n_vectors * size * sizeof(real))
        job.packed_few = <real*><char*>room
        for v in range(n_vectors):
            if not self.read(job.few, v * LANES, job.packed_few + v * size):
                return False
        run_tasks(
            direct_task, &job, (job.many.n_rows + task_rows - 1) // task_rows, n_threads,
            TILE_VECTORS * size * sizeof(real),
        )
        return not job.refused

    cdef bint read(self, Plain table, Py_ssize_t first, real* panel) noexcept nogil:
        """Pack and prepare a vector of rows; False if they are unusual."""
        pack_plain(table, first, panel)
        if self.measure == JACCARD:
            if not in_range(panel, table.width):
                return False
            flag_lanes(panel, table.width)
        if self.centred:
            centre_lanes(panel, table.width)
        return not self.unit or normalise_lanes(panel, table.width)

    cdef inline void sum_pairs(
        self, int n_vectors, vec* out, const real* row, real** panels, Py_ssize_t depth
    ) noexcept nogil:
        cdef vec totals[TILE_VECTORS]
        cdef Py_ssize_t v
        for v in range(TILE_VECTORS):
            totals[v] = splat(0)
        if self.measure == SQUARED:
            sum_columns(SQUARED, 0, n_vectors, totals, row, panels, depth)
        elif self.measure == DOT or self.measure == JACCARD:
            sum_columns(DOT, 0, n_vectors, totals, row, panels, depth)
        elif self.measure == ABSOLUTE:
            sum_columns(ABSOLUTE, 0, n_vectors, totals, row, panels, depth)
        elif self.measure == LARGEST:
            sum_columns(LARGEST, 0, n_vectors, totals, row, panels, depth)
        elif self.measure == UNEQUAL:
            sum_columns(UNEQUAL, 0, n_vectors, totals, row, panels, depth)
        elif self.measure == MAHALANOBIS:
            sum_whitened(self.whitener, totals, row, panels)
        else:
            sum_columns(MINKOWSKI, self.power, n_vectors, totals, row, panels, depth)
        for v in range(TILE_VECTORS):
            out[v] = totals[v]

    cdef inline vec value_of(
        self, vec total, const real* row, const real* panel, Py_ssize_t depth
    ) noexcept nogil:
        if self.measure == JACCARD:
            return jaccard(total, splat(row[depth * LANES]) + load(panel + depth * LANES))
        if self.measure == UNEQUAL:
            return total / splat(depth)
        if self.measure == MINKOWSKI:
            return positive_power(total, 1 / self.power)
        return apply_form(self.form, self.shape, total)

    cdef bint run_panel(self, Pairs* job, Py_ssize_t first, real* scratch) noexcept nogil:
        cdef Py_ssize_t depth = job.many.width, size = (depth + 1) * LANES, i, v, lane, at
        cdef Py_ssize_t n_lanes = min(<Py_ssize_t>PANEL, job.many.n_rows - first)
        cdef Py_ssize_t n_vectors = whole_vectors(n_lanes) // LANES
        cdef real* panels[TILE_VECTORS]
        cdef vec totals[TILE_VECTORS]
        cdef real values[PANEL]
        cdef const real* row
        for v in range(TILE_VECTORS):
            panels[v] = scratch + min(v, n_vectors - 1) * size
            if v < n_vectors and not self.read(job.many, first + v * LANES, panels[v]):
                return False
        for i in range(job.few.n_rows):
            row = job.packed_few + i // LANES * size + i % LANES
            if n_vectors == 1:
                self.sum_pairs(1, totals, row, panels, depth)
            else:
                self.sum_pairs(TILE_VECTORS, totals, row, panels, depth)
            for v in range(n_vectors):
                # A sum shows when its values need a look, which takes as long as it does.
                if is_extreme(totals[v]) and not (
                    self.measure != MINKOWSKI
                    and in_range(panels[v], depth)
                    and in_range(row - i % LANES, depth)
                ):
                    return False
                store(values + v * LANES, self.value_of(totals[v], row, panels[v], depth))
            at = i * job.few_step + first * job.many_step
            if job.many_step == 1 and not job.out.single:
                memcpy(<real*>job.out.values + at, values, n_lanes * sizeof(real))
            else:
                for lane in range(n_lanes):
                    put(job.out, at + lane * job.many_step, values[lane])
        return True


cdef void direct_task(void* context, Py_ssize_t task, Worker* worker) noexcept nogil:
    cdef Pairs* job = <Pairs*>context
    cdef Py_ssize_t first = task * job.task_rows
    while first < min((task + 1) * job.task_rows, job.many.n_rows):
        if not (<Direct>job.direct).run_panel(job, first, <real*>worker.scratch):
            job.refused = True
            return
        first += PANEL


def pick_smallest(matrix, distances, indices):
    """Each row's smallest values, which must be finite, in order and then by position."""
    cdef Plain table = plain(matrix), out = plain(distances), places = plain(indices)
    cdef Entry best[FEW]
    cdef Py_ssize_t i, n, k = out.width
    assert k <= min(<Py_ssize_t>FEW, table.width)
    with nogil:
        for i in range(table.n_rows):
            keep_smallest(<const real*>table.values + i * table.width, table.width, best, k)
            for n in range(k):
                put(out, i * k + n, best[n].key)
                (<int64_t*>places.values)[i * k + n] = best[n].index


cdef void keep_smallest(
    const real* row, Py_ssize_t count, Entry* best, Py_ssize_t k
) noexcept nogil:
    cdef Py_ssize_t v, n, index, whole = count // LANES
    cdef unsigned hits
    # Each lane's least is one value within their largest, which thus bounds the answer.
    cdef vec limit = splat(INFINITY)
    for v in range(whole * (k <= LANES)):
        limit = vmin(limit, load(row + v * LANES))
    limit = spread_max(limit)
    for n in range(k):
        best[n].key = INFINITY
    for v in range(whole + 1):
        hits = (1 << count % LANES) - 1
        if v < whole:
            hits = not_greater(load(row + v * LANES), vmin(limit, splat(best[k - 1].key)))
        while hits:
            index, n = v * LANES + lowest_bit(hits), k - 1
            hits &= hits - 1
            if row[index] < best[n].key:
                while n and row[index] < best[n - 1].key:
                    best[n] = best[n - 1]
                    n -= 1
                best[n] = Entry(row[index], index)
