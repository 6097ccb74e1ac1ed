# Cholesky factors of a batch of matrices, on the tile. LAPACK would need a call for each of
# thousands of small matrices, rounds differently on each thread count, and ignores Ctrl-C.

cdef class Factors:
    """Lower triangles stored one after another. Matrix g has the order of span g of `offsets`.

    A task takes `PANEL` rows, starting at its entry of `firsts`, of matrix `groups[task]`.
    """

    cdef real[::1] matrices
    cdef real[:, ::1] sides
    cdef const int64_t[::1] starts, offsets, counting, groups, firsts
    cdef int64_t[::1] rows_done

    def __init__(self, matrices, starts, offsets, counting, rows_done):
        self.matrices, self.starts, self.offsets = matrices, starts, offsets
        self.counting, self.rows_done = counting, rows_done

    def factor(self, groups, firsts, int n_threads):
        """Factor in place. The tasks of each matrix must come in order."""
        self.groups, self.firsts = groups, firsts
        run_tasks(factor_task, <void*>self, len(groups), n_threads, self.scratch_bytes())

    def whiten(self, sides, groups, firsts, int n_threads):
        """Multiply each span of each row of `sides` by its factor's inverse."""
        self.sides, self.groups, self.firsts = sides, groups, firsts
        run_tasks(whiten_task, <void*>self, len(groups), n_threads, self.scratch_bytes())

    cdef size_t scratch_bytes(self) noexcept:
        return (self.counting.shape[0] + PANEL + TILE_ROWS) * PANEL * sizeof(real)

    cdef bint substitute(
        self, Py_ssize_t group, real* block, Py_ssize_t stride, Py_ssize_t n_lanes,
        Py_ssize_t depth, Worker* worker,
    ) noexcept nogil:
        """Solve for the first `depth` columns of some rows, and leave those packed too."""
        cdef Py_ssize_t size = self.offsets[group + 1] - self.offsets[group]
        cdef const real* lower = &self.matrices[self.starts[group]]
        cdef real* panel = <real*>worker.scratch
        cdef real* sums = panel + depth * PANEL
        cdef const real* rows[PANEL + TILE_ROWS]
        cdef Py_ssize_t j = 0, r, q, v, n_rows
        cdef real* solved
        cdef vec value
        for r in range(PANEL):
            rows[r] = block + min(r, n_lanes - 1) * stride
        for v in range(TILE_VECTORS):
            pack_vector(rows + v * LANES, depth, panel + v * LANES, PANEL)
        while j < depth:
            n_rows = min(<Py_ssize_t>TILE_ROWS, depth - j)
            if not await_count(&self.rows_done[group], j + n_rows, worker):
                return False
            for r in range(TILE_ROWS):
                rows[r] = lower + (j + min(r, n_rows - 1)) * size
            self.multiply(rows, panel, j, sums)
            for r in range(n_rows):
                for v in range(TILE_VECTORS):
                    solved = panel + j * PANEL + v * LANES
                    value = load(solved + r * PANEL) - load(sums + r * PANEL + v * LANES)
                    for q in range(r):
                        value = vfma(splat(-rows[r][j + q]), load(solved + q * PANEL), value)
                    store(solved + r * PANEL, value * splat(1 / rows[r][j + r]))
            for q in range(n_lanes):
                for r in range(j, j + n_rows):
                    block[q * stride + r] = panel[r * PANEL + q]
            j += n_rows
        return True

    cdef void multiply(
        self, const real** rows, const real* panel, Py_ssize_t depth, real* sums
    ) noexcept nogil:
        dense_tile(
            DOT, 0, TILE_VECTORS, rows, panel, PANEL, &self.counting[0], depth, sums, PANEL,
            False,
        )

    cdef void factor_rows(self, Py_ssize_t task, Worker* worker) noexcept nogil:
        cdef Py_ssize_t i, j, k, group = self.groups[task], first = self.firsts[task]
        cdef Py_ssize_t size = self.offsets[group + 1] - self.offsets[group]
        cdef Py_ssize_t count = min(<Py_ssize_t>PANEL, size - first)
        cdef real* block = &self.matrices[self.starts[group] + first * size]
        cdef real* sums = <real*>worker.scratch + first * PANEL
        cdef const real* rows[TILE_ROWS]
        cdef real value
        if not self.substitute(group, block, size, count, first, worker):
            return
        for i in range((count + TILE_ROWS - 1) // TILE_ROWS):
            for j in range(TILE_ROWS):
                rows[j] = block + min(i * TILE_ROWS + j, count - 1) * size
            self.multiply(rows, <real*>worker.scratch, first, sums + i * TILE_ROWS * PANEL)
        block += first
        for j in range(count):
            value = block[j * size + j] - sums[j * PANEL + j]
            # A pivot that is lost to rounding takes its variable out of every solution.
            block[j * size + j] = sqrt(value) if value > 1e-15 * block[j * size + j] else 1e100
            value = 1 / block[j * size + j]
            for i in range(j + 1, count):
                block[i * size + j] = (block[i * size + j] - sums[i * PANEL + j]) * value
                sums[j * PANEL + i] = block[i * size + j]
            for i in range(j + 1, count):
                value = sums[j * PANEL + i]
                for k in range(j + 1, i + 1):
                    sums[i * PANEL + k] += value * sums[j * PANEL + k]
        publish_count(&self.rows_done[group], first + count)

    cdef void whiten_rows(self, Py_ssize_t task, Worker* worker) noexcept nogil:
        cdef Py_ssize_t group = self.groups[task], first = self.firsts[task]
        self.substitute(
            group,
            &self.sides[first, self.offsets[group]],
            self.sides.shape[1],
            min(<Py_ssize_t>PANEL, self.sides.shape[0] - first),
            self.offsets[group + 1] - self.offsets[group],
            worker,
        )


cdef void factor_task(void* factors, Py_ssize_t task, Worker* worker) noexcept nogil:
    (<Factors>factors).factor_rows(task, worker)


cdef void whiten_task(void* factors, Py_ssize_t task, Worker* worker) noexcept nogil:
    (<Factors>factors).whiten_rows(task, worker)
