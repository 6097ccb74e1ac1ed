# Linear discriminants: rows of coefficients on the left, and the data in the lanes.

cdef enum:
    LONG_ROW = 128
    LEAST_AHEAD = 512  # values that are fetched before their turn


cdef class Widened(Dense):
    """Right rows that are stored as float32 but measured in this module's type."""

    cdef const float[:, ::1] narrow

    def __init__(self, Recipe recipe, Rows left, narrow):
        super().__init__(recipe, left, left, None, 0)
        self.narrow = narrow

    cdef void pack(self, Work* work) noexcept nogil:
        cdef Py_ssize_t v, i, depth = self.narrow.shape[1]
        cdef const float* rows[LANES]
        for v in range(work.padded_lanes // LANES):
            for i in range(LANES):
                rows[i] = &self.narrow[work.right_rows[v * LANES + i], 0]
            pack_singles(rows, depth, panel_of(work, v, depth), panel_stride(work.width))


cdef class Streamed(Source):
    """For a few left rows, which could not repay packing the right ones.

    Each square of right values is transposed in registers and used at once, while the next
    rows are fetched. They are float32 if `single`, and else of this module's type.
    """

    cdef Rows left
    cdef const uint8_t[::1] right
    cdef bint single

    def __init__(self, Recipe recipe, Rows left, right, bint single):
        self.recipe, self.left, self.right, self.single = recipe, left, right, single

    cdef void measure(self, Work* work, Py_ssize_t _modality) noexcept nogil:
        cdef Py_ssize_t v
        for v in range(work.padded_lanes // LANES):
            if self.single:
                stream_vector(work, v, self.left, <const float*>&self.right[0])
            elif REAL_BITS == 64:
                stream_vector(work, v, self.left, <const double*>&self.right[0])


cdef inline void stream_vector(
    Work* work, Py_ssize_t v, Rows left, const floating* right
) noexcept nogil:
    cdef Py_ssize_t i, k, r, chunk, column, depth = left.n_columns, width = work.width
    cdef Py_ssize_t n_rows = work.n_rows, ahead = max(LANES * depth, <Py_ssize_t>LEAST_AHEAD)
    cdef const real* coef = &left.values[work.left_rows[0] * depth]
    cdef real* sums = work.sums + v * LANES
    cdef const floating* rows[LANES]
    cdef real lanes[LANES]
    cdef vec square[LANES]
    cdef vec total
    # Long rows are fetched side by side, and short ones as the one stream that they form.
    cdef Py_ssize_t across = depth if depth >= LONG_ROW else LANES
    cdef Py_ssize_t along = 1 if depth >= LONG_ROW else LANES
    for i in range(LANES):
        rows[i] = right + work.right_rows[v * LANES + i] * depth
    for r in range(n_rows):
        store(sums + r * width, splat(0))
    for chunk in range(depth // LANES):
        column = chunk * LANES
        for i in range(LANES):
            prefetch(rows[0] + ahead + i * across + column * along)
            for k in range(LANES):
                lanes[k] = rows[i][column + k]
            square[i] = load(lanes)
        transpose(square)
        for r in range(n_rows):
            total = load(sums + r * width)
            for k in range(LANES):
                total = vfma(splat(coef[r * depth + column + k]), square[k], total)
            store(sums + r * width, total)
    for column in range(depth - depth % LANES, depth):
        prefetch(rows[0] + ahead + column * along)
        for i in range(LANES):
            lanes[i] = rows[i][column]
        total = load(lanes)
        for r in range(n_rows):
            store(
                sums + r * width,
                vfma(splat(coef[r * depth + column]), total, load(sums + r * width)),
            )


cdef class Highest(Ending):
    """For each right row, the first left row with the highest value plus `offsets`.

    The answer is -1 if any of those is not finite.
    """

    cdef const double[::1] offsets
    cdef int64_t[::1] out

    def __init__(self, offsets, out):
        self.offsets, self.out = offsets, out

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return 2 * width * sizeof(real)

    cdef void take(self, Work* work, const real* values, Py_ssize_t _kernel) noexcept nogil:
        cdef real* tops = <real*>work.ending_scratch
        cdef real* places = tops + work.width
        cdef Py_ssize_t r, v
        cdef vec value, top, place, poison
        for v in range(work.padded_lanes // LANES):
            top = load(tops + v * LANES) if work.left_done else splat(-INFINITY)
            place = load(places + v * LANES) if work.left_done else splat(0)
            poison = place - place
            for r in range(work.n_rows):
                value = load(values + r * work.width + v * LANES)
                value = value + splat(self.offsets[work.left_start + r])
                place = where_greater(value, top, splat(work.left_start + r), place)
                top, poison = vmax(value, top), poison + (value - value)
            store(tops + v * LANES, top)
            store(places + v * LANES, place + poison)

    cdef void end(self, Work* work) noexcept nogil:
        cdef const real* places = <real*>work.ending_scratch + work.width
        cdef Py_ssize_t i
        for i in range(work.n_lanes):
            self.out[work.right_start + i] = <int64_t>places[i] if places[i] >= 0 else -1
