# An active-set method for small dense problems, whatever their conditioning:
#
#     minimise  slope @ x + x @ H @ x / 2  with  lower <= x <= upper.
#
# The *inner* variables are at their best for the others' values. The tableau is H with those
# swept (Goodnight, 1979), so a row says how everything responds when one outer variable moves.

cdef double FLAT = 1e-13  # a curvature that is only rounding, where the diagonal of H is 1


cdef class Pivoting:
    """Improves `x` in place. H and the gradient at `x` are used up."""

    cdef double[:, ::1] tableau
    cdef double[::1] x, gradient
    cdef const double[::1] lower, upper
    cdef uint8_t[::1] inner
    cdef Py_ssize_t size
    cdef double tol

    def __init__(self, hessian, x, gradient, lower, upper):
        self.tableau, self.x, self.gradient = hessian, x, gradient
        self.lower, self.upper = lower, upper
        self.size = len(x)
        self.inner = bytearray(self.size)

    def run(self, double tol):
        self.tol = tol
        run_tasks(pivoting_task, <void*>self, 1, 1, 0)

    cdef inline double stop(self, Py_ssize_t i, bint rising) noexcept nogil:
        return self.upper[i] if rising else self.lower[i]

    cdef bint advance(self) noexcept nogil:
        """Move the most promising outer variable to its best, or until one meets a bound."""
        cdef Py_ssize_t i, mover = -1, blocker = -1
        cdef double slope, gain, rate, best = 0, goal = 0
        for i in range(self.size):
            slope = self.gradient[i]
            if not self.inner[i] and fabs(slope) > self.tol:
                gain = slope * slope / max(self.tableau[i, i], 1e-6)
                if gain > best and self.x[i] != self.stop(i, slope < 0):
                    mover, best = i, gain
        if mover < 0:
            return False
        cdef const double* response = &self.tableau[mover, 0]
        cdef double sign = 1 if self.gradient[mover] < 0 else -1
        cdef double length = fabs(self.gradient[mover]) / max(response[mover], FLAT)
        for i in range(self.size):
            rate = sign if i == mover else -sign * response[i] * self.inner[i]
            if rate and (self.stop(i, rate > 0) - self.x[i]) / rate <= length:
                blocker, goal = i, self.stop(i, rate > 0)
                length = max((goal - self.x[i]) / rate, 0.0)
        for i in range(self.size):
            if self.inner[i]:
                self.x[i] -= sign * length * response[i]
            else:
                self.gradient[i] += sign * length * response[i]
        self.x[mover] += sign * length
        if blocker >= 0:
            self.x[blocker] = goal
        return blocker == mover or self.sweep(mover if blocker < 0 else blocker)

    cdef bint sweep(self, Py_ssize_t k) noexcept nogil:
        """Turn an outer variable into an inner one or back, unless rounding has spoilt that."""
        cdef double* pivot_row = &self.tableau[k, 0]
        cdef double* row
        cdef double factor, pivot = pivot_row[k], sign = -1 if self.inner[k] else 1
        cdef Py_ssize_t i, j, size = self.size
        if not sign * pivot > FLAT:
            return False
        for i in range(size):
            if i != k:
                row, factor = &self.tableau[i, 0], pivot_row[i] / pivot
                for j in range(size):
                    row[j] -= factor * pivot_row[j]
                row[k] = sign * factor
        for j in range(size):
            pivot_row[j] *= sign / pivot
        pivot_row[k], self.inner[k] = -1 / pivot, not self.inner[k]
        return True


cdef void pivoting_task(void* job, Py_ssize_t _task, Worker* worker) noexcept nogil:
    cdef Py_ssize_t _
    for _ in range(20 * (<Pivoting>job).size):
        if not (<Pivoting>job).advance() or interrupted(worker):
            return
