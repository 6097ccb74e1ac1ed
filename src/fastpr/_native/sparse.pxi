# Strips measured from sparse rows.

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

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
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
        cdef vec size, sizes
        for r in range(work.n_rows):
            sums = work.sums + r * work.width
            memset(sums, 0, work.padded_lanes * sizeof(real))
            if measure == DOT:
                add_overlap(DOT, work, self.left, r, panel)
                continue
            if measure == SQUARED:
                add_overlap(SQUARED, work, self.left, r, panel)
            else:
                add_overlap(ABSOLUTE, work, self.left, r, panel)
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
