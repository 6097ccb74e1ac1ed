from libc.stdint cimport int64_t

cdef struct Job

cdef struct Worker:
    Job* job
    char* scratch  # private to the worker, 64-byte aligned, not cleared
    bint fresh  # True during the worker's first task of a job
    bint is_caller

ctypedef void (*Task)(void* context, Py_ssize_t index, Worker* worker) noexcept nogil

cdef int run_tasks(
    Task task, void* context, Py_ssize_t n_tasks, int n_threads, size_t scratch_bytes
) except -1

cdef bint interrupted(Worker* worker) noexcept nogil

# For a task that needs the work of an earlier one. Waiting gives False if interrupted.
cdef bint await_count(int64_t* counter, int64_t count, Worker* worker) noexcept nogil
cdef void publish_count(int64_t* counter, int64_t count) noexcept nogil


cdef inline size_t aligned(size_t n_bytes) noexcept nogil:
    return (n_bytes + 63) // 64 * 64
