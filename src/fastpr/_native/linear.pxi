# The linear kernel's products, through the weight vector: coef @ K = (coef @ X) @ X.T.

cdef inline void add_values(
    double* total, const real* values, Py_ssize_t count, double coef
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        total[k] += coef * values[k]


cdef inline double dot_values(
    const double* weights, const real* values, Py_ssize_t count
) noexcept nogil:
    cdef double lanes[WIDE_LANES]
    cdef double total = 0
    cdef Py_ssize_t k, whole = count // WIDE_LANES
    cdef wide totals = wide_splat(0)
    for k in range(whole):
        totals = wide_fma(
            wide_load(weights + k * WIDE_LANES), widen(values + k * WIDE_LANES), totals
        )
    wide_store(lanes, totals)
    for k in range(WIDE_LANES):
        total += lanes[k]
    for k in range(whole * WIDE_LANES, count):
        total += weights[k] * values[k]
    return total


cdef inline void add_row(double* total, Rows rows, int64_t row, double coef) noexcept nogil:
    cdef Py_ssize_t k
    if rows.sparse:
        for k in range(rows.indptr[row], rows.indptr[row + 1]):
            total[rows.indices[k]] += coef * rows.values[k]
    else:
        add_values(total, &rows.values[row * rows.n_columns], rows.n_columns, coef)


cdef inline double dot_row(const double* weights, Rows rows, int64_t row) noexcept nogil:
    if not rows.sparse:
        return dot_values(weights, &rows.values[row * rows.n_columns], rows.n_columns)
    cdef double even = 0, odd = 0  # whose additions overlap
    cdef Py_ssize_t k = rows.indptr[row], stop = rows.indptr[row + 1]
    while k + 1 < stop:
        even += weights[rows.indices[k]] * rows.values[k]
        odd += weights[rows.indices[k + 1]] * rows.values[k + 1]
        k += 2
    if k < stop:
        even += weights[rows.indices[k]] * rows.values[k]
    return even + odd


def dot(const double[::1] a, const real[::1] b):
    assert a.shape[0] == b.shape[0]
    return dot_values(&a[0], &b[0], a.shape[0]) if a.shape[0] else 0.0


def multiply(const real[:, ::1] matrix, const double[::1] vector, double[::1] out, bint left):
    """out += matrix @ vector, or vector @ matrix if the vector is on the `left`."""
    cdef Py_ssize_t i, n_rows = matrix.shape[0], width = matrix.shape[1]
    assert vector.shape[0] == matrix.shape[not left] and out.shape[0] == matrix.shape[left]
    with nogil:
        for i in range(n_rows * (width > 0)):
            if left:
                add_values(&out[0], &matrix[i, 0], width, vector[i])
            else:
                out[i] += dot_values(&vector[0], &matrix[i, 0], width)


cdef class LinearPass:
    """Passes over groups of rows, each with its own row of `weights`."""

    cdef Rows rows
    cdef Spans spans
    cdef double[:, ::1] weights
    cdef const double[::1] coef
    cdef double[::1] out
    cdef Py_ssize_t n_parts

    def __init__(self, Rows rows, weights):
        self.rows, self.weights = rows, weights

    def gather(self, Spans spans, coef, int n_threads):
        """weights[g] += coef @ X over group g."""
        self.spans, self.coef = spans, coef
        run_tasks(gather_task, <void*>self, self.weights.shape[0], n_threads, 0)

    def project(self, Spans spans, out, Py_ssize_t n_parts, int n_threads):
        """out += X @ weights[g] over group g, which is cut into `n_parts` tasks."""
        self.spans, self.out, self.n_parts = spans, out, n_parts
        run_tasks(project_task, <void*>self, self.weights.shape[0] * n_parts, n_threads, 0)

    cdef void gather_group(self, Py_ssize_t group) noexcept nogil:
        cdef Py_ssize_t p
        for p in range(self.spans.starts[group], self.spans.stops[group]):
            add_row(&self.weights[group, 0], self.rows, self.spans.row(p), self.coef[p])

    cdef void project_part(self, Py_ssize_t group, Py_ssize_t part) noexcept nogil:
        cdef Py_ssize_t p, start = self.spans.starts[group]
        cdef Py_ssize_t size = self.spans.stops[group] - start
        for p in range(
            start + size * part // self.n_parts, start + size * (part + 1) // self.n_parts
        ):
            self.out[p] += dot_row(&self.weights[group, 0], self.rows, self.spans.row(p))


cdef void gather_task(void* job, Py_ssize_t group, Worker* _worker) noexcept nogil:
    (<LinearPass>job).gather_group(group)


cdef void project_task(void* job, Py_ssize_t task, Worker* _worker) noexcept nogil:
    cdef Py_ssize_t n_parts = (<LinearPass>job).n_parts
    (<LinearPass>job).project_part(task // n_parts, task % n_parts)
