"""Partial ordering of (key, index) entries; equal keys are ordered by index."""

from libc.stdint cimport int64_t

cdef enum:
    FEW = 32

cdef struct Entry:
    double key
    int64_t index


cdef inline bint precedes(Entry a, Entry b) noexcept nogil:
    return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index))


cdef inline Py_ssize_t partition(Entry* entries, Py_ssize_t count) noexcept nogil:
    """Split the entries around a pivot, and return where the pivot lands."""
    # A scrambled position is as good on sorted input as on any other.
    cdef size_t scrambled = <size_t>(entries[0].index + count) * 2654435761U
    cdef Py_ssize_t i, below = 0, chosen = (scrambled >> 8) % <size_t>count
    cdef Entry entry, pivot = entries[chosen]
    entries[chosen] = entries[count - 1]
    # Swapping unconditionally leaves no branch to mispredict.
    for i in range(count - 1):
        entry = entries[i]
        entries[i] = entries[below]
        entries[below] = entry
        below += precedes(entry, pivot)
    entries[count - 1] = entries[below]
    entries[below] = pivot
    return below


cdef inline void move_smallest_first(
    Entry* entries, Py_ssize_t count, Py_ssize_t k
) noexcept nogil:
    """Put the k-th smallest entry at position k - 1, with the smaller ones before it."""
    cdef Py_ssize_t split, start = 0
    while count - start > 1:
        split = start + partition(entries + start, count - start)
        if split < k - 1:
            start = split + 1
        elif split > k - 1:
            count = split
        else:
            return


cdef inline void sort_few(Entry* entries, Py_ssize_t count) noexcept nogil:
    """Put up to FEW entries in order by counting, which has no branch to mispredict."""
    cdef Entry given[FEW]
    cdef double keys[FEW]
    cdef Py_ssize_t i, j, rank, seen = 0
    for i in range(count):
        given[i], keys[i] = entries[i], entries[i].key
    for i in range(count):
        rank = 0
        for j in range(count):
            rank += keys[j] < keys[i]
        entries[rank] = given[i]
        seen += rank
    if 2 * seen < count * (count - 1):  # some keys are equal
        for i in range(count):
            rank = 0
            for j in range(count):
                rank += precedes(given[j], given[i])
            entries[rank] = given[i]
