"""Combine one-against-one decisions into one score for each class."""

from libc.math cimport fabs


def tally(const double[:, ::1] decisions, double[:, :, ::1] out):
    """Count wins in `out[0]`. `out[1]` adds the summed margins, squashed below 1/3.

    Both must be zero on entry. Pairs run (0, 1), (0, 2), ..., (1, 2), ...
    """
    cdef double[:, ::1] votes = out[0], scores = out[1]
    cdef Py_ssize_t row, first, second, n_classes = votes.shape[1]
    cdef const double* margins
    cdef double wins, total, margin
    with nogil:
        for row in range(votes.shape[0]):
            margins = &decisions[row, 0]
            for first in range(n_classes):
                wins, total = votes[row, first], scores[row, first]
                for second in range(first + 1, n_classes):
                    margin = margins[second - first - 1]
                    wins += margin >= 0
                    total += margin
                    votes[row, second] += margin < 0
                    scores[row, second] -= margin
                margins += n_classes - first - 1
                votes[row, first] = wins
                scores[row, first] = wins + total / (3 * (fabs(total) + 1))
