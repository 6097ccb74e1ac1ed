"""A fork-safe pool that runs numbered tasks without the GIL.

The caller works too, so a job never waits for a helper to wake. Helpers serve one job
at a time; a caller that finds them taken runs its tasks alone.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free, malloc
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport usleep

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_atfork(void*, void*, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)

cdef extern from "<sched.h>" nogil:
    int sched_yield()
    int ORDERED "__ATOMIC_SEQ_CST"
    Py_ssize_t fetch_add "__atomic_fetch_add"(Py_ssize_t*, Py_ssize_t, int)
    void publish "__atomic_store_n"(int64_t*, int64_t, int)
    Py_ssize_t fetch "__atomic_load_n"(void*, int)

# Long enough to bridge the Python between two solver steps, since waking a sleeping
# thread costs more than many of those steps do.
cdef double SPIN_SECONDS = 5e-4
cdef double SIGNAL_SECONDS = 0.05

cdef struct Job:
    Task task
    void* context
    Py_ssize_t n_tasks
    Py_ssize_t next_task
    Py_ssize_t cancelled
    Py_ssize_t helpers_inside
    int free_seats
    char* scratch
    size_t scratch_bytes
    double next_signal_check

cdef pthread_mutex_t lock
cdef pthread_cond_t job_posted
cdef Job* open_job
cdef Py_ssize_t jobs_posted
cdef int n_helpers


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef extern from "Python.h":
    # Unlike PyErr_CheckSignals, leaves the exception pending for run_tasks to raise.
    int run_signal_handlers "PyErr_CheckSignals"() noexcept


cdef bint interrupted(Worker* worker) noexcept nogil:
    """Whether a signal handler has raised. Long tasks ask often, and then return."""
    cdef Job* job = worker.job
    if fetch(&job.cancelled, ORDERED):
        return True
    if worker.is_caller and now() > job.next_signal_check:
        with gil:
            if run_signal_handlers() < 0:
                fetch_add(&job.cancelled, 1, ORDERED)
        job.next_signal_check = now() + SIGNAL_SECONDS
    return False


cdef bint await_count(int64_t* counter, int64_t count, Worker* worker) noexcept nogil:
    while fetch(counter, ORDERED) < count:
        if interrupted(worker):
            return False
        sched_yield()
    return True


cdef void publish_count(int64_t* counter, int64_t count) noexcept nogil:
    publish(counter, count, ORDERED)


cdef void work(Job* job, int seat) noexcept nogil:
    cdef Worker worker = Worker(
        job, job.scratch + seat * job.scratch_bytes, True, seat == 0
    )
    cdef Py_ssize_t index
    while not interrupted(&worker):
        index = fetch_add(&job.next_task, 1, ORDERED)
        if index >= job.n_tasks:
            break
        job.task(job.context, index, &worker)
        worker.fresh = False


cdef void* serve(void* _unused) noexcept nogil:
    cdef Py_ssize_t seen = 0
    cdef Job* job
    cdef int seat
    cdef double bedtime = 0
    while True:
        while fetch(&jobs_posted, ORDERED) == seen and now() < bedtime:
            sched_yield()
        pthread_mutex_lock(&lock)
        while jobs_posted == seen:
            pthread_cond_wait(&job_posted, &lock)
        seen, job, seat = jobs_posted, open_job, 0
        if job != NULL and job.free_seats > 0:
            seat = job.free_seats
            job.free_seats -= 1
            fetch_add(&job.helpers_inside, 1, ORDERED)
        pthread_mutex_unlock(&lock)
        if seat:
            work(job, seat)
            fetch_add(&job.helpers_inside, -1, ORDERED)
        if seat or job == NULL:
            bedtime = now() + SPIN_SECONDS


cdef bint post(Job* job) noexcept nogil:
    """Offer the job to the helpers, unless they have one."""
    global open_job, n_helpers
    cdef pthread_t thread
    cdef int _
    pthread_mutex_lock(&lock)
    cdef bint idle = open_job == NULL
    if idle:
        while (
            n_helpers < job.free_seats
            and pthread_create(&thread, NULL, serve, NULL) == 0
        ):
            pthread_detach(thread)
            n_helpers += 1
        open_job = job
        fetch_add(&jobs_posted, 1, ORDERED)
        for _ in range(job.free_seats):
            pthread_cond_signal(&job_posted)
    pthread_mutex_unlock(&lock)
    return idle


cdef void withdraw(Job* job) noexcept nogil:
    """Close the job, and wait for the helpers that are still in it."""
    global open_job
    cdef Worker caller = Worker(job, NULL, False, True)
    cdef double bedtime = now() + 10 * SPIN_SECONDS
    pthread_mutex_lock(&lock)
    open_job = NULL
    pthread_mutex_unlock(&lock)
    while fetch(&job.helpers_inside, ORDERED):
        interrupted(&caller)
        if now() < bedtime:
            sched_yield()
        else:
            usleep(100)


cdef int run_tasks(
    Task task, void* context, Py_ssize_t n_tasks, int n_threads, size_t scratch_bytes
) except -1:
    """Call `task` once for each index, on up to `n_threads` threads."""
    PyErr_CheckSignals()
    cdef int n_workers = max(1, min(n_threads, n_tasks))
    scratch_bytes = aligned(scratch_bytes)
    cdef void* memory = malloc(n_workers * scratch_bytes + 64)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {n_workers * scratch_bytes} bytes of scratch")
    cdef Job job = Job(
        task=task,
        context=context,
        n_tasks=n_tasks,
        next_task=0,
        cancelled=0,
        helpers_inside=0,
        free_seats=n_workers - 1,
        scratch=<char*>aligned(<size_t>memory),
        scratch_bytes=scratch_bytes,
        next_signal_check=now() + SIGNAL_SECONDS,
    )
    cdef bint shared
    with nogil:
        shared = n_workers > 1 and post(&job)
        work(&job, 0)
        if shared:
            withdraw(&job)
    free(memory)
    return -1 if job.cancelled else 0


cdef void reset() noexcept nogil:
    """Start with no helpers. A forked child inherits none, and perhaps a held lock."""
    global open_job, jobs_posted, n_helpers
    pthread_mutex_init(&lock, NULL)
    pthread_cond_init(&job_posted, NULL)
    open_job, jobs_posted, n_helpers = NULL, 0, 0


reset()
pthread_atfork(NULL, NULL, reset)
