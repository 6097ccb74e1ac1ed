"""Passes over all variables of a batch of SVM duals; `offsets` delimits the problems."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint32_t

from fastpr._native.pool cimport Worker, run_tasks
from fastpr._native.ranking cimport Entry, move_smallest_first


cdef struct Levels:
    double highest  # gradient that can rise
    double lowest  # that can fall
    double middle  # the mean gradient of the free variables, or else the middle of those two


cdef struct Top:
    # Collects the `k` entries with the smallest keys, in room for 2 * k + 1.
    Entry* entries
    Py_ssize_t k
    Py_ssize_t count
    double limit


cdef inline void offer(Top* top, double key, int64_t index) noexcept nogil:
    if key < top.limit:
        top.entries[top.count] = Entry(key, index)
        top.count += 1
        if top.count > 2 * top.k:
            trim(top)


cdef void trim(Top* top) noexcept nogil:
    if top.count > top.k:
        move_smallest_first(top.entries, top.count, top.k)
        top.count = top.k
        top.limit = top.entries[top.k - 1].key if top.k else -INFINITY


cdef inline double unless(bint blocked, double value) noexcept nogil:
    """`value`, or infinity if blocked, with no branch to mispredict."""
    cdef double[2] penalty = [0, INFINITY]
    return value + penalty[blocked]


cdef inline double scrambled(uint32_t number, uint32_t seed) noexcept nogil:
    """A number in [0, 1) that looks random."""
    number = (number + seed * 0x632BE5ABU) * 0x9E3779B1U
    return <uint32_t>((number ^ number >> 15) * 0x85EBCA6BU) / 4294967296.0


cdef inline double drawn(double key, double least, double bar, double lot) noexcept nogil:
    """Puts the least key first, then those below `bar` by lot, then the others in order."""
    return max(key - bar, 0.0) - (key < bar) * (1 + lot) - (key <= least)


@cython.final
cdef class Variables:
    cdef const double[::1] alpha, gradient, lower, upper
    cdef const int64_t[::1] offsets, sizes
    cdef uint8_t[::1] ages
    cdef const double[:, ::1] levels
    cdef uint32_t seed

    def __init__(self, alpha, gradient, lower, upper, offsets):
        self.alpha, self.gradient, self.lower, self.upper = alpha, gradient, lower, upper
        self.offsets = offsets

    cdef inline double rise_key(self, Py_ssize_t i) noexcept nogil:
        return unless(self.alpha[i] >= self.upper[i], -self.gradient[i])

    cdef inline double fall_key(self, Py_ssize_t i) noexcept nogil:
        return unless(self.alpha[i] <= self.lower[i], self.gradient[i])

    cdef inline bint is_free(self, Py_ssize_t i) noexcept nogil:
        return (self.lower[i] < self.alpha[i]) & (self.alpha[i] < self.upper[i])

    cdef Levels levels_of(self, Py_ssize_t problem) noexcept nogil:
        cdef Py_ssize_t i, n_free = 0
        cdef double rise = INFINITY, fall = INFINITY, total = 0
        cdef bint free
        for i in range(self.offsets[problem], self.offsets[problem + 1]):
            rise, fall = min(rise, self.rise_key(i)), min(fall, self.fall_key(i))
            free = self.is_free(i)
            total += free * self.gradient[i]
            n_free += free
        return Levels(-rise, fall, total / n_free if n_free else (fall - rise) / 2)

    def survey(self, double[:, ::1] out):
        """Write each problem's Levels as a column, and return the largest violation."""
        cdef Py_ssize_t problem
        cdef Levels levels
        cdef double violation = -INFINITY
        with nogil:
            for problem in range(out.shape[1]):
                levels = self.levels_of(problem)
                out[0, problem], out[1, problem] = levels.highest, levels.lowest
                out[2, problem] = levels.middle
                violation = max(violation, levels.highest - levels.lowest)
        return violation

    def losses(self, const double[::1] intercepts, const double[::1] gradient):
        """The sum of all hinge losses times their costs, at a gradient with no ridge."""
        cdef Py_ssize_t problem, i
        cdef double shortfall, total = 0
        for problem in range(intercepts.shape[0]):
            for i in range(self.offsets[problem], self.offsets[problem + 1]):
                shortfall = gradient[i] - intercepts[problem]
                total += max(shortfall * self.upper[i], shortfall * self.lower[i])
        return total

    def rescale(self, const double[::1] image, double[::1] out):
        """Write the gradient that K @ alpha gives once it is scaled, problem by problem, so
        that the two classes' free variables are a margin apart.
        """
        cdef Py_ssize_t problem, i
        cdef double sums[2]
        cdef double counts[2]
        cdef double width
        for problem in range(self.offsets.shape[0] - 1):
            sums[0] = sums[1] = counts[0] = counts[1] = 0
            for i in range(self.offsets[problem], self.offsets[problem + 1]):
                if self.is_free(i):
                    sums[self.upper[i] > 0] += image[i]
                    counts[self.upper[i] > 0] += 1
            width = sums[1] / counts[1] - sums[0] / counts[0] if counts[0] * counts[1] else 0
            width = 2 / width if width > 0 else 1
            for i in range(self.offsets[problem], self.offsets[problem + 1]):
                out[i] = (1 if self.upper[i] > 0 else -1) - width * image[i]

    def near_margin(self, double near, double share, int64_t[::1] out):
        """List the variables that are free, or held to their bound by less than `near` or than
        `share` of the violation. Gives their count. A problem has at least two.
        """
        cdef Py_ssize_t problem, i, first, count = 0
        cdef Levels levels
        cdef double reach, hold, middle
        for problem in range(self.offsets.shape[0] - 1):
            levels, first = self.levels_of(problem), count
            middle = levels.middle
            reach = max(near, share * min(levels.highest - levels.lowest, 2.0))
            while count < first + 2:
                count = first
                for i in range(self.offsets[problem], self.offsets[problem + 1]):
                    hold = min(self.rise_key(i) + middle, self.fall_key(i) - middle)
                    out[count] = i
                    count += not hold > reach
                if reach == INFINITY:
                    break
                reach = INFINITY
        return count

    def choose(self, const int64_t[::1] sizes, ages, levels, seed, int n_threads):
        """Pick up to `sizes` variables of each problem: the worst pair, and a sample of the
        other violators. The very worst are alike, so they would only swing the boundary.

        `ages` counts the rounds for which each has been picked in a row; 0 means not now.
        `levels` is from `survey`.
        """
        self.sizes, self.ages, self.levels, self.seed = sizes, ages, levels, seed
        cdef Py_ssize_t problem, largest = 0
        for problem in range(sizes.shape[0]):
            largest = max(largest, sizes[problem])
        run_tasks(
            choose_task,
            <void*>self,
            sizes.shape[0],
            n_threads,
            3 * (2 * largest + 1) * sizeof(Entry),
        )

    cdef void choose_for(self, Py_ssize_t problem, Entry* scratch) noexcept nogil:
        cdef Py_ssize_t i, start = self.offsets[problem], stop = self.offsets[problem + 1]
        cdef Py_ssize_t size = self.sizes[problem], room = 2 * size + 1
        cdef uint8_t* ages = &self.ages[0]
        if size == 0 or size >= stop - start:
            for i in range(start, stop):
                ages[i] = size > 0
            return
        # The youngest free variables stay, which stops the rounds from zigzagging.
        cdef Top kept = Top(scratch, size // 2, 0, INFINITY)
        cdef Py_ssize_t n_free = 0
        for i in range(start, stop):
            n_free += self.is_free(i)
            if ages[i]:
                if self.is_free(i):
                    offer(&kept, ages[i], i)
                ages[i] = 0
        trim(&kept)
        for i in range(kept.count):
            ages[kept.entries[i].index] = <uint8_t>min(kept.entries[i].key + 1, 255.0)
        cdef Top risers = Top(scratch + room, (size - kept.count) // 2, 0, INFINITY)
        cdef Top fallers = Top(scratch + 2 * room, risers.k, 0, INFINITY)
        # Sampling suits rows that only have to change bounds. The more that are free and must
        # be fine-tuned, the more the size of a violation counts.
        cdef double share = min(1.0, 0.5 * n_free / size) ** 2, middle = self.levels[2, problem]
        cdef double highest = self.levels[0, problem], lowest = self.levels[1, problem]
        cdef double high = middle + share * (highest - middle)
        cdef double low = middle + share * (lowest - middle)
        cdef double rise, fall, lot
        for i in range(start, stop):
            if not ages[i]:
                lot = scrambled(i - start, self.seed)
                rise = drawn(self.rise_key(i), -highest, -high, lot)
                fall = drawn(self.fall_key(i), lowest, low, lot)
                offer(&risers, rise, i)
                offer(&fallers, fall, i)
        trim(&risers)
        trim(&fallers)
        for i in range(risers.count):
            ages[risers.entries[i].index] = 1
        for i in range(fallers.count):
            ages[fallers.entries[i].index] = 1


cdef void choose_task(void* variables, Py_ssize_t problem, Worker* worker) noexcept nogil:
    (<Variables>variables).choose_for(problem, <Entry*>worker.scratch)
