"""Passes over all variables of a batch of SVM duals; `offsets` delimits the problems."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from fastpr._native.pool cimport Worker, run_tasks
from fastpr._native.ranking cimport Entry, move_smallest_first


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


cdef class Variables:
    cdef const double[::1] alpha, gradient, lower, upper
    cdef const int64_t[::1] offsets, sizes
    cdef uint8_t[::1] ages

    def __init__(self, alpha, gradient, lower, upper, offsets):
        self.alpha, self.gradient, self.lower, self.upper = alpha, gradient, lower, upper
        self.offsets = offsets

    cdef inline double rise_key(self, Py_ssize_t i) noexcept nogil:
        return unless(self.alpha[i] >= self.upper[i], -self.gradient[i])

    cdef inline double fall_key(self, Py_ssize_t i) noexcept nogil:
        return unless(self.alpha[i] <= self.lower[i], self.gradient[i])

    def survey(self, double[:, ::1] out):
        """By problem: the highest gradient that can rise, the lowest that can fall, and the
        mean gradient of the free variables, or else the middle of those two.
        """
        cdef Py_ssize_t problem, i, n_free
        cdef double rise, fall, total
        cdef bint free
        with nogil:
            for problem in range(out.shape[1]):
                rise, fall, total, n_free = INFINITY, INFINITY, 0, 0
                for i in range(self.offsets[problem], self.offsets[problem + 1]):
                    rise, fall = min(rise, self.rise_key(i)), min(fall, self.fall_key(i))
                    free = (self.lower[i] < self.alpha[i]) & (self.alpha[i] < self.upper[i])
                    total += free * self.gradient[i]
                    n_free += free
                out[0, problem], out[1, problem] = -rise, fall
                out[2, problem] = total / n_free if n_free else (fall - rise) / 2

    def choose(self, const int64_t[::1] sizes, ages, int n_threads):
        """Pick up to `sizes` variables of each problem.

        `ages` counts the rounds for which each has been picked in a row; 0 means not now.
        """
        self.sizes, self.ages = sizes, ages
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
        for i in range(start, stop):
            if ages[i]:
                if self.lower[i] < self.alpha[i] < self.upper[i]:
                    offer(&kept, ages[i], i)
                ages[i] = 0
        trim(&kept)
        for i in range(kept.count):
            ages[kept.entries[i].index] = <uint8_t>min(kept.entries[i].key + 1, 255.0)
        cdef Top risers = Top(scratch + room, (size - kept.count) // 2, 0, INFINITY)
        cdef Top fallers = Top(scratch + 2 * room, risers.k, 0, INFINITY)
        for i in range(start, stop):
            if not ages[i]:
                offer(&risers, self.rise_key(i), i)
                offer(&fallers, self.fall_key(i), i)
        trim(&risers)
        trim(&fallers)
        for i in range(risers.count):
            ages[risers.entries[i].index] = 1
        for i in range(fallers.count):
            ages[fallers.entries[i].index] = 1


cdef void choose_task(void* variables, Py_ssize_t problem, Worker* worker) noexcept nogil:
    (<Variables>variables).choose_for(problem, <Entry*>worker.scratch)
