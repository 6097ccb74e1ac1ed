# Sequential minimal optimisation on small dense blocks of the problem
#
#     maximise  linear @ alpha - alpha @ K @ alpha / 2
#     with      lower <= alpha <= upper  and  sum(alpha) fixed.
#
# A step moves weight from one variable to another: the riser has the largest gradient, and
# the faller is the one with which the objective gains most (Fan, Chen and Lin, 2005).

cdef struct Block:
    Py_ssize_t size
    Py_ssize_t n_vectors
    const real* matrix
    real* gradient  # relative to its opening midpoint, which keeps float32 precise
    real* diagonal
    real* rise_bar  # -inf where a variable is at its upper bound, else 0
    real* fall_bar  # +inf where a variable is at its lower bound, else 0
    real* numbers  # 0, 1, 2, ...


cdef struct Best:
    real score
    Py_ssize_t index


cdef inline Best best_lane(vec scores, vec indices) noexcept nogil:
    """Ties go to the smallest index, whatever the vector length."""
    cdef vec top = spread_max(scores)
    cdef vec first = spread_max(where_greater(top, scores, splat(-1e9), -indices))
    return Best(first_lane(top), <Py_ssize_t>-first_lane(first))


cdef inline Best move_and_find_riser(
    Block block, Py_ssize_t riser, Py_ssize_t faller, real amount
) noexcept nogil:
    cdef const real* rising = block.matrix + riser * block.size
    cdef const real* falling = block.matrix + faller * block.size
    cdef vec gradient, score, top = splat(-INFINITY), where = splat(0)
    cdef Py_ssize_t v, at
    for v in range(block.n_vectors):
        at = v * LANES
        gradient = vfma(
            load(falling + at) - load(rising + at), splat(amount), load(block.gradient + at)
        )
        store(block.gradient + at, gradient)
        score = gradient + load(block.rise_bar + at)
        where = where_greater(score, top, load(block.numbers + at), where)
        top = vmax(score, top)
    return best_lane(top, where)


cdef inline Best find_faller(Block block, Best riser, real flat) noexcept nogil:
    """The best partner, and as its score the largest violation."""
    cdef const real* rising = block.matrix + riser.index * block.size
    cdef vec own = splat(block.diagonal[riser.index])
    cdef vec slope, curvature, gain, top = splat(0), where = splat(0), steepest = splat(0)
    cdef Py_ssize_t v, at
    for v in range(block.n_vectors):
        at = v * LANES
        slope = splat(riser.score) - (load(block.gradient + at) + load(block.fall_bar + at))
        slope = vmax(slope, splat(0))
        curvature = vfma(load(rising + at), splat(-2), own + load(block.diagonal + at))
        gain = slope * slope / vmax(curvature, splat(flat))
        where = where_greater(gain, top, load(block.numbers + at), where)
        top = vmax(gain, top)
        steepest = vmax(slope, steepest)
    cdef Best faller = best_lane(top, where)
    return Best(first_lane(spread_max(steepest)) if faller.score > 0 else 0, faller.index)


cdef class BlockSolver:
    """Improves `alpha[members]` in place, one block for each span of `offsets`.

    `matrices` holds the blocks one after another, then one vector of zeros. A block stops
    when its violation is below `tolerances`, or after `steps`, which becomes the count.
    """

    cdef const real[::1] matrices
    cdef const int64_t[::1] matrix_starts, offsets, members
    cdef const double[::1] gradient, lower, upper, tolerances
    cdef double[::1] alpha
    cdef int64_t[::1] steps
    cdef double ridge  # is added to each diagonal

    def __init__(self, alpha, gradient, lower, upper, double ridge=0):
        self.ridge = ridge
        self.alpha, self.gradient, self.lower, self.upper = alpha, gradient, lower, upper

    def run(self, matrices, matrix_starts, members, offsets, tolerances, steps, int n_threads):
        self.matrices, self.matrix_starts = matrices, matrix_starts
        self.members, self.offsets = members, offsets
        self.tolerances, self.steps = tolerances, steps
        cdef Py_ssize_t group, largest = 0, n_groups = self.steps.shape[0]
        for group in range(n_groups):
            largest = max(largest, self.offsets[group + 1] - self.offsets[group])
        run_tasks(
            block_task,
            <void*>self,
            n_groups,
            n_threads,
            5 * whole_vectors(largest) * sizeof(real),
        )

    cdef inline void set_bars(self, Block block, Py_ssize_t i, int64_t member) noexcept nogil:
        block.rise_bar[i] = 0 if self.alpha[member] < self.upper[member] else -INFINITY
        block.fall_bar[i] = 0 if self.alpha[member] > self.lower[member] else INFINITY

    cdef Block open_block(self, Py_ssize_t group, real* scratch) noexcept nogil:
        cdef const int64_t* members = &self.members[self.offsets[group]]
        cdef Py_ssize_t i, size = self.offsets[group + 1] - self.offsets[group]
        cdef Py_ssize_t padded = whole_vectors(size)
        cdef Block block = Block(
            size, padded // LANES, &self.matrices[self.matrix_starts[group]], scratch,
            scratch + padded, scratch + 2 * padded, scratch + 3 * padded, scratch + 4 * padded,
        )
        cdef double highest = -INFINITY, lowest = INFINITY
        for i in range(size):
            self.set_bars(block, i, members[i])
            highest = max(highest, self.gradient[members[i]] + block.rise_bar[i])
            lowest = min(lowest, self.gradient[members[i]] + block.fall_bar[i])
        cdef double midpoint = (highest + lowest) / 2 if highest > lowest else 0
        for i in range(size):
            block.gradient[i] = self.gradient[members[i]] - midpoint
            block.diagonal[i], block.numbers[i] = block.matrix[i * size + i] + self.ridge, i
        for i in range(size, padded):
            block.gradient[i] = block.diagonal[i] = block.numbers[i] = 0
            block.rise_bar[i], block.fall_bar[i] = -INFINITY, INFINITY
        return block

    cdef void solve(self, Py_ssize_t group, Worker* worker) noexcept nogil:
        cdef int64_t n_steps = 0, max_steps = self.steps[group]
        self.steps[group] = 0
        if self.offsets[group + 1] == self.offsets[group]:
            return
        cdef const int64_t* members = &self.members[self.offsets[group]]
        cdef Block block = self.open_block(group, <real*>worker.scratch)
        cdef Best faller, riser = move_and_find_riser(block, 0, 0, 0)
        cdef Py_ssize_t i, j
        cdef int64_t up, down
        cdef double amount, curvature, headroom, legroom, flat = 1e-20
        for i in range(block.size):
            flat = max(flat, 1e-16 * fabs(block.diagonal[i]))
        while n_steps < max_steps and riser.score > -INFINITY:
            faller = find_faller(block, riser, flat)
            if not faller.score >= self.tolerances[group] or faller.score == 0:
                break
            if n_steps % 4096 == 4095 and interrupted(worker):
                break
            i, j = riser.index, faller.index
            up, down = members[i], members[j]
            headroom = self.upper[up] - self.alpha[up]
            legroom = self.alpha[down] - self.lower[down]
            amount = min(headroom, legroom)
            curvature = (
                <double>block.diagonal[i] + block.diagonal[j]
                - 2 * block.matrix[i * block.size + j]
            )
            if curvature > 0:  # otherwise the objective rises all the way to a bound
                amount = min(amount, (block.gradient[i] - block.gradient[j]) / curvature)
            self.alpha[up] = moved_towards(self.alpha[up], amount, self.upper[up])
            self.alpha[down] = moved_towards(self.alpha[down], -amount, self.lower[down])
            self.set_bars(block, i, up)
            self.set_bars(block, j, down)
            if self.ridge:
                block.gradient[i] -= self.ridge * amount
                block.gradient[j] += self.ridge * amount
            riser = move_and_find_riser(block, i, j, amount)
            n_steps += 1
        self.steps[group] = n_steps


cdef inline double moved_towards(double value, double change, double bound) noexcept nogil:
    """Land on the bound exactly if only rounding would be left."""
    return bound if fabs(bound - value) <= fabs(change) * (1 + 1e-14) else value + change


cdef void block_task(void* solver, Py_ssize_t group, Worker* worker) noexcept nogil:
    (<BlockSolver>solver).solve(group, worker)
