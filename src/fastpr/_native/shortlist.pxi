# The ending that shortlists left rows for each right row, or *query*.
#
# A source only filters. Let a be its sum for a pair, and e what `Exact` gives in its place.
# With `grow` a little above 1, and the query's `slack`, the source promises
#
#     (1)  unit * sqrt(a)  <=  grow * sqrt(e) + slack
#     (2)  sqrt(e)  <=  grow * (unit * sqrt(a + lift) + slack + both rows' `clipped`).
#
# If every wanted row is known to have sqrt(e) <= reach, then by (1) it has a <= limit,
# where limit = ((grow * reach + slack) / unit)^2. Only rows within the limit are measured.

cdef enum:
    MAX_HITS = 32


cdef struct Shortlist:
    int64_t query
    double slack
    double reach
    real limit
    Entry* entries  # the first `n_exact` hold distances, the others sums
    Py_ssize_t n_exact
    Py_ssize_t count
    Py_ssize_t capacity
    Py_ssize_t n_measured
    real* uppers


cdef inline void append_hits(
    Shortlist* found, const real* sums, const int64_t* rows, Py_ssize_t count
) noexcept nogil:
    cdef Entry* entries = found.entries + found.count
    cdef Py_ssize_t i
    for i in range(count):
        entries[i].key, entries[i].index = sums[i], rows[i]
    found.count += count


cdef void sort_entries(Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t split
    while count > FEW:
        split = partition(entries, count)
        sort_entries(entries, split)
        entries += split + 1
        count -= split + 1
    sort_few(entries, count)


cdef class Collector(Ending):
    cdef Exact exact
    cdef double grow, slack, unit, per_unit, lift
    cdef const double[::1] query_slack, query_clipped, row_clipped
    cdef bint skip_self, in_order
    cdef size_t list_bytes

    def expect(
        self, Exact exact, bint skip_self, double grow, double slack, double unit=1,
        double lift=0, query_slack=None, query_clipped=None, row_clipped=None,
    ):
        """Take the source's promise. `query_slack` adds to `slack`."""
        self.exact, self.skip_self, self.grow, self.slack = exact, skip_self, grow, slack
        self.unit, self.per_unit, self.lift, self.in_order = unit, 1 / unit, lift, True
        self.query_slack, self.query_clipped = query_slack, query_clipped
        self.row_clipped = row_clipped

    cdef void open(self, Shortlist* found, int64_t query, char* _memory) noexcept nogil:
        found.query, found.slack = query, self.slack
        if self.query_slack is not None:
            found.slack += self.query_slack[query]
        found.reach = found.limit = INFINITY
        found.n_exact = found.count = found.n_measured = 0

    cdef void admit(
        self, Shortlist* found, const real* sums, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        """Take up to MAX_HITS rows whose sums are within the limit."""

    cdef void close(self, Shortlist* found, Py_ssize_t group) noexcept nogil:
        pass

    cdef inline void narrow(self, Shortlist* found, double reach) noexcept nogil:
        found.reach = min(found.reach, reach)
        reach = (self.grow * found.reach + found.slack) * self.per_unit
        found.limit = min(found.limit, <real>(reach * reach))

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return (width + PANEL) * (sizeof(real) + sizeof(Shortlist) + self.list_bytes)

    cdef inline Shortlist* lists(self, Work* work) noexcept nogil:
        """Scratch holds each lane's limit, then its Shortlist, then that list's memory."""
        return <Shortlist*>(<real*>work.ending_scratch + work.width + PANEL)

    cdef void begin(self, Work* work) noexcept nogil:
        cdef real* limits = <real*>work.ending_scratch
        cdef Shortlist* lists = self.lists(work)
        cdef char* memory = <char*>(lists + work.width)
        cdef Py_ssize_t lane
        for lane in range(work.n_lanes):
            self.open(lists + lane, work.right_rows[lane], memory + lane * self.list_bytes)
            limits[lane] = lists[lane].limit
        for lane in range(work.n_lanes, work.width + PANEL):
            limits[lane] = -INFINITY

    cdef void take(self, Work* work, const real* values, Py_ssize_t _kernel) noexcept nogil:
        # Hits are listed first and handled after, so the comparisons need no branch.
        cdef uint64_t hits[MAX_STRIP + 1]
        cdef int hit_rows[MAX_STRIP + 1]
        cdef vec bounds[TILE_VECTORS]
        cdef real* limits = <real*>work.ending_scratch
        cdef Shortlist* lists = self.lists(work)
        cdef Py_ssize_t i, r, v, lane, n_hits, first = 0, width = work.width
        cdef uint64_t word, valid
        cdef int64_t row
        while first < work.n_lanes:
            valid = ~(<uint64_t>0) >> (64 - min(<Py_ssize_t>PANEL, work.n_lanes - first))
            for v in range(TILE_VECTORS):
                bounds[v] = load(limits + first + v * LANES)
            n_hits = 0
            for r in range(work.n_rows):
                word = 0
                for v in range(TILE_VECTORS):
                    word |= <uint64_t>not_greater(
                        load(values + r * width + first + v * LANES), bounds[v]
                    ) << (v * LANES)
                hits[n_hits], hit_rows[n_hits] = word & valid, r
                n_hits += (word & valid) != 0
            for i in range(n_hits):
                word, r = hits[i], hit_rows[i]
                row = work.left_rows[r]
                while word:
                    lane = first + lowest_bit(word)
                    word &= word - 1
                    if not (self.skip_self and row == lists[lane].query):
                        self.admit(lists + lane, values + r * width + lane, &row, 1)
                        limits[lane] = lists[lane].limit
            first += PANEL

    cdef void end(self, Work* work) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(work.n_lanes):
            self.close(self.lists(work) + lane, work.group)
