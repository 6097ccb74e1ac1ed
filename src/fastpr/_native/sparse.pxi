# Strips measured from sparse rows.

cdef struct Run:
    int32_t start
    int32_t count


cdef struct SparsePanel:
    real* sizes  # each lane's measure against the origin
    real* dense  # a row of lanes for each common column
    real* values  # of the rare columns, one column after another
    int32_t* lanes  # of those values
    int32_t* touched  # a count, and then the rare columns that the block has
    Run* runs  # by column: its part of `values`


cdef class Sparse(Measured):
    """One modality of CSR rows. A block is made dense on the common columns, and is listed
    column by column on the rare ones. `slots` numbers the former, and is -1 for the latter.

    A sum is the two rows' sizes plus their overlap, which cancels for close rows, so
    `floor` is a share of the sizes.
    """

    cdef const int32_t[::1] slots
    cdef Py_ssize_t n_slots, longest_row

    def __init__(self, recipe, left, Rows right, exact, floor, slots, n_slots):
        super().__init__(recipe, left, right, exact, floor)
        self.slots, self.n_slots = slots, n_slots
        cdef Py_ssize_t i
        for i in range(right.indptr.shape[0] - 1):
            self.longest_row = max(self.longest_row, right.indptr[i + 1] - right.indptr[i])

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        cdef size_t lane_bytes = (1 + self.n_slots) * sizeof(real)
        lane_bytes += self.longest_row * (sizeof(real) + 2 * sizeof(int32_t))
        return (width + LANES) * lane_bytes + (self.right.n_columns + 1) * sizeof(Run)

    cdef SparsePanel panel(self, Work* work) noexcept nogil:
        cdef SparsePanel panel
        cdef Py_ssize_t most = (work.width + LANES) * self.longest_row  # with room to overread
        panel.sizes = <real*>work.source_scratch
        panel.dense = panel.sizes + work.width
        panel.values = panel.dense + self.n_slots * work.width
        panel.lanes = <int32_t*>(panel.values + most)
        panel.touched = panel.lanes + most
        panel.runs = <Run*>(panel.touched + most + 2)
        return panel

    cdef void count_rare(self, Work* work, SparsePanel panel) noexcept nogil:
        """Give each rare column of the block an empty run with room for its values."""
        cdef Py_ssize_t lane, p, row, n_touched = 0, start = 0
        cdef int32_t column
        cdef Run* run
        if work.worker.fresh:
            memset(panel.runs, 0, self.right.n_columns * sizeof(Run))
        else:
            for p in range(panel.touched[0]):
                panel.runs[panel.touched[p + 1]].count = 0
        for lane in range(work.n_lanes):
            row = work.right_rows[lane]
            for p in range(self.right.indptr[row], self.right.indptr[row + 1]):
                column = self.right.indices[p]
                if self.slots[column] < 0:
                    panel.touched[n_touched + 1] = column
                    n_touched += panel.runs[column].count == 0
                    panel.runs[column].count += 1
        panel.touched[0] = n_touched
        for p in range(n_touched):
            run = panel.runs + panel.touched[p + 1]
            run[0], start = Run(start, 0), start + run.count
        if n_touched:
            store(panel.values + start, splat(0))

    cdef void pack(self, Work* work) noexcept nogil:
        cdef SparsePanel panel = self.panel(work)
        cdef Py_ssize_t lane, p, row, at
        cdef int32_t column
        cdef Measure measure = <Measure>self.recipe.measures[0]
        self.count_rare(work, panel)
        memset(panel.sizes, 0, (1 + self.n_slots) * work.width * sizeof(real))
        for lane in range(work.n_lanes):
            row = work.right_rows[lane]
            panel.sizes[lane] = sparse_size(self.right, measure, row)
            for p in range(self.right.indptr[row], self.right.indptr[row + 1]):
                column = self.right.indices[p]
                if self.slots[column] >= 0:
                    panel.dense[self.slots[column] * work.width + lane] = self.right.values[p]
                else:
                    at = panel.runs[column].start + panel.runs[column].count
                    panel.values[at], panel.lanes[at] = self.right.values[p], lane
                    panel.runs[column].count += 1

    cdef void measure(self, Work* work, Py_ssize_t _modality) noexcept nogil:
        cdef SparsePanel panel = self.panel(work)
        cdef Measure measure = <Measure>self.recipe.measures[0]
        cdef Py_ssize_t r, v, n_vectors = work.padded_lanes // LANES
        cdef real* sums
        cdef vec size, sizes
        for r in range(work.n_rows):
            sums = work.sums + r * work.width
            for v in range(n_vectors):
                store(sums + v * LANES, splat(0))
                if work.destination:
                    prefetch(destination_of(work, r, v))
            if measure == DOT:
                add_overlap(DOT, work, self, r, panel)
                continue
            if measure == SQUARED:
                add_overlap(SQUARED, work, self, r, panel)
            else:
                add_overlap(ABSOLUTE, work, self, r, panel)
            size = splat(sparse_size(self.left, measure, work.left_rows[r]))
            for v in range(n_vectors):
                sizes = size + load(panel.sizes + v * LANES)
                store(sums + v * LANES, sizes + load(sums + v * LANES))
                Measured.recheck(self, work, r, v * LANES, sizes * splat(self.floor))


cdef inline real sparse_size(Rows rows, Measure measure, int64_t row) noexcept nogil:
    measure = DOT if measure == DOT else SQUARED if measure == SQUARED else ABSOLUTE
    cdef Py_ssize_t i, p = rows.indptr[row], stop = rows.indptr[row + 1]
    cdef real tail[LANES]
    cdef vec total = splat(0)
    if measure == DOT:
        return 0
    while p + LANES <= stop:
        total = step(measure, 0, total, load(&rows.values[p]), splat(0))
        p += LANES
    store(tail, splat(0))
    for i in range(stop - p):
        tail[i] = rows.values[p + i]
    return lane_sum(step(measure, 0, total, load(tail), splat(0)))


cdef inline void add_overlap(
    Measure measure, Work* work, Sparse source, Py_ssize_t r, SparsePanel panel
) noexcept nogil:
    """The common columns and then the rare ones, in an order that no block changes."""
    cdef real values[DEPTH_CHUNK]
    cdef int32_t places[DEPTH_CHUNK]
    cdef const int32_t* slots = &source.slots[0]
    cdef Py_ssize_t first = source.left.indptr[work.left_rows[r]]
    cdef Py_ssize_t stop = source.left.indptr[work.left_rows[r] + 1], p, count, kind
    cdef real* sums = work.sums + r * work.width
    cdef int32_t column
    for kind in range(source.n_slots == 0, 1 + (panel.touched[0] > 0)):
        p = first
        while p < stop:
            count = 0
            while p < stop and count < DEPTH_CHUNK:
                values[count], column = source.left.values[p], source.left.indices[p]
                places[count] = column if kind else slots[column]
                count += panel.runs[column].count > 0 if kind else slots[column] >= 0
                p += 1
            if kind:
                add_rare(measure, values, places, count, panel, sums)
            else:
                add_common(measure, values, places, count, panel.dense, work, sums)


cdef inline void add_common(
    Measure measure, const real* values, const int32_t* slots, Py_ssize_t count,
    const real* dense, Work* work, real* sums,
) noexcept nogil:
    cdef Py_ssize_t lane = 0
    while lane + SPARSE_VECTORS * LANES <= work.padded_lanes:
        sparse_tile(
            measure, SPARSE_VECTORS, values, slots, count, dense + lane, work.width, sums + lane
        )
        lane += SPARSE_VECTORS * LANES
    while lane < work.padded_lanes:
        sparse_tile(measure, 1, values, slots, count, dense + lane, work.width, sums + lane)
        lane += LANES


cdef inline void add_rare(
    Measure measure, const real* values, const int32_t* columns, Py_ssize_t count,
    SparsePanel panel, real* sums,
) noexcept nogil:
    """Runs are first joined a vector at a time, since a loop over each would mispredict."""
    cdef real terms[2 * MAX_WIDTH + LANES]
    cdef int32_t lanes[2 * MAX_WIDTH + LANES]
    cdef Py_ssize_t k = 0, i, n_terms
    cdef Run run
    while k < count:
        n_terms = 0
        while k < count and n_terms <= MAX_WIDTH:
            run, i = panel.runs[columns[k]], 0
            while i < run.count:
                store(
                    terms + n_terms + i,
                    overlap_step(
                        measure, splat(0), splat(values[k]), load(panel.values + run.start + i)
                    ),
                )
                memcpy(lanes + n_terms + i, panel.lanes + run.start + i, 4 * LANES)
                i += LANES
            n_terms, k = n_terms + run.count, k + 1
        for i in range(n_terms):
            sums[lanes[i]] += terms[i]


def inspect_csr(const int32_t[::1] indices, const int64_t[::1] indptr, int64_t n_columns):
    """Whether the structure is valid, with each row's columns strictly rising."""
    cdef Py_ssize_t i, p, n_rows = indptr.shape[0] - 1
    cdef int32_t falls = 0
    if indptr[0] != 0 or indptr[n_rows] != indices.shape[0]:
        return False
    for i in range(n_rows):
        if not indptr[i] <= indptr[i + 1] <= indices.shape[0]:
            return False
        if indptr[i] < indptr[i + 1]:
            falls |= (indices[indptr[i]] < 0) | (indices[indptr[i + 1] - 1] >= n_columns)
        for p in range(indptr[i] + 1, indptr[i + 1]):
            falls |= indices[p] <= indices[p - 1]
    return not falls
