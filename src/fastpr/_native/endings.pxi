# Endings that store a strip, or add it into weighted sums.

cdef class Store(Ending):
    """Writes group g as a matrix that starts at `out[starts[g]]`, rows `strides[g]` apart."""

    cdef real[::1] out
    cdef const int64_t[::1] starts, strides

    def __init__(self, out, starts, strides, bint mirrors):
        self.out, self.starts, self.strides, self.mirrors = out, starts, strides, mirrors

    cdef void begin(self, Work* work) noexcept nogil:
        work.destination = &self.out[self.starts[work.group]] + work.right_done
        work.destination_stride = self.strides[work.group]

    cdef void mirror(self, Work* work, const real* values, real* out) noexcept nogil:
        cdef Py_ssize_t r, i, chunk, stride = self.strides[work.group]
        cdef const real* rows[LANES]
        if work.n_rows < LANES:
            for i in range(work.n_lanes):
                for r in range(work.n_rows):
                    out[i * stride + r] = values[r * work.width + i]
            return
        for chunk in range((work.n_rows + LANES - 1) // LANES):
            r = min(chunk * LANES, work.n_rows - LANES)
            for i in range(LANES):
                rows[i] = values + (r + i) * work.width
            pack_vector(rows, work.n_lanes, out + r, stride)

    cdef void take(self, Work* work, const real* values, Py_ssize_t _kernel) noexcept nogil:
        cdef Py_ssize_t r, v, lane, stride = self.strides[work.group]
        cdef Py_ssize_t n_lanes = work.n_lanes
        cdef real* out = &self.out[self.starts[work.group]]
        if self.mirrors and work.left_done + work.n_rows > work.right_done + n_lanes:
            self.mirror(work, values, out + work.right_done * stride + work.left_done)
        out += work.left_done * stride + work.right_done
        for r in range(work.n_rows):
            if n_lanes < LANES:
                memcpy(out, values, n_lanes * sizeof(real))
            else:
                for v in range(work.padded_lanes // LANES):
                    lane = min(v * LANES, n_lanes - LANES)  # the last vector overlaps
                    store(out + lane, load(values + lane))
            out += stride
            values += work.width


cdef inline void add_rows(
    double* out, Work* work, const real* values, const double* coef, Py_ssize_t n_rows
) noexcept nogil:
    """out += coef @ values, in float64 and in the order of the rows."""
    cdef Py_ssize_t r, v, width = work.width, whole = work.n_lanes // WIDE_LANES
    cdef size_t tail_bytes = work.n_lanes % WIDE_LANES * sizeof(double)
    cdef double tail[WIDE_LANES]
    cdef double* target
    cdef wide total
    if tail_bytes:
        wide_store(tail, wide_splat(0))
        memcpy(tail, out + whole * WIDE_LANES, tail_bytes)
    for v in range(whole + (tail_bytes > 0)):
        target = out + v * WIDE_LANES if v < whole else &tail[0]
        total = wide_load(target)
        for r in range(n_rows):
            total = wide_fma(
                wide_splat(coef[r]), widen(values + r * width + v * WIDE_LANES), total
            )
        wide_store(target, total)
    if tail_bytes:
        memcpy(out + whole * WIDE_LANES, tail, tail_bytes)


cdef class WeightedSum(Ending):
    """Adds `coef @ K` to `out[kernel]`; both are indexed by position in their Spans."""

    cdef const double[::1] coef
    cdef double[:, ::1] out

    def __init__(self, coef, out, bint each_kernel):
        self.coef, self.out, self.takes_each_kernel = coef, out, each_kernel

    cdef void take(self, Work* work, const real* values, Py_ssize_t kernel) noexcept nogil:
        cdef double* out = &self.out[kernel, work.right_start]
        cdef const double* coef = &self.coef[work.left_start]
        cdef Py_ssize_t r = 0
        while r + TILE_ROWS <= work.n_rows:
            add_rows(out, work, values + r * work.width, coef + r, TILE_ROWS)
            r += TILE_ROWS
        if r < work.n_rows:
            add_rows(out, work, values + r * work.width, coef + r, work.n_rows - r)

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return N_RUNGS * width * sizeof(real) * self.takes_each_kernel

    cdef void take_each_rung(self, Work* work, const Ladder* ladder) noexcept nogil:
        cdef real* totals = <real*>work.ending_scratch
        cdef Py_ssize_t k, start = work.right_start, width = work.width
        cdef size_t n_bytes = work.n_lanes * sizeof(real)
        for k in range(ladder.height):
            if ladder.positions[k] >= 0:
                store(totals + k * width + work.padded_lanes - LANES, splat(0))
                memcpy(totals + k * width, &self.out[ladder.positions[k], start], n_bytes)
        add_ladder_products(work, ladder, &self.coef[work.left_start], totals)
        for k in range(ladder.height):
            if ladder.positions[k] >= 0:
                memcpy(&self.out[ladder.positions[k], start], totals + k * width, n_bytes)


cdef class WeightedSums(Ending):
    """Adds `K.T @ W` to `out`, for a CSR matrix W with one row for each left position."""

    cdef const double[::1] coef
    cdef const int64_t[::1] outputs, indptr
    cdef double[:, ::1] out

    def __init__(self, coef, outputs, indptr, out):
        self.coef, self.outputs, self.indptr, self.out = coef, outputs, indptr, out

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return self.out.shape[1] * width * sizeof(double)

    cdef void begin(self, Work* work) noexcept nogil:
        memset(work.ending_scratch, 0, self.out.shape[1] * work.width * sizeof(double))

    cdef void take(self, Work* work, const real* values, Py_ssize_t _kernel) noexcept nogil:
        cdef Py_ssize_t r, p, v, row, n_vectors = work.padded_lanes // WIDE_LANES
        cdef double* totals
        cdef wide coef
        for r in range(work.n_rows):
            row = work.left_start + r
            for p in range(self.indptr[row], self.indptr[row + 1]):
                totals = <double*>work.ending_scratch + self.outputs[p] * work.width
                coef = wide_splat(self.coef[p])
                for v in range(n_vectors):
                    wide_store(
                        totals + v * WIDE_LANES,
                        wide_fma(
                            coef,
                            widen(values + v * WIDE_LANES),
                            wide_load(totals + v * WIDE_LANES),
                        ),
                    )
            values += work.width

    cdef void end(self, Work* work) noexcept nogil:
        cdef const double* totals = <double*>work.ending_scratch
        cdef Py_ssize_t lane, output
        for lane in range(work.n_lanes):
            for output in range(self.out.shape[1]):
                self.out[work.right_start + lane, output] += totals[output * work.width + lane]
