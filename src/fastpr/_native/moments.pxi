# Weighted sums of columns by class, in one pass.

cdef class Moments(RowPass):
    """Adds deviations from each class's origin into `sums[band, class]`.

    Its three rows take the deviations, their squares and, for sparse input, the weight of
    the rows that store each column. `totals[band, class]` takes the weight of all rows.
    """

    cdef const int64_t[::1] labels
    cdef const double[::1] weights
    cdef const double[:, ::1] origins
    cdef double[:, :, :, ::1] sums
    cdef double[:, ::1] totals

    def __init__(self, Rows rows, labels, weights, origins, sums, totals):
        self.rows, self.labels, self.weights = rows, labels, weights
        self.origins, self.sums, self.totals = origins, sums, totals

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, k, p, label, band = start // self.band_rows
        cdef Py_ssize_t width = self.rows.n_columns, whole = width // WIDE_LANES * WIDE_LANES
        cdef const real* row
        cdef const double* origin
        cdef double* first
        cdef double* second
        cdef double offset, weight
        cdef wide offsets, weighted
        for i in range(start, stop):
            label, weight = self.labels[i], self.weights[i]
            origin, first = &self.origins[label, 0], &self.sums[band, label, 0, 0]
            second = first + width
            self.totals[band, label] += weight
            if self.rows.sparse:
                for p in range(self.rows.indptr[i], self.rows.indptr[i + 1]):
                    k = self.rows.indices[p]
                    offset = self.rows.values[p] - origin[k]
                    first[k] += weight * offset
                    second[k] += weight * offset * offset
                    second[width + k] += weight
                continue
            row = &self.rows.values[i * width]
            for p in range(width // WIDE_LANES):
                k = p * WIDE_LANES
                prefetch(row + k + LEAST_AHEAD)
                offsets = widen(row + k) - wide_load(origin + k)
                weighted = wide_splat(weight) * offsets
                wide_store(first + k, wide_load(first + k) + weighted)
                wide_store(second + k, wide_load(second + k) + weighted * offsets)
            for k in range(whole, width):
                offset = row[k] - origin[k]
                first[k] += weight * offset
                second[k] += weight * offset * offset
