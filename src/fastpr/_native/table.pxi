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
        return (3 * width + 1) * sizeof(int64_t)

    cdef void pack(self, Work* work) noexcept nogil:
        """Note each lane's place, and whether each vector and the block are one run."""
        cdef int64_t* segments = <int64_t*>work.source_scratch
        cdef int64_t* positions = segments + work.width
        cdef int64_t* contiguous = positions + work.width
        cdef int64_t* one_run = contiguous + work.width
        cdef Py_ssize_t lane
        one_run[0] = True
        for lane in range(work.padded_lanes):
            segments[lane] = self.segments[work.right_rows[lane]]
            positions[lane] = self.positions[work.right_rows[lane]]
            contiguous[lane // LANES] = lane % LANES == 0 or (
                contiguous[lane // LANES]
                and segments[lane] == segments[lane - 1]
                and positions[lane] == positions[lane - 1] + 1
            )
            one_run[0] &= lane >= work.n_lanes or (
                segments[lane] == segments[0] and positions[lane] == positions[0] + lane
            )

    cdef void measure(self, Work* work, Py_ssize_t modality) noexcept nogil:
        cdef const int64_t* segments = <int64_t*>work.source_scratch
        cdef const int64_t* positions = segments + work.width
        cdef const int64_t* contiguous = positions + work.width
        cdef const real* values = &self.values[modality * self.spacing]
        cdef const real* rows[MAX_STRIP + TILE_ROWS]
        cdef real* strip = work.sums
        cdef real* sums
        cdef Py_ssize_t r, tile, lane, first = 0, stop, position
        cdef Py_ssize_t n_rows = whole_tiles(work.n_rows), width = work.width
        # A tile's rows are read side by side while the next tile's are fetched.
        while first < work.padded_lanes:
            stop = first + 1
            while stop < work.padded_lanes and segments[stop] == segments[first]:
                stop += 1
            for r in range(n_rows):
                rows[r] = values + self.starts[work.left_rows[r], segments[first]]
            for r in range(TILE_ROWS):
                rows[n_rows + r] = rows[r] + self.spacing
            for tile in range(n_rows // TILE_ROWS):
                lane = first
                while lane < stop:
                    sums, position = strip + tile * TILE_ROWS * width + lane, positions[lane]
                    for r in range(TILE_ROWS):
                        prefetch(rows[(tile + 1) * TILE_ROWS + r] + position)
                    if contiguous[lane // LANES]:
                        for r in range(TILE_ROWS):
                            store(sums + r * width, load(rows[tile * TILE_ROWS + r] + position))
                        lane += LANES
                    else:
                        for r in range(TILE_ROWS):
                            sums[r * width] = rows[tile * TILE_ROWS + r][position]
                        lane += 1
            first = stop

    cdef void locate(self, Work* work, Py_ssize_t modality) noexcept nogil:
        """A block that is one run of each row is read where it lies."""
        cdef const int64_t* segments = <int64_t*>work.source_scratch
        cdef const int64_t* positions = segments + work.width
        cdef Py_ssize_t r, start, n_rows = whole_tiles(work.n_rows)
        cdef bint in_place = positions[2 * work.width]
        for r in range(n_rows * in_place):
            start = self.starts[work.left_rows[r], segments[0]] + positions[0]
            start += modality * self.spacing
            in_place &= start + work.padded_lanes <= self.values.shape[0]
            work.feet[r] = &self.values[start]
        if not in_place:
            Source.locate(self, work, modality)
            return
        start = self.spacing * (modality + 1 < self.recipe.measures.shape[0])
        for r in range(TILE_ROWS):
            work.feet[n_rows + r] = work.feet[r] + start
