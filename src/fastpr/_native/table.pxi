# Strips looked up in a table.

cdef class Table(Source):
    """Stored sums, in rows that are cut into segments.

    Modality m of the pair (i, j) is `values[starts[i, segments[j]] + positions[j]]`, moved on
    by m times `spacing`.
    """

    cdef const real[::1] values
    cdef const int64_t[:, ::1] starts
    cdef const int64_t[::1] segments, positions
    cdef Py_ssize_t spacing

    def __init__(self, Recipe recipe, values, starts, segments, positions, spacing):
        self.recipe, self.values, self.starts, self.spacing = recipe, values, starts, spacing
        self.segments, self.positions = segments, positions

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept:
        return 3 * width * sizeof(int64_t)

    cdef void pack(self, Work* work) noexcept nogil:
        cdef int64_t* segments = <int64_t*>work.source_scratch
        cdef int64_t* positions = segments + work.width
        cdef int64_t* contiguous = positions + work.width
        cdef Py_ssize_t lane
        for lane in range(work.padded_lanes):
            segments[lane] = self.segments[work.right_rows[lane]]
            positions[lane] = self.positions[work.right_rows[lane]]
            contiguous[lane // LANES] = lane % LANES == 0 or (
                contiguous[lane // LANES]
                and segments[lane] == segments[lane - 1]
                and positions[lane] == positions[lane - 1] + 1
            )

    cdef void measure(self, Work* work, Py_ssize_t modality) noexcept nogil:
        cdef const int64_t* segments = <int64_t*>work.source_scratch
        cdef const int64_t* positions = segments + work.width
        cdef const int64_t* contiguous = positions + work.width
        cdef const real* values = &self.values[modality * self.spacing]
        cdef const int64_t* starts
        cdef real* sums
        cdef Py_ssize_t r, v, lane
        for r in range(work.n_rows):
            starts, sums = &self.starts[work.left_rows[r], 0], work.sums + r * work.width
            for v in range(work.padded_lanes // LANES):
                lane = v * LANES
                if contiguous[v]:
                    store(sums + lane, load(values + starts[segments[lane]] + positions[lane]))
                    continue
                for lane in range(v * LANES, (v + 1) * LANES):
                    sums[lane] = values[starts[segments[lane]] + positions[lane]]
