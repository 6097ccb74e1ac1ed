# A k-d tree for few columns, laid out for vectors: a leaf is LEAF rows stored by column,
# and a node has the bounding boxes of LANES children.
#
# A box's sum takes, in each column, the difference to the box's nearest point. No row in
# the box has a smaller difference, and rounding keeps that order, so none has a smaller sum.

cdef enum:
    LEAF = MAX_HITS
    SAMPLES = 16
    MAX_BINS = 256
    MAX_HALVINGS = 4
    QUERIES_PER_TASK = 128

LEAF_ROWS = LEAF


cdef class Splitting(RowPass):
    """Rearranges `order` so that each aligned run of `leaf_rows * 2**j` rows is a k-d cell.

    A pass takes bands of such a length, and splits each down to `leaf_rows`. Boxes are
    measured afterwards, so a rough split costs only time.
    """

    cdef int64_t[::1] order, spare
    cdef uint8_t[::1] bins
    cdef public Py_ssize_t leaf_rows

    def __init__(self, Rows rows, order, spare, bins):
        self.rows, self.order, self.spare, self.bins = rows, order, spare, bins

    def part_rows(self, Py_ssize_t size):
        return self.part_of(size)

    cdef Py_ssize_t part_of(self, Py_ssize_t size) noexcept nogil:
        """One pass makes several cuts in a column, if every column can still have as many."""
        cdef int n_halvings = (lowest_bit(size) - lowest_bit(LEAF)) // self.rows.n_columns
        return size >> min(max(n_halvings, 1), <int>MAX_HALVINGS)

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.split(start, stop - start, self.band_rows)

    cdef void split(self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i, part = max(self.part_of(size), self.leaf_rows)
        if count > part:
            self.divide(start, count, part, self.widest_column(&self.order[start], count), 8)
        for i in range((count + part - 1) // part if part > self.leaf_rows else 0):
            self.split(start + i * part, min(part, count - i * part), part)

    cdef void divide(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t part, Py_ssize_t k, int tries
    ) noexcept nogil:
        """Sort by a histogram of column k, and again in a large bin that a cut falls in."""
        cdef const real* column = &self.rows.values[k]
        cdef int64_t* order = &self.order[start]
        cdef int64_t* spare = &self.spare[start]
        cdef uint8_t* bins = &self.bins[start]
        cdef Py_ssize_t sizes[MAX_BINS]
        cdef Py_ssize_t ends[MAX_BINS]
        cdef Py_ssize_t i, first = 0, width = self.rows.n_columns, stride = 1 + count // SAMPLES
        cdef int bin, n_bins = min(8 + count // 4, <Py_ssize_t>MAX_BINS)
        cdef real value, low = INFINITY, high = -INFINITY
        for i in range(count // stride):
            value = column[order[i * stride] * width]
            low, high = min(low, value), max(high, value)
        cdef real scale = (n_bins - 3) / max(high - low, <real>1e-30)
        memset(sizes, 0, n_bins * sizeof(Py_ssize_t))
        for i in range(count):
            value = (column[order[i] * width] - low) * scale + 1
            bin = <int>min(max(0, value), <real>(n_bins - 1))
            bins[i] = bin
            sizes[bin] += 1
        for bin in range(n_bins):
            ends[bin] = first
            first += sizes[bin]
        for i in range(count):
            bin = bins[i]
            spare[ends[bin]] = order[i]
            ends[bin] += 1
        memcpy(order, spare, count * sizeof(int64_t))
        cdef Py_ssize_t tolerated = 6 + 2 * min(count, 2 * part) // MAX_BINS
        for bin in range(n_bins if tries else 0):
            first = start + ends[bin] - sizes[bin]
            if tolerated < sizes[bin] < count and (first & part - 1) + sizes[bin] > part:
                self.divide(first, sizes[bin], part, k, tries - 1)

    cdef Py_ssize_t widest_column(self, const int64_t* order, Py_ssize_t count) noexcept nogil:
        """By a sample's mean deviation, which an outlier sways less than the range."""
        cdef Py_ssize_t i, k, best = 0, width = self.rows.n_columns
        cdef Py_ssize_t n_samples = min(count, SAMPLES + count // 64)
        cdef Py_ssize_t stride = count // n_samples
        cdef const real* values = &self.rows.values[0]
        cdef real mean, spread, widest = -1
        for k in range(width):
            mean = spread = 0
            for i in range(n_samples):
                mean += values[order[i * stride] * width + k]
            mean /= n_samples
            for i in range(n_samples):
                spread += fabs(values[order[i * stride] * width + k] - mean)
            best, widest = k if spread > widest else best, max(spread, widest)
        return best


cdef class Leaves(RowPass):
    """Packs leaf i by column into `leaves[i]`, and its two corners into `corners[i]`."""

    cdef const int64_t[::1] order
    cdef real[:, :, ::1] leaves, corners

    def __init__(self, Rows rows, order, leaves, corners):
        self.rows, self.order, self.leaves, self.corners = rows, order, leaves, corners

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t leaf, i, k, row, width = self.rows.n_columns
        cdef vec low, high
        for leaf in range(start, stop):
            for i in range(LEAF):
                row = self.order[min(leaf * LEAF + i, self.order.shape[0] - 1)]
                for k in range(width):
                    self.leaves[leaf, k, i] = self.rows.values[row * width + k]
            for k in range(width):
                low = high = load(&self.leaves[leaf, k, 0])
                for i in range(1, LEAF // LANES):
                    low = vmin(low, load(&self.leaves[leaf, k, i * LANES]))
                    high = vmax(high, load(&self.leaves[leaf, k, i * LANES]))
                self.corners[leaf, k, 0] = -first_lane(spread_max(-low))
                self.corners[leaf, k, 1] = first_lane(spread_max(high))


cdef class Descent:
    """Searches a tree. `boxes[firsts[level] + node]` has, by column, the children's two
    corners; `counts[level]` is the number of those children. Level 0's are leaves.
    """

    cdef const int64_t[::1] order, firsts, counts, query_order
    cdef const real[:, :, ::1] leaves, boxes
    cdef Rows queries
    cdef Collector collector
    cdef Measure measure

    def __init__(self, order, leaves, boxes, firsts, counts, Measure measure):
        self.order, self.leaves, self.boxes = order, leaves, boxes
        self.firsts, self.counts, self.measure = firsts, counts, measure

    def run(self, Collector collector, Rows queries, query_order, int n_threads):
        self.collector, self.queries, self.query_order = collector, queries, query_order
        collector.in_order = False
        cdef Py_ssize_t n_tasks = (len(query_order) - 1) // QUERIES_PER_TASK + 1
        run_tasks(descent_task, <void*>self, n_tasks, n_threads, collector.list_bytes)

    cdef void search(self, Py_ssize_t task, Worker* worker) noexcept nogil:
        cdef Py_ssize_t i, first = task * QUERIES_PER_TASK
        cdef int64_t query
        cdef Shortlist found
        for i in range(first, min(first + QUERIES_PER_TASK, self.query_order.shape[0])):
            query = self.query_order[min(i + 2, self.query_order.shape[0] - 1)]
            prefetch(&self.queries.values[query * self.queries.n_columns])
            query = self.query_order[i]
            self.collector.open(&found, query, worker.scratch)
            self.visit(
                &found, &self.queries.values[query * self.queries.n_columns],
                self.firsts.shape[0] - 1, 0,
            )
            self.collector.close(&found, 0)
            if found.n_measured > 1000 and interrupted(worker):
                return

    cdef void visit(
        self, Shortlist* found, const real* query, Py_ssize_t level, Py_ssize_t node
    ) noexcept nogil:
        cdef const real* box = &self.boxes[self.firsts[level] + node, 0, 0]
        cdef Py_ssize_t k, child, n_children = self.counts[level] - node * LANES
        cdef unsigned waiting = (1u << min(n_children, <Py_ssize_t>LANES)) - 1
        cdef vec point, sums = splat(0)
        cdef real bounds[LANES]
        for k in range(self.queries.n_columns):
            point = splat(query[k])
            sums = self.add(
                sums, point, vmin(vmax(point, load(box)), load(box + LANES))
            )
            box += 2 * LANES
        store(bounds, sums)
        while True:
            waiting &= not_greater(sums, splat(found.limit))
            if not waiting:
                return
            child = nearest_lane(bounds, waiting)
            waiting &= ~(1u << child)
            if level:
                self.visit(found, query, level - 1, node * LANES + child)
            else:
                self.visit_leaf(found, query, node * LANES + child)

    cdef void visit_leaf(
        self, Shortlist* found, const real* query, Py_ssize_t leaf
    ) noexcept nogil:
        cdef const real* columns = &self.leaves[leaf, 0, 0]
        cdef vec totals[LEAF]  # only one for each vector is used
        cdef real sums[LEAF]
        cdef int64_t rows[LEAF]
        cdef Py_ssize_t i, k, v, n_hits = 0
        cdef uint64_t passed = 0
        for v in range(LEAF // 8):
            prefetch(&self.order[leaf * LEAF] + 8 * v)
        for v in range(LEAF // LANES):
            totals[v] = splat(0)
        for k in range(self.queries.n_columns):
            for v in range(LEAF // LANES):
                totals[v] = self.add(
                    totals[v], splat(query[k]), load(columns + k * LEAF + v * LANES)
                )
        for v in range(LEAF // LANES):
            store(sums + v * LANES, totals[v])
            passed |= <uint64_t>not_greater(totals[v], splat(found.limit)) << (v * LANES)
        passed &= (<uint64_t>1 << min(self.order.shape[0] - leaf * LEAF, <Py_ssize_t>LEAF)) - 1
        while passed:
            i = lowest_bit(passed)
            passed &= passed - 1
            sums[n_hits], rows[n_hits] = sums[i], self.order[leaf * LEAF + i]
            n_hits += not self.collector.skip_self or rows[n_hits] != found.query
        if n_hits:
            self.collector.admit(found, sums, rows, n_hits)

    cdef inline vec add(self, vec total, vec a, vec b) noexcept nogil:
        if self.measure == SQUARED:
            return step(SQUARED, 0, total, a, b)
        if self.measure == ABSOLUTE:
            return step(ABSOLUTE, 0, total, a, b)
        return step(LARGEST, 0, total, a, b)


cdef inline int nearest_lane(const real* bounds, unsigned lanes) noexcept nogil:
    cdef int lane, best = lowest_bit(lanes)
    lanes &= lanes - 1
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        best = lane if bounds[lane] < bounds[best] else best
    return best


cdef void descent_task(void* descent, Py_ssize_t task, Worker* worker) noexcept nogil:
    (<Descent>descent).search(task, worker)
