# Linear discriminants: rows of coefficients on the left, and the data in the lanes.

cdef class Widened(Dense):
    """Right rows that are stored as float32 but measured in this module's type."""

    cdef const float[:, ::1] narrow

    def __init__(self, Recipe recipe, Rows left, narrow):
        super().__init__(recipe, left, left, None, 0)
        self.narrow = narrow

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept:
        cdef size_t copies = LANES * self.narrow.shape[1] * sizeof(real)
        return Dense.scratch_bytes(self, width + PANEL) + copies

    cdef void pack(self, Work* work) noexcept nogil:
        cdef Py_ssize_t v, i, k, depth = self.narrow.shape[1], stride = panel_stride(work.width)
        cdef real* copies = <real*>work.source_scratch + (work.width + stride) * depth
        cdef const real* rows[LANES]
        cdef const float* row
        for v in range(work.padded_lanes // LANES):
            for i in range(LANES):
                row = &self.narrow[work.right_rows[v * LANES + i], 0]
                rows[i] = copies + i * depth
                for k in range(depth):
                    copies[i * depth + k] = row[k]
            pack_vector(rows, depth, panel_of(work, v, depth), stride)


cdef class Highest(Ending):
    """For each right row, the first left row with the highest value plus `offsets`.

    The answer is -1 if any of those is not finite.
    """

    cdef const double[::1] offsets
    cdef int64_t[::1] out

    def __init__(self, offsets, out):
        self.offsets, self.out = offsets, out

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept:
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
