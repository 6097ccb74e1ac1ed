from libc.math cimport asin, sqrt
from libc.stdint cimport int32_t, int64_t

from fastpr._native.codes cimport Form, Measure
from fastpr._native.ranking cimport Entry

cdef struct Matrix:
    const void* values
    const int32_t* indices  # both are NULL if it is dense
    const int64_t* indptr
    Py_ssize_t width


cdef class Exact:
    cdef object arrays
    cdef Matrix left, right
    cdef bint single
    cdef Measure measure
    cdef Form form
    cdef double power
    cdef const double[::1] left_terms, right_terms
    cdef const double[:, ::1] whitener

    cdef double between(self, int64_t i, int64_t j) noexcept nogil
    cdef void rank(self, Entry* entries, Py_ssize_t count, int64_t j) noexcept nogil
    cdef double sum_at(self, double distance, int64_t j) noexcept nogil


cdef inline double arc(double squared_chord) noexcept nogil:
    return 2 * asin(min(sqrt(squared_chord) / 2, 1.0))
