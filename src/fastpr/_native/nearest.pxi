# The ending that finds each right row's k nearest left rows.
#
# The strip only filters. Let a be a pair's sum in the strip and e its exact value, with
# sqrt(a) <= sqrt(e) * (1 + relative) + absolute, and the same with a and e swapped. Write
# widen(x) = (sqrt(x) * (1 + relative) + absolute)^2. If k rows have a <= t, then k rows
# have e <= widen(t), so every true neighbour has too, and its a is at most
# widen(widen(t)). Rows above that limit are dropped; the rest are ranked by e.

cdef struct Shortlist:
    Entry* entries  # the first `n_exact` hold final distances, the others strip sums
    Py_ssize_t n_exact
    Py_ssize_t count


cdef void sort_entries(Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t split
    while count > 1:
        split = partition(entries, count)
        sort_entries(entries, split)
        entries += split + 1
        count -= split + 1


cdef class Nearest(Ending):
    """Fills `[group, right position]` of both outputs; short lists are left as given."""

    cdef Exact exact
    cdef double[:, :, ::1] distances
    cdef int64_t[:, :, ::1] indices
    cdef double relative, absolute
    cdef bint take_root, skip_self
    cdef Py_ssize_t k, spare

    def __init__(self, exact, distances, indices, relative, absolute, take_root, skip_self):
        self.exact, self.distances, self.indices = exact, distances, indices
        self.relative, self.absolute = relative, absolute
        self.take_root, self.skip_self = take_root, skip_self
        self.k = self.indices.shape[2]
        self.spare = self.k + 6

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept:
        cdef size_t capacity = 2 * self.k + self.spare
        return width * (sizeof(real) + sizeof(Shortlist) + capacity * sizeof(Entry))

    cdef void begin(self, Work* work) noexcept nogil:
        cdef real* limits = <real*>work.ending_scratch
        cdef Shortlist* lists = <Shortlist*>(limits + work.width)
        cdef Entry* entries = <Entry*>(lists + work.width)
        cdef Py_ssize_t lane
        for lane in range(work.padded_lanes):
            limits[lane] = INFINITY if lane < work.n_lanes else -1
            lists[lane] = Shortlist(entries + lane * (2 * self.k + self.spare), 0, 0)

    cdef void take(self, Work* work, const real* values, Py_ssize_t _kernel) noexcept nogil:
        cdef const real* limits = <real*>work.ending_scratch
        cdef Py_ssize_t r, v, lane, n_vectors = work.padded_lanes // LANES
        cdef unsigned passed
        for r in range(work.n_rows):
            for v in range(n_vectors):
                passed = not_greater(load(values + v * LANES), load(limits + v * LANES))
                while passed:
                    lane = v * LANES + lowest_bit(passed)
                    passed &= passed - 1
                    self.admit(work, lane, Entry(values[lane], work.left_rows[r]))
            values += work.width

    cdef inline void admit(self, Work* work, Py_ssize_t lane, Entry entry) noexcept nogil:
        cdef real* limits = <real*>work.ending_scratch
        cdef Shortlist* found = <Shortlist*>(limits + work.width) + lane
        if lane >= work.n_lanes or (self.skip_self and entry.index == work.right_rows[lane]):
            return
        found.entries[found.count] = entry
        found.count += 1
        if found.count - found.n_exact == self.k + self.spare:
            self.prune(found, limits + lane)
            if found.count - found.n_exact > self.k + self.spare // 2:  # ties
                self.settle(found, limits + lane, work.right_rows[lane])

    cdef inline double widened(self, double value) noexcept nogil:
        value = sqrt(value) * (1 + self.relative) + self.absolute
        return value * value

    cdef void prune(self, Shortlist* found, real* limit) noexcept nogil:
        """Lower the limit by the k-th smallest strip sum, and drop what is above it."""
        cdef Entry* rough = found.entries + found.n_exact
        cdef Py_ssize_t i, kept = self.k, count = found.count - found.n_exact
        if count <= self.k:
            return
        move_smallest_first(rough, count, self.k)
        limit[0] = min(limit[0], <real>self.widened(self.widened(rough[self.k - 1].key)))
        for i in range(self.k, count):
            rough[kept] = rough[i]
            kept += rough[i].key <= limit[0]
        found.count = found.n_exact + kept

    cdef void settle(self, Shortlist* found, real* limit, int64_t query) noexcept nogil:
        """Replace strip sums by final distances, and keep the k nearest."""
        cdef Py_ssize_t i
        cdef double value
        for i in range(found.n_exact, found.count):
            value = self.exact.between(found.entries[i].index, query)
            found.entries[i].key = sqrt(value) if self.take_root else value
        if found.count > self.k:
            move_smallest_first(found.entries, found.count, self.k)
            found.count = self.k
            if found.entries[self.k - 1].key == 0:
                limit[0] = -1  # rows come in order, so no later one can win a tie
        found.n_exact = found.count

    cdef void end(self, Work* work) noexcept nogil:
        cdef real* limits = <real*>work.ending_scratch
        cdef Shortlist* found = <Shortlist*>(limits + work.width)
        cdef Py_ssize_t lane, i, position
        for lane in range(work.n_lanes):
            self.prune(found, limits + lane)
            self.settle(found, limits + lane, work.right_rows[lane])
            sort_entries(found.entries, found.count)
            position = work.right_start + lane
            for i in range(found.count):
                self.distances[work.group, position, i] = found.entries[i].key
                self.indices[work.group, position, i] = found.entries[i].index
            found += 1
