# The k nearest rows. By promise (2) in shortlist.pxi each sum bounds sqrt(e) from above,
# and the k-th smallest of those bounds, or of the exact values, is a valid reach.

cdef enum:
    MAX_TRACKED = 1024  # for a larger k, keeping the bounds in order costs more than it saves


cdef inline vec inserted(vec before, vec current, vec new) noexcept nogil:
    """Each value stays, or gives way to the larger of the new one and the one before it."""
    return vmin(vmax(shift_up(before, current), new), current)


cdef inline void insert_sorted(real* values, Py_ssize_t n_vectors, vec new) noexcept nogil:
    cdef vec current, before = splat(-INFINITY)
    cdef Py_ssize_t v
    for v in range(n_vectors):
        current = load(values + v * LANES)
        store(values + v * LANES, inserted(before, current, new))
        before = current


@cython.final
cdef class Nearest(Collector):
    """Fills `[group, query]` of both outputs, leaving alone what a short list lacks.

    A query that needs more than `budget` exact distances is given up, with -1 as first index.
    """

    cdef double[:, :, ::1] distances
    cdef int64_t[:, :, ::1] indices
    cdef Py_ssize_t k, n_vectors, capacity, budget

    def __init__(self, distances, indices, budget):
        self.distances, self.indices, self.budget = distances, indices, budget
        self.k = self.indices.shape[2]
        self.n_vectors = whole_vectors(self.k) // LANES if self.k <= MAX_TRACKED else 0
        self.capacity = 6 * self.k + 96  # and room for the hits that overfill it
        self.list_bytes = aligned(
            (self.capacity + MAX_HITS) * sizeof(Entry) + self.n_vectors * sizeof(vec)
        )

    cdef void open(self, Shortlist* found, int64_t query, char* memory) noexcept nogil:
        cdef Py_ssize_t v
        Collector.open(self, found, query, memory)
        prefetch(&self.distances[0, query, 0])
        prefetch(&self.indices[0, query, 0])
        found.uppers = <real*>memory
        found.entries = <Entry*>(found.uppers + self.n_vectors * LANES)
        for v in range(self.n_vectors):
            store(found.uppers + v * LANES, splat(INFINITY))

    cdef void admit(
        self, Shortlist* found, const real* sums, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef vec low, high, new
        append_hits(found, sums, rows, count)
        if 0 < self.n_vectors <= 2:  # which can stay in registers
            low, high = load(found.uppers), load(found.uppers + (self.n_vectors - 1) * LANES)
            for i in range(count):
                new = splat(self.upper(sums[i], rows[i]))
                if self.n_vectors == 2:
                    high = inserted(low, high, new)
                low = inserted(splat(-INFINITY), low, new)
            if self.n_vectors == 2:
                store(found.uppers + LANES, high)
            store(found.uppers, low)
            self.follow_uppers(found)
        elif self.n_vectors and (count > 1 or sums[0] < found.uppers[self.k - 1]):
            for i in range(count):
                new = splat(self.upper(sums[i], rows[i]))
                insert_sorted(found.uppers, self.n_vectors, new)
            self.follow_uppers(found)
        if found.count >= self.capacity:
            self.drop_beyond_limit(found)
            if found.count > self.capacity - self.k // 2 - 16:
                self.settle(found)

    cdef inline real upper(self, real total, int64_t row) noexcept nogil:
        """The row's part of the bound, squared, in the sums' units."""
        cdef real upper = total + self.lift
        cdef double reach
        if self.row_clipped is not None and self.row_clipped[row] > 0:
            reach = sqrt(upper) + self.row_clipped[row] * self.per_unit
            upper = reach * reach
        return upper

    cdef inline void follow_uppers(self, Shortlist* found) noexcept nogil:
        cdef double spare = found.slack
        if self.query_clipped is not None:
            spare += self.query_clipped[found.query]
        Collector.narrow(
            self, found, self.grow * (self.unit * sqrt(found.uppers[self.k - 1]) + spare)
        )

    cdef void drop_beyond_limit(self, Shortlist* found) noexcept nogil:
        cdef Py_ssize_t i, kept = found.n_exact
        cdef double limit = found.limit
        cdef Entry entry
        for i in range(found.n_exact, found.count):
            entry = found.entries[i]
            found.entries[kept] = entry
            kept += entry.key <= limit
        found.count = kept

    cdef void settle(self, Shortlist* found) noexcept nogil:
        """Measure the list and keep the k nearest. The likeliest go first, to cut the rest."""
        cdef Py_ssize_t n_rough = found.count - found.n_exact
        if n_rough > self.k + self.k // 2 + 8:
            move_smallest_first(found.entries + found.n_exact, n_rough, self.k)
            self.measure(found, self.k)
            self.drop_beyond_limit(found)
        self.measure(found, found.count - found.n_exact)
        found.count = found.n_exact = min(found.count, self.k)
        if found.n_measured > self.budget:
            found.limit = -INFINITY

    cdef void measure(self, Shortlist* found, Py_ssize_t count) noexcept nogil:
        self.exact.rank(found.entries + found.n_exact, count, found.query)
        found.n_exact += count
        found.n_measured += count
        if found.n_exact < self.k:
            return
        if found.n_exact <= FEW:
            sort_few(found.entries, found.n_exact)
        else:
            move_smallest_first(found.entries, found.n_exact, self.k)
        cdef double farthest = found.entries[self.k - 1].key
        Collector.narrow(self, found, sqrt(self.exact.sum_at(farthest, found.query)))
        if farthest == 0 and self.in_order and self.exact.measure != DOT:
            if found.n_exact == found.count:
                found.limit = -INFINITY  # no later row can win a tie

    cdef void close(self, Shortlist* found, Py_ssize_t group) noexcept nogil:
        cdef Py_ssize_t i
        self.drop_beyond_limit(found)
        self.settle(found)
        if found.n_measured > self.budget:
            self.indices[group, found.query, 0] = -1
            return
        if found.count < self.k or found.n_measured > FEW:  # else `measure` sorted them
            sort_entries(found.entries, found.count)
        for i in range(found.count):
            self.distances[group, found.query, i] = found.entries[i].key
            self.indices[group, found.query, i] = found.entries[i].index
