# Weighted means and variances of columns.

def column_moments(
    Rows rows,
    const double[::1] shares,
    double[::1] means,
    double[::1] variances,
    double[::1] origins,
):
    """Fill `means` and `variances`. All three outputs must be zero; `shares` sums to 1."""
    cdef Py_ssize_t i, k, first = 0, width = rows.n_columns
    cdef const real* values
    cdef double share, offset
    with nogil:
        # Measuring from a row of the data makes a constant column's deviations exactly 0.
        while shares[first] == 0:
            first += 1
        add_row(&origins[0], rows, first, 1)
        if rows.sparse:
            sparse_moments(rows, shares, means, variances, origins)
        else:
            for i in range(shares.shape[0]):
                values, share = &rows.values[i * width], shares[i]
                for k in range(width):
                    means[k] += share * (values[k] - origins[k])
            for k in range(width):
                means[k] += origins[k]
            for i in range(shares.shape[0]):
                values, share = &rows.values[i * width], shares[i]
                for k in range(width if share else 0):
                    offset = values[k] - means[k]
                    variances[k] += share * offset * offset


cdef void sparse_moments(
    Rows rows,
    const double[::1] shares,
    double[::1] means,
    double[::1] variances,
    double[::1] origins,
) noexcept nogil:
    cdef Py_ssize_t i, p, k
    cdef double offset, total = 0
    # For a while `variances` holds the share of the rows that store each column.
    for i in range(shares.shape[0]):
        total += shares[i]
        for p in range(rows.indptr[i], rows.indptr[i + 1]):
            k = rows.indices[p]
            means[k] += shares[i] * (rows.values[p] - origins[k])
            variances[k] += shares[i]
    for k in range(rows.n_columns):
        means[k] += origins[k] * (1 - (total - variances[k]))
        variances[k] = (total - variances[k]) * means[k] * means[k]
    for i in range(shares.shape[0]):
        for p in range(rows.indptr[i], rows.indptr[i + 1] if shares[i] else 0):
            offset = rows.values[p] - means[rows.indices[p]]
            variances[rows.indices[p]] += shares[i] * offset * offset
