"""The float64 distance of one pair, which every fast path defers to.

Terms are added in column order, so results are the same on every vector path and layout.
"""

from cython cimport floating
from libc.math cimport M_PI, cos, fabs, pow, sin

from fastpr._native.codes cimport *

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) nogil

cdef enum:
    AT_ONCE = 4  # one pair's additions wait for each other; several pairs' overlap
    RUN = 32


cdef inline double add_term(
    Measure measure, double power, double total, double a, double b
) noexcept nogil:
    if measure == DOT:
        return total + a * b
    if measure == SQUARED:
        return total + (a - b) * (a - b)
    if measure == ABSOLUTE:
        return total + fabs(a - b)
    if measure == LARGEST:
        return max(total, fabs(a - b))
    if measure == UNEQUAL:
        return total + (a != b)
    return total + pow(fabs(a - b), power)


cdef inline double value_at(const Matrix* table, bint single, int64_t at) noexcept nogil:
    return (<const float*>table.values)[at] if single else (<const double*>table.values)[at]


cdef inline void sum_dense(
    Measure measure, const floating** rows, const floating* other, Py_ssize_t width,
    double* out,
) noexcept nogil:
    cdef double totals[AT_ONCE]
    cdef double terms[AT_ONCE][RUN]
    cdef Py_ssize_t k, n, run
    for n in range(AT_ONCE):
        totals[n] = 0
    # The terms of a run of columns can share vectors, though their additions cannot.
    for run in range(width // RUN):
        for n in range(AT_ONCE):
            for k in range(RUN):
                terms[n][k] = add_term(
                    measure, 0, -0.0, rows[n][run * RUN + k], other[run * RUN + k]
                )
        for k in range(RUN):
            for n in range(AT_ONCE):
                totals[n] += terms[n][k]
    for k in range(width - width % RUN, width):
        for n in range(AT_ONCE):
            totals[n] = add_term(measure, 0, totals[n], rows[n][k], other[k])
    for n in range(AT_ONCE):
        out[n] = totals[n]


cdef inline void sum_several(
    Exact exact, Measure measure, const floating* left, Entry* entries, Py_ssize_t count,
    int64_t j,
) noexcept nogil:
    cdef Py_ssize_t n, first = 0, width = exact.left.width
    cdef const floating* other = <const floating*>exact.right.values + j * width
    cdef const floating* rows[AT_ONCE]
    cdef double totals[AT_ONCE]
    cdef Py_ssize_t line, fetched = 0, n_lines = min(1 + width * sizeof(floating) // 64, 16)
    while first < count:
        while fetched < min(count, first + 2 * AT_ONCE + 16 // n_lines):
            for line in range(n_lines):
                prefetch(<const char*>(left + entries[fetched].index * width) + 64 * line)
            fetched += 1
        for n in range(AT_ONCE):
            rows[n] = left + entries[min(first + n, count - 1)].index * width
        sum_dense(measure, rows, other, width, totals)
        for n in range(min(<Py_ssize_t>AT_ONCE, count - first)):
            entries[first + n].key = totals[n]
        first += AT_ONCE


cdef inline void sum_each(
    Exact exact, Measure measure, Entry* entries, Py_ssize_t count, int64_t j
) noexcept nogil:
    if exact.single:
        sum_several(exact, measure, <const float*>exact.left.values, entries, count, j)
    else:
        sum_several(exact, measure, <const double*>exact.left.values, entries, count, j)


cdef inline double sum_pair(
    Exact exact, Measure measure, int64_t i, int64_t j, double left_scale, double right_scale,
    double unit,
) noexcept nogil:
    """The sum for the scaled rows. Minkowski's differences are divided by `unit`."""
    cdef const Matrix* left = &exact.left
    cdef const Matrix* right = &exact.right
    cdef Py_ssize_t k, left_column, right_column, width = left.width
    cdef double a, b, total = 0
    if left.indptr == NULL:
        for k in range(width):
            a = value_at(left, exact.single, i * width + k) * left_scale
            b = value_at(right, exact.single, j * width + k) * right_scale
            if measure == MINKOWSKI:
                a, b = (a - b) / unit, 0
            total = add_term(measure, exact.power, total, a, b)
        return total
    cdef int64_t p = left.indptr[i], q = right.indptr[j]
    while p < left.indptr[i + 1] or q < right.indptr[j + 1]:
        left_column = left.indices[p] if p < left.indptr[i + 1] else width
        right_column = right.indices[q] if q < right.indptr[j + 1] else width
        a = value_at(left, exact.single, p) if left_column <= right_column else 0
        b = value_at(right, exact.single, q) if right_column <= left_column else 0
        total = add_term(measure, exact.power, total, a * left_scale, b * right_scale)
        p += left_column <= right_column
        q += right_column <= left_column
    return total


cdef double angular(Exact exact, int64_t i, int64_t j, double dot) noexcept nogil:
    """The cosine distance: half the squared distance between the normalised rows."""
    cdef double left = exact.left_terms[i], right = exact.right_terms[j]
    if left == 0 or right == 0:
        return 0 if left == right else 1
    # This form keeps ties between whole-number rows, but cancels for close ones.
    cdef double apart = 1 - dot / sqrt(left * right)
    if apart > 1e-3:
        return min(apart, 2.0)
    return sum_pair(exact, SQUARED, i, j, 1 / sqrt(left), 1 / sqrt(right), 1) / 2


cdef double haversine(Exact exact, int64_t i, int64_t j) noexcept nogil:
    """The squared chord between two (latitude, longitude) pairs."""
    cdef const double* a = <const double*>exact.left.values + 2 * i
    cdef const double* b = <const double*>exact.right.values + 2 * j
    cdef double north = sin((a[0] - b[0]) / 2), east = sin((a[1] - b[1]) / 2)
    return 4 * max(north * north + cos(a[0]) * cos(b[0]) * east * east, 0.0)


cdef double mahalanobis(Exact exact, int64_t i, int64_t j) noexcept nogil:
    cdef Py_ssize_t row, k, width = exact.left.width
    cdef const double* a = <const double*>exact.left.values + width * i
    cdef const double* b = <const double*>exact.right.values + width * j
    cdef double component, total = 0
    for row in range(exact.whitener.shape[0]):
        component = 0
        for k in range(width):
            component += exact.whitener[row, k] * (a[k] - b[k])
        total += component * component
    return total


cdef double jaccard(Exact exact, int64_t i, int64_t j) noexcept nogil:
    cdef Py_ssize_t width = exact.left.width
    cdef double a = value_at(&exact.left, exact.single, (i + 1) * width - 1)
    cdef double b = value_at(&exact.right, exact.single, (j + 1) * width - 1)
    cdef double shared = sum_pair(exact, DOT, i, j, 1, 1, 1) - a * b
    return (a + b - 2 * shared) / max(a + b - shared, 1.0)


cdef Matrix table_of(values, const int32_t[::1] indices, const int64_t[::1] indptr, width):
    cdef const unsigned char[::1] raw = values.view("u1")
    if indptr is None:
        return Matrix(&raw[0], NULL, NULL, width)
    if len(indices) == 0:
        return Matrix(NULL, NULL, &indptr[0], width)
    return Matrix(&raw[0], &indices[0], &indptr[0], width)


cdef class Exact:
    """Measures left rows against right rows, each given as (values, indices, indptr, width).

    The terms are the rows' squared norms for ANGULAR; for DOT, see `sum_at`.
    """

    def __init__(
        self, left, right, Measure measure, Form form=IDENTITY, double power=1,
        left_terms=None, right_terms=None, whitener=None,
    ):
        self.arrays, self.single = (left, right), left[0].itemsize == 4
        self.left = table_of(left[0], left[1], left[2], left[3])
        self.right = table_of(right[0], right[1], right[2], right[3])
        self.measure, self.form, self.power, self.whitener = measure, form, power, whitener
        self.left_terms, self.right_terms = left_terms, right_terms

    cdef double between(self, int64_t i, int64_t j) noexcept nogil:
        """What the tile would sum, were it free of error."""
        cdef double largest
        if self.measure == SQUARED:
            return sum_pair(self, SQUARED, i, j, 1, 1, 1)
        if self.measure == ANGULAR:
            return angular(self, i, j, sum_pair(self, DOT, i, j, 1, 1, 1))
        if self.measure == HAVERSINE:
            return haversine(self, i, j)
        if self.measure == MAHALANOBIS:
            return mahalanobis(self, i, j)
        if self.measure == JACCARD:
            return jaccard(self, i, j)
        if self.measure != MINKOWSKI:
            return sum_pair(self, self.measure, i, j, 1, 1, 1)
        largest = sum_pair(self, MINKOWSKI, i, j, 1, 1, 1)
        if 1e-290 < largest < 1e290:
            return pow(largest, 1 / self.power)
        largest = sum_pair(self, LARGEST, i, j, 1, 1, 1)
        if largest == 0:
            return 0
        return largest * pow(sum_pair(self, MINKOWSKI, i, j, 1, 1, largest), 1 / self.power)

    cdef void rank(self, Entry* entries, Py_ssize_t count, int64_t j) noexcept nogil:
        """Set each entry's key to its row's distance from right row j."""
        cdef Py_ssize_t n
        cdef bint dense = self.left.indptr == NULL
        if dense and self.measure == SQUARED:
            sum_each(self, SQUARED, entries, count, j)
        elif dense and self.measure == ABSOLUTE:
            sum_each(self, ABSOLUTE, entries, count, j)
        elif dense and (self.measure == DOT or self.measure == ANGULAR):
            sum_each(self, DOT, entries, count, j)
            for n in range(count if self.measure == ANGULAR else 0):
                entries[n].key = angular(self, entries[n].index, j, entries[n].key)
        else:
            for n in range(count):
                entries[n].key = self.between(entries[n].index, j)
        for n in range(count):
            if self.measure == DOT:
                entries[n].key = 0 - entries[n].key
            elif self.measure == UNEQUAL:
                entries[n].key /= self.left.width
            elif self.form == ROOT:
                entries[n].key = sqrt(entries[n].key)
            elif self.form == ARC:
                entries[n].key = arc(entries[n].key)

    cdef double sum_at(self, double distance, int64_t j) noexcept nogil:
        """The tile's sum for a row at this distance from right row j."""
        if self.measure == DOT:  # both are embedded on the unit sphere
            return max(2 + 2 * distance * self.right_terms[j], 0.0)
        if self.measure == UNEQUAL:
            return distance * self.left.width
        if self.form == ARC:
            distance = 2 * sin(min(distance, M_PI) / 2)
        return distance if self.form == IDENTITY else distance * distance
