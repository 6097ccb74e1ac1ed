# The rows within a radius, which gives the reach from the start.

cdef class Within(Collector):
    """Keeps each query's rows in order, and their number in `counts`, until `hand_over`."""

    cdef const double[::1] radii
    cdef int64_t[::1] counts
    cdef Entry** results
    cdef Py_ssize_t n_queries
    cdef bint exhausted

    def __init__(self, radii, counts):
        self.radii, self.counts = radii, counts
        self.results = <Entry**>calloc(len(counts), sizeof(Entry*))
        if self.results == NULL:
            raise MemoryError
        self.n_queries = len(counts)

    def __dealloc__(self):
        cdef Py_ssize_t query
        for query in range(self.n_queries):
            free(self.results[query])
        free(self.results)

    def hand_over(self, double[::1] distances, int64_t[::1] indices):
        cdef Py_ssize_t query, i, at = 0
        if self.exhausted:
            raise MemoryError("The neighbours within this radius do not fit in memory.")
        for query in range(self.n_queries):
            for i in range(self.counts[query]):
                distances[at] = self.results[query][i].key
                indices[at] = self.results[query][i].index
                at += 1

    cdef void open(self, Shortlist* found, int64_t query, char* memory) noexcept nogil:
        Collector.open(self, found, query, memory)
        found.entries, found.capacity = NULL, 0
        Collector.narrow(self, found, sqrt(self.exact.sum_at(self.radii[query], query)))

    cdef void admit(
        self, Shortlist* found, const real* sums, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef void* grown
        if found.count + count > found.capacity:
            self.settle(found)
            grown = realloc(found.entries, (2 * found.count + MAX_HITS) * sizeof(Entry))
            if grown == NULL:
                self.exhausted, found.limit = True, -INFINITY
                return
            found.entries, found.capacity = <Entry*>grown, 2 * found.count + MAX_HITS
        append_hits(found, sums, rows, count)

    cdef void settle(self, Shortlist* found) noexcept nogil:
        cdef Py_ssize_t i, first = found.n_exact
        if found.count > first:
            self.exact.rank(found.entries + first, found.count - first, found.query)
        for i in range(first, found.count):
            found.entries[found.n_exact] = found.entries[i]
            found.n_exact += found.entries[i].key <= self.radii[found.query]
        found.count = found.n_exact

    cdef void close(self, Shortlist* found, Py_ssize_t _group) noexcept nogil:
        self.settle(found)
        sort_entries(found.entries, found.count)
        self.results[found.query], self.counts[found.query] = found.entries, found.count
