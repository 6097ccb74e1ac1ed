# Tables of rows, and the float64 distance of one pair that every fast path defers to.

cdef class Rows:
    """A C-ordered matrix, or a CSR matrix with sorted indices and no duplicates."""

    cdef const real[::1] values
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] indptr
    cdef Py_ssize_t n_columns
    cdef bint sparse

    def __init__(self, values, n_columns, indices=None, indptr=None):
        self.values, self.n_columns = values, n_columns
        self.indices, self.indptr = indices, indptr
        self.sparse = indptr is not None


cdef struct PairSums:
    double difference
    double dot
    double left_square
    double right_square


cdef inline void add_pair(
    PairSums* sums, Measure measure, double a, double b
) noexcept nogil:
    if measure == SQUARED:
        sums.difference += (a - b) * (a - b)
    elif measure == ABSOLUTE:
        sums.difference += fabs(a - b)
    else:
        sums.dot += a * b
        sums.left_square += a * a
        sums.right_square += b * b


cdef class Exact:
    """Distances in float64, summed in column order on every vector path and layout.

    The measure DOT stands for the squared distance between the normalised rows, which
    is twice the cosine distance.
    """

    cdef Rows left, right
    cdef Measure measure

    def __init__(self, Rows left, Rows right, Measure measure):
        self.left, self.right, self.measure = left, right, measure

    cdef double between(self, int64_t i, int64_t j) noexcept nogil:
        if self.measure == SQUARED:
            return sum_pair(self.left, self.right, SQUARED, i, j, 1, 1).difference
        if self.measure == ABSOLUTE:
            return sum_pair(self.left, self.right, ABSOLUTE, i, j, 1, 1).difference
        cdef PairSums sums = sum_pair(self.left, self.right, DOT, i, j, 1, 1)
        if sums.left_square == 0 or sums.right_square == 0:
            return 0 if sums.left_square == sums.right_square else 2
        # This form keeps ties between whole-number rows, but cancels for close ones.
        cdef double apart = 1 - sums.dot / sqrt(sums.left_square * sums.right_square)
        if apart > 1e-3:
            return 2 * min(apart, 2.0)
        cdef double a = 1 / sqrt(sums.left_square), b = 1 / sqrt(sums.right_square)
        return sum_pair(self.left, self.right, SQUARED, i, j, a, b).difference


cdef inline PairSums sum_pair(
    Rows left,
    Rows right,
    Measure measure,
    int64_t i,
    int64_t j,
    double left_scale,
    double right_scale,
) noexcept nogil:
    cdef PairSums sums = PairSums(0, 0, 0, 0)
    cdef Py_ssize_t k, width = left.n_columns
    cdef double a, b
    if not left.sparse:
        for k in range(width):
            a, b = left.values[i * width + k], right.values[j * width + k]
            add_pair(&sums, measure, a * left_scale, b * right_scale)
        return sums
    cdef int64_t p = left.indptr[i], p_stop = left.indptr[i + 1]
    cdef int64_t q = right.indptr[j], q_stop = right.indptr[j + 1]
    cdef Py_ssize_t left_column, right_column
    while p < p_stop or q < q_stop:
        left_column = left.indices[p] if p < p_stop else width
        right_column = right.indices[q] if q < q_stop else width
        a = left.values[p] if left_column <= right_column else 0
        b = right.values[q] if right_column <= left_column else 0
        add_pair(&sums, measure, a * left_scale, b * right_scale)
        p += left_column <= right_column
        q += right_column <= left_column
    return sums


cdef inline void track_magnitudes(vec* seen, vec values) noexcept nogil:
    cdef vec size = vabs(values)
    seen[0] = vmin(seen[0], where_greater(size, splat(0), size, seen[0]))
    seen[1] = vmax(seen[1], size)
    seen[2] = seen[2] + (size - size)


def magnitudes(const real[::1] values):
    """The smallest non-zero and the largest absolute value; NaNs if any is not finite."""
    cdef vec seen[3]
    cdef real tail[LANES]
    cdef Py_ssize_t i, whole = values.shape[0] // LANES
    with nogil:
        seen[0], seen[1], seen[2] = splat(INFINITY), splat(0), splat(0)
        for i in range(whole):
            track_magnitudes(seen, load(&values[i * LANES]))
        for i in range(LANES):
            tail[i] = values[whole * LANES + i] if i < values.shape[0] % LANES else 0
        track_magnitudes(seen, load(tail))
    if not_greater(splat(1), seen[2]):
        return NAN, NAN
    return -first_lane(spread_max(-seen[0])), first_lane(spread_max(seen[1]))
