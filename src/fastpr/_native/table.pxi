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

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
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
        cdef const real* rows[MAX_STRIP]
        cdef real* sums
        cdef Py_ssize_t r, v, lane, position, segment = -1
        cdef Py_ssize_t n_rows = work.n_rows, width = work.width
        # Rows are read side by side, so that their waits for memory overlap.
        for v in range(work.padded_lanes // LANES):
            for lane in range(v * LANES, v * LANES + (1 if contiguous[v] else LANES)):
                sums, position = work.sums + lane, positions[lane]
                if segments[lane] != segment:
                    segment = segments[lane]
                    for r in range(n_rows):
                        rows[r] = values + self.starts[work.left_rows[r], segment]
                if contiguous[v]:
                    for r in range(n_rows):
                        store(sums + r * width, load(rows[r] + position))
                else:
                    for r in range(n_rows):
                        sums[r * width] = rows[r][position]
        if modality + 1 < self.recipe.measures.shape[0]:
            self.announce(work, rows, positions)

    cdef void announce(
        self, Work* work, const real** rows, const int64_t* positions
    ) noexcept nogil:
        """Have the next modality fetched, unless the block uses few of the lines between."""
        cdef Upcoming* upcoming = &work.upcoming
        cdef Py_ssize_t r, span = positions[work.n_lanes - 1] - positions[0]
        upcoming.n_runs = work.n_rows * (0 < span < 8 * work.n_lanes)
        upcoming.n_lines, upcoming.done = span * sizeof(real) // 64 + 2, 0
        upcoming.batch = upcoming.n_lines * TILE_ROWS * LANES // work.padded_lanes + 1
        for r in range(upcoming.n_runs):
            upcoming.starts[upcoming.n_runs - 1 - r] = <const char*>(
                rows[r] + self.spacing + positions[0]
            )
