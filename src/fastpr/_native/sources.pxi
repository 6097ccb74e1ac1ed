# Where a strip's sums come from: dense rows, sparse rows, or a stored table.

cdef enum:
    # Summing in chunks keeps a panel's chunk in cache, and float32 rounding small.
    DEPTH_CHUNK = 256


cdef class Measured(Source):
    """Rows to measure. Sums too small to trust are taken from `exact`, if given."""

    cdef Rows left, right
    cdef Exact exact
    cdef real floor

    def __init__(self, Recipe recipe, Rows left, Rows right, Exact exact, real floor):
        self.recipe, self.left, self.right = recipe, left, right
        self.exact, self.floor = exact, floor

    cdef inline void recheck(
        self, Work* work, Py_ssize_t r, Py_ssize_t lane, vec floor
    ) noexcept nogil:
        cdef real* sums = work.sums + r * work.width + lane
        cdef unsigned doubtful = not_greater(load(sums), floor)
        cdef int i
        while doubtful:
            i = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            if lane + i < work.n_lanes:
                sums[i] = self.exact.between(work.left_rows[r], work.right_rows[lane + i])


cdef class Dense(Measured):
    """Scratch holds panels: for each column in turn, the values of a tile's lanes."""

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept:
        cdef Py_ssize_t stride = panel_stride(width)
        return (width + stride - 1) // stride * stride * self.right.n_columns * sizeof(real)

    cdef void pack(self, Work* work) noexcept nogil:
        cdef Py_ssize_t v, i, chunk, column, depth = self.right.n_columns
        cdef Py_ssize_t stride = panel_stride(work.width)
        cdef const real* rows[LANES]
        cdef vec square[LANES]
        cdef real* panel
        for v in range(work.padded_lanes // LANES):
            panel = panel_of(work, v, depth)
            for i in range(LANES):
                rows[i] = &self.right.values[work.right_rows[v * LANES + i] * depth]
            if depth < LANES:
                for column in range(depth):
                    for i in range(LANES):
                        panel[column * stride + i] = rows[i][column]
                continue
            for chunk in range((depth + LANES - 1) // LANES):
                column = min(chunk * LANES, depth - LANES)  # the last chunk overlaps
                for i in range(LANES):
                    square[i] = load(rows[i] + column)
                transpose(square)
                for i in range(LANES):
                    store(panel + (column + i) * stride, square[i])

    cdef void measure(self, Work* work, Py_ssize_t modality) noexcept nogil:
        cdef Py_ssize_t r, v, start = self.recipe.column_offsets[modality]
        cdef Py_ssize_t depth = self.recipe.column_offsets[modality + 1] - start
        cdef const int64_t* columns = &self.recipe.columns[start]
        if self.recipe.measures[modality] == DOT:
            dense_strip(DOT, work, self.left, columns, depth)
        elif self.recipe.measures[modality] == SQUARED:
            dense_strip(SQUARED, work, self.left, columns, depth)
        else:
            dense_strip(ABSOLUTE, work, self.left, columns, depth)
        if self.exact is not None:
            for r in range(work.n_rows):
                for v in range(work.padded_lanes // LANES):
                    Measured.recheck(self, work, r, v * LANES, splat(self.floor))


cdef inline Py_ssize_t panel_stride(Py_ssize_t width) noexcept nogil:
    return min(width, <Py_ssize_t>LANES * TILE_VECTORS)


cdef inline real* panel_of(Work* work, Py_ssize_t v, Py_ssize_t n_columns) noexcept nogil:
    """Where the block's v-th vector of lanes starts."""
    cdef Py_ssize_t panel = v // TILE_VECTORS * n_columns * panel_stride(work.width)
    return <real*>work.source_scratch + panel + v % TILE_VECTORS * LANES


cdef inline void dense_strip(
    Measure measure, Work* work, Rows left, const int64_t* columns, Py_ssize_t depth
) noexcept nogil:
    cdef const real* rows[MAX_STRIP]
    cdef Py_ssize_t n_tiles = (work.n_rows + TILE_ROWS - 1) // TILE_ROWS
    cdef Py_ssize_t n_vectors = work.padded_lanes // LANES
    cdef Py_ssize_t n_chunks = (depth + DEPTH_CHUNK - 1) // DEPTH_CHUNK
    cdef Py_ssize_t r, v, tile, chunk, start, count, stride = panel_stride(work.width)
    cdef const real* panel
    cdef real* out
    cdef bint whole
    for r in range(n_tiles * TILE_ROWS):
        rows[r] = &left.values[work.left_rows[r] * left.n_columns]
    for chunk in range(n_chunks):
        start = depth * chunk // n_chunks
        count = depth * (chunk + 1) // n_chunks - start
        v = 0
        while v < n_vectors:
            panel, whole = panel_of(work, v, left.n_columns), v + TILE_VECTORS <= n_vectors
            for tile in range(n_tiles):
                r = tile * TILE_ROWS
                out = work.sums + r * work.width + v * LANES
                if whole:
                    dense_tile(
                        measure, TILE_VECTORS, rows + r, panel, LANES * TILE_VECTORS,
                        columns + start, count, out, work.width, chunk > 0,
                    )
                else:
                    dense_tile(
                        measure, 1, rows + r, panel, stride,
                        columns + start, count, out, work.width, chunk > 0,
                    )
            v += TILE_VECTORS if whole else 1


cdef struct SparsePanel:
    real* sizes  # each lane's measure against the origin
    int32_t* slot_of  # a column's row in `values`, or -1
    int32_t* column_in  # the reverse, after a count
    real* values


cdef class Sparse(Measured):
    """One modality of CSR rows. A block is made dense on the columns that it uses.

    A sum is the two rows' sizes plus their overlap, which cancels for close rows, so
    `floor` is a share of the sizes.
    """

    cdef Py_ssize_t longest_row

    def __init__(self, recipe, left, Rows right, exact, floor):
        super().__init__(recipe, left, right, exact, floor)
        cdef Py_ssize_t i
        for i in range(right.indptr.shape[0] - 1):
            self.longest_row = max(self.longest_row, right.indptr[i + 1] - right.indptr[i])

    cdef Py_ssize_t max_slots(self, Py_ssize_t width) noexcept nogil:
        return min(self.right.n_columns, width * self.longest_row)

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept:
        return (
            (self.max_slots(width) + 1) * (width * sizeof(real) + sizeof(int32_t))
            + self.right.n_columns * sizeof(int32_t)
        )

    cdef SparsePanel panel(self, Work* work) noexcept nogil:
        cdef SparsePanel panel
        panel.sizes = <real*>work.source_scratch
        panel.values = panel.sizes + work.width
        panel.slot_of = <int32_t*>(panel.values + self.max_slots(work.width) * work.width)
        panel.column_in = panel.slot_of + self.right.n_columns
        return panel

    cdef void pack(self, Work* work) noexcept nogil:
        cdef SparsePanel panel = self.panel(work)
        cdef Py_ssize_t lane, p, row, n_slots = 0
        cdef int32_t column
        cdef Measure measure = <Measure>self.recipe.measures[0]
        if work.worker.fresh:
            memset(panel.slot_of, -1, self.right.n_columns * sizeof(int32_t))
        else:
            for p in range(panel.column_in[0]):
                panel.slot_of[panel.column_in[p + 1]] = -1
        for lane in range(work.padded_lanes):
            row = work.right_rows[lane]
            panel.sizes[lane] = sparse_size(self.right, measure, row)
            for p in range(self.right.indptr[row], self.right.indptr[row + 1]):
                column = self.right.indices[p]
                if panel.slot_of[column] < 0:
                    memset(panel.values + n_slots * work.width, 0, work.width * sizeof(real))
                    panel.slot_of[column] = n_slots
                    n_slots += 1
                    panel.column_in[n_slots] = column
                panel.values[panel.slot_of[column] * work.width + lane] = self.right.values[p]
        panel.column_in[0] = n_slots

    cdef void measure(self, Work* work, Py_ssize_t _modality) noexcept nogil:
        cdef SparsePanel panel = self.panel(work)
        cdef Measure measure = <Measure>self.recipe.measures[0]
        cdef Py_ssize_t r, v, n_vectors = work.padded_lanes // LANES
        cdef real* sums
        cdef vec size
        for r in range(work.n_rows):
            sums = work.sums + r * work.width
            size = splat(sparse_size(self.left, measure, work.left_rows[r]))
            for v in range(n_vectors):
                store(sums + v * LANES, size + load(panel.sizes + v * LANES))
            if measure == DOT:
                add_overlap(DOT, work, self.left, r, panel)
                continue
            if measure == SQUARED:
                add_overlap(SQUARED, work, self.left, r, panel)
            else:
                add_overlap(ABSOLUTE, work, self.left, r, panel)
            for v in range(n_vectors):
                Measured.recheck(
                    self, work, r, v * LANES,
                    (size + load(panel.sizes + v * LANES)) * splat(self.floor),
                )


cdef inline real sparse_size(Rows rows, Measure measure, int64_t row) noexcept nogil:
    cdef PairSums sums = PairSums(0, 0, 0, 0)
    cdef Py_ssize_t p
    if measure != DOT:
        for p in range(rows.indptr[row], rows.indptr[row + 1]):
            add_pair(&sums, measure, rows.values[p], 0)
    return sums.difference


cdef inline void add_overlap(
    Measure measure, Work* work, Rows left, Py_ssize_t r, SparsePanel panel
) noexcept nogil:
    cdef real values[DEPTH_CHUNK]
    cdef int32_t slots[DEPTH_CHUNK]
    cdef Py_ssize_t p = left.indptr[work.left_rows[r]]
    cdef Py_ssize_t stop = left.indptr[work.left_rows[r] + 1]
    cdef Py_ssize_t lane, count
    cdef real* sums = work.sums + r * work.width
    while p < stop:
        count = 0
        while p < stop and count < DEPTH_CHUNK:
            values[count], slots[count] = left.values[p], panel.slot_of[left.indices[p]]
            count += slots[count] >= 0
            p += 1
        lane = 0
        while lane + SPARSE_VECTORS * LANES <= work.padded_lanes:
            sparse_tile(
                measure, SPARSE_VECTORS, values, slots, count,
                panel.values + lane, work.width, sums + lane,
            )
            lane += SPARSE_VECTORS * LANES
        while lane < work.padded_lanes:
            sparse_tile(
                measure, 1, values, slots, count,
                panel.values + lane, work.width, sums + lane,
            )
            lane += LANES


cdef class Table(Source):
    """Stored sums, in rows that are cut into segments.

    Modality m of the pair (i, j) is `values[starts[i, segments[j]] + positions[j] + m]`.
    """

    cdef const real[::1] values
    cdef const int64_t[:, ::1] starts
    cdef const int64_t[::1] segments, positions

    def __init__(self, Recipe recipe, values, starts, segments, positions):
        self.recipe, self.values, self.starts = recipe, values, starts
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
        cdef const real* values = &self.values[modality]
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
