# Tables of rows, and passes that look at each row alone.

cdef class Rows:
    """A C-ordered matrix, or a CSR matrix with sorted indices and no duplicates."""

    cdef const real[::1] values
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] indptr
    cdef Py_ssize_t n_columns
    cdef bint sparse

    def __init__(self, values, indices, indptr, n_columns):
        self.values, self.n_columns = values, n_columns
        self.indices, self.indptr = indices, indptr
        self.sparse = indptr is not None


cdef class RowPass:
    """Calls `visit` on bands of rows, in parallel."""

    cdef Rows rows
    cdef Py_ssize_t n_rows, band_rows

    def run(self, Py_ssize_t n_rows, Py_ssize_t band_rows, int n_threads):
        self.n_rows, self.band_rows = n_rows, band_rows
        run_tasks(band_task, <void*>self, (n_rows + band_rows - 1) // band_rows, n_threads, 0)

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


cdef void band_task(void* job, Py_ssize_t band, Worker* _worker) noexcept nogil:
    cdef Py_ssize_t size = (<RowPass>job).band_rows
    (<RowPass>job).visit(band * size, min((band + 1) * size, (<RowPass>job).n_rows))


cdef class Normalising(RowPass):
    """Fills `squares` with squared norms, summed in column order as `Exact` sums.

    If given, `unit` gets the stored values of the rows at that `length`; NaN for a zero row.
    """

    cdef double[::1] squares
    cdef real[::1] unit
    cdef double length

    def __init__(self, Rows rows, squares, unit, length):
        self.rows, self.squares, self.unit, self.length = rows, squares, unit, length

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, n, first, last, width = self.rows.n_columns
        cdef const real* values = &self.rows.values[0] if self.rows.values.shape[0] else NULL
        cdef double factor
        i = start
        while i < stop:
            n = AT_ONCE if i + AT_ONCE <= stop and not self.rows.sparse else 1
            first = self.rows.indptr[i] if self.rows.sparse else i * width
            last = self.rows.indptr[i + 1] if self.rows.sparse else first + width
            if n == 1:
                sum_squares(&self.squares[i], values + first, 1, last - first)
            else:
                sum_squares(&self.squares[i], values + first, AT_ONCE, width)
            for i in range(i, i + n):
                if self.unit is not None and first < last:
                    factor = self.length / sqrt(self.squares[i]) if self.squares[i] else NAN
                    scale_values(&self.unit[first], values + first, last - first, factor)
                first, last = first + width, last + width
            i += 1


cdef enum:
    AT_ONCE = 6  # one row's additions wait for each other; several rows' overlap
    COLUMN_RUN = 24  # columns, likewise


cdef inline void sum_squares(
    double* out, const real* values, int n_rows, Py_ssize_t width
) noexcept nogil:
    cdef double totals[AT_ONCE]
    cdef Py_ssize_t r, k
    for r in range(n_rows):
        totals[r] = 0
    for k in range(width):
        prefetch(values + n_rows * (width + k))  # the next rows
        for r in range(n_rows):
            totals[r] += <double>values[r * width + k] * values[r * width + k]
    for r in range(n_rows):
        out[r] = totals[r]


cdef inline void scale_values(
    real* out, const real* values, Py_ssize_t count, double factor
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = values[k] * factor


cdef class Pairing(RowPass):
    """For each dense row, its own term in a squared distance through PAIRED, and its size.

    A pair of columns adds (x0 + x1)^2 to the term, and 2 (x0^2 + x1^2) to the size.
    """

    cdef double[:, ::1] out

    def __init__(self, Rows rows, out):
        self.rows, self.out = rows, out

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, k, run, lane, width = self.rows.n_columns
        cdef Py_ssize_t n_runs = (width - 1) // COLUMN_RUN
        cdef double squares[COLUMN_RUN]
        cdef double products[COLUMN_RUN]
        cdef const real* row
        cdef double single, paired, crossed
        for i in range(start, stop):
            row = &self.rows.values[i * width]
            for lane in range(COLUMN_RUN):
                squares[lane] = products[lane] = 0
            for run in range(n_runs):
                for lane in range(COLUMN_RUN // WIDE_LANES):
                    prefetch(row + width + run * COLUMN_RUN + lane * WIDE_LANES)
                    add_products(squares, row + run * COLUMN_RUN, 0, lane * WIDE_LANES)
                    add_products(products, row + run * COLUMN_RUN, 1, lane * WIDE_LANES)
            for k in range(n_runs * COLUMN_RUN, width):
                lane = k % COLUMN_RUN if k < width - width % 3 else 0
                squares[lane] += <double>row[k] * row[k]
                products[lane] += <double>row[k] * row[min(k + 1, width - 1)]
            single = paired = crossed = 0
            for k in range(COLUMN_RUN // 3):
                single += squares[3 * k]
                paired += squares[3 * k + 1] + squares[3 * k + 2]
                crossed += products[3 * k + 1]
            self.out[0, i], self.out[1, i] = single + paired + 2 * crossed, single + 2 * paired


cdef inline void add_products(
    double* totals, const real* values, int shift, Py_ssize_t at
) noexcept nogil:
    wide_store(
        totals + at,
        wide_fma(widen(values + at), widen(values + at + shift), wide_load(totals + at)),
    )


cdef inline void track_magnitudes(vec* seen, vec values) noexcept nogil:
    cdef vec size = vabs(values)
    seen[0] = vmin(seen[0], where_greater(size, splat(0), size, seen[0]))
    seen[1] = vmax(seen[1], size)
    seen[2] = seen[2] + (size - size)


cdef class Magnitudes(RowPass):
    """Takes each value as a row. A band's row of `out` gets its smallest non-zero and its
    largest absolute value, or NaNs if any value is not finite.
    """

    cdef const real[::1] values
    cdef double[:, ::1] out

    def __init__(self, values, out):
        self.values, self.out = values, out

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double* out = &self.out[start // self.band_rows, 0]
        find_magnitudes(&self.values[start], stop - start, out)


cdef void find_magnitudes(const real* values, Py_ssize_t count, double* out) noexcept nogil:
    cdef vec seen[3]
    cdef real tail[LANES]
    cdef Py_ssize_t i, whole = count // LANES
    seen[0], seen[1], seen[2] = splat(INFINITY), splat(0), splat(0)
    for i in range(whole):
        track_magnitudes(seen, load(values + i * LANES))
    for i in range(LANES):
        tail[i] = values[whole * LANES + i] if i < count % LANES else 0
    track_magnitudes(seen, load(tail))
    out[0], out[1] = -first_lane(spread_max(-seen[0])), first_lane(spread_max(seen[1]))
    if not_greater(splat(1), seen[2]):
        out[0] = out[1] = NAN


def magnitudes(const real[::1] values):
    """The same for one small band."""
    cdef double out[2]
    find_magnitudes(&values[0] if values.shape[0] else NULL, values.shape[0], out)
    return out[0], out[1]
