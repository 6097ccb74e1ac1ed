# The one loop nest. A task packs a block of right rows into vector lanes and passes the
# left rows by it in strips. A Source measures each strip, the kernel's form is applied,
# and an Ending consumes the values.

cdef enum:
    MAX_WIDTH = 512
    MAX_STRIP = 96
    COST_PER_CHECK = 20_000_000  # multiply-adds between two looks for Ctrl-C


cdef struct Work:
    Worker* worker
    Py_ssize_t group
    Py_ssize_t width  # the stride of `sums` and `values`
    Py_ssize_t right_start  # a position in the right Spans
    Py_ssize_t n_lanes
    Py_ssize_t padded_lanes
    Py_ssize_t left_start  # a position in the left Spans
    Py_ssize_t left_done  # rows of the group before this strip
    Py_ssize_t right_done  # rows of the group before this block
    Py_ssize_t n_rows
    int64_t right_rows[MAX_WIDTH]  # both lists are padded with their last row
    int64_t left_rows[MAX_STRIP]
    real* sums
    real* values
    const real* destination  # of the block's first row, if the values are stored
    Py_ssize_t destination_stride
    # Where a ladder reads each row's sums, padded to whole tiles; then one tile to prefetch.
    const real* feet[MAX_STRIP + TILE_ROWS]
    char* source_scratch
    char* ending_scratch


cdef inline Py_ssize_t whole_tiles(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS


cdef class Spans:
    """Groups of rows: group g is `rows[starts[g]:stops[g]]`; None means 0, 1, 2, ..."""

    cdef const int64_t[::1] rows, starts, stops
    cdef bint indirect

    def __init__(self, rows, starts, stops):
        self.rows, self.starts, self.stops = rows, starts, stops
        self.indirect = rows is not None

    def extent(self, Spans left, int extra):
        """The rows in all groups and in the largest, and their pairs with `left`'s, which are
        taken as `extra` rows longer.
        """
        cdef Py_ssize_t group, size, total = 0, largest = 0
        cdef double pairs = 0
        for group in range(self.starts.shape[0]):
            size = self.stops[group] - self.starts[group]
            total, largest = total + size, max(largest, size)
            pairs += <double>size * (left.stops[group] - left.starts[group] + extra)
        return total, largest, pairs

    cdef inline int64_t row(self, Py_ssize_t position) noexcept nogil:
        return self.rows[position] if self.indirect else position

    cdef void fill(
        self, int64_t* out, Py_ssize_t start, Py_ssize_t count, Py_ssize_t padded
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = self.row(start + i)
        for i in range(count, padded):
            out[i] = out[count - 1]


cdef class Recipe:
    """The arrays of a `fastpr._engine.bank.Bank`."""

    cdef const int64_t[::1] measures, column_offsets, columns, modalities, forms
    cdef const double[:, ::1] shapes

    def __init__(self, measures, column_offsets, columns, modalities, forms, shapes):
        self.measures, self.column_offsets = measures, column_offsets
        self.columns, self.modalities = columns, modalities
        self.forms, self.shapes = forms, shapes


cdef class Source:
    cdef Recipe recipe

    def depth(self, const int64_t[::1] kernels):
        """The columns that a sweep over these kernels reads for each pair."""
        cdef Py_ssize_t k, modality, measured = -1, total = 0
        for k in range(kernels.shape[0]):
            modality = self.recipe.modalities[kernels[k]]
            if modality != measured:
                total += self.recipe.column_offsets[modality + 1]
                total -= self.recipe.column_offsets[modality]
            measured = modality
        return total

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return 0

    cdef void pack(self, Work* work) noexcept nogil:
        pass

    cdef void measure(self, Work* work, Py_ssize_t modality) noexcept nogil:
        """Fill `work.sums` for the strip."""

    cdef void locate(self, Work* work, Py_ssize_t modality) noexcept nogil:
        """Set `work.feet` for the strip."""
        cdef Py_ssize_t r
        self.measure(work, modality)
        for r in range(whole_tiles(work.n_rows) + TILE_ROWS):
            work.feet[r] = work.sums + min(r, work.n_rows - 1) * work.width


cdef class Ending:
    cdef bint takes_each_kernel  # else it takes their weighted sum
    cdef readonly bint mirrors  # so it needs only the left rows from a block's first on

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return 0

    cdef void begin(self, Work* work) noexcept nogil:
        pass

    cdef void take(self, Work* work, const real* values, Py_ssize_t kernel) noexcept nogil:
        pass

    cdef void take_each_rung(self, Work* work, const Ladder* ladder) noexcept nogil:
        pass

    cdef void end(self, Work* work) noexcept nogil:
        pass


cdef inline void add_form(
    Work* work, Form form, Shape shape, real weight, bint accumulate
) noexcept nogil:
    cdef const real* sums
    cdef real* values
    cdef vec value
    cdef Py_ssize_t r, v, n_vectors = work.padded_lanes // LANES
    for r in range(work.n_rows):
        sums, values = work.sums + r * work.width, work.values + r * work.width
        for v in range(n_vectors):
            value = apply_form(form, shape, load(sums + v * LANES))
            if accumulate:
                value = vfma(value, splat(weight), load(values + v * LANES))
            else:
                value = value * splat(weight)
            store(values + v * LANES, value)


cdef const real* finish_kernel(
    Work* work, Recipe recipe, Py_ssize_t kernel, real weight, bint accumulate, bint alone
) noexcept nogil:
    cdef Form form = <Form>recipe.forms[kernel]
    cdef Shape shape = Shape(
        recipe.shapes[kernel, 0], recipe.shapes[kernel, 1], recipe.shapes[kernel, 2]
    )
    if alone and form == IDENTITY and shape.gamma == 1 and weight == 1:
        return work.sums
    if form == DECAY:  # the hot ones get loops of their own
        add_form(work, DECAY, shape, weight, accumulate)
    elif form == ROOT and alone and weight == 1:
        add_form(work, ROOT, shape, 1, False)
    elif form == IDENTITY:
        add_form(work, IDENTITY, shape, weight, accumulate)
    else:
        add_form(work, form, shape, weight, accumulate)
    return work.values


cdef class Sweep:
    """Evaluates the listed kernels between each left group and its right group."""

    cdef Source source
    cdef Ending ending
    cdef Spans left, right
    cdef const int64_t[::1] kernels
    cdef const double[::1] weights
    cdef int64_t[::1] first_block
    cdef Py_ssize_t width, strip_rows, n_parts, n_blocks, strips_per_check
    cdef Py_ssize_t n_pieces, blocks_per_task
    cdef size_t strip_bytes, source_bytes, scratch_bytes
    cdef int n_threads

    def __init__(self, source, ending, left, right, kernels, weights):
        self.source, self.ending, self.left, self.right = source, ending, left, right
        self.kernels, self.weights = kernels, weights

    def divide(
        self, int width, int strip_rows, n_parts, int n_threads, first_block,
        double cost, Py_ssize_t blocks_per_task,
    ):
        """`first_block` is room for one integer for each group, and one more. The kernels are
        cut into `n_parts`.
        """
        assert 0 < width <= MAX_WIDTH and width % LANES == 0
        assert 0 < strip_rows <= MAX_STRIP and strip_rows % TILE_ROWS == 0
        self.width, self.strip_rows = width, strip_rows
        self.strips_per_check = 1 + <Py_ssize_t>(COST_PER_CHECK / (cost * width * strip_rows))
        self.n_parts, self.first_block = n_parts, first_block
        cdef Py_ssize_t group, size, n_groups = self.right.starts.shape[0]
        self.n_blocks = 0
        for group in range(n_groups):
            self.first_block[group] = self.n_blocks
            size = self.right.stops[group] - self.right.starts[group]
            if self.left.stops[group] > self.left.starts[group]:
                self.n_blocks += (size + width - 1) // width
        self.first_block[n_groups] = self.n_blocks
        self.strip_bytes = aligned(strip_rows * width * sizeof(real))
        self.source_bytes = aligned(self.source.scratch_bytes(width))
        self.n_pieces = self.n_blocks * self.n_parts
        self.blocks_per_task, self.n_threads = blocks_per_task, n_threads
        self.scratch_bytes = 2 * self.strip_bytes + self.source_bytes
        self.scratch_bytes += self.ending.scratch_bytes(width)

    def run(self):
        cdef Py_ssize_t size = self.blocks_per_task
        cdef Py_ssize_t n_tasks = (self.n_pieces + size - 1) // size * (len(self.kernels) > 0)
        run_tasks(sweep_task, <void*>self, n_tasks, self.n_threads, self.scratch_bytes)

    cdef Py_ssize_t group_of(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t middle, low = 0, high = self.right.starts.shape[0]
        while high - low > 1:
            middle = (low + high) // 2
            if self.first_block[middle] <= block:
                low = middle
            else:
                high = middle
        return low

    cdef Py_ssize_t part_start(self, Py_ssize_t part) noexcept nogil:
        """A position among the kernels, where a ladder would not be cut."""
        cdef Py_ssize_t count = self.kernels.shape[0], position = count * part // self.n_parts
        while 0 < position < count and (
            self.source.recipe.shapes[self.kernels[position], 2]
            > self.source.recipe.shapes[self.kernels[position - 1], 2]
        ):
            position += 1
        return position

    cdef void run_task(self, Py_ssize_t task, Worker* worker) noexcept nogil:
        cdef Py_ssize_t piece, first = task * self.blocks_per_task
        for piece in range(first, min(first + self.blocks_per_task, self.n_pieces)):
            if piece > first and interrupted(worker):
                return
            self.run_block(piece, worker)
            worker.fresh = False

    cdef void run_block(self, Py_ssize_t task, Worker* worker) noexcept nogil:
        cdef Py_ssize_t block = task % self.n_blocks, group = self.group_of(block)
        cdef Py_ssize_t first = self.part_start(task // self.n_blocks)
        cdef Py_ssize_t last = self.part_start(task // self.n_blocks + 1)
        cdef Work work
        work.worker, work.group, work.width = worker, group, self.width
        work.sums = <real*>worker.scratch
        work.values = <real*>(worker.scratch + self.strip_bytes)
        work.source_scratch = worker.scratch + 2 * self.strip_bytes
        work.ending_scratch = work.source_scratch + self.source_bytes
        work.right_done = (block - self.first_block[group]) * self.width
        work.right_start = self.right.starts[group] + work.right_done
        work.n_lanes = min(self.width, self.right.stops[group] - work.right_start)
        work.padded_lanes = whole_vectors(work.n_lanes)
        self.right.fill(work.right_rows, work.right_start, work.n_lanes, work.padded_lanes)
        self.source.pack(&work)
        work.destination = NULL
        self.ending.begin(&work)
        cdef Py_ssize_t n_left = self.left.stops[group] - self.left.starts[group]
        cdef Py_ssize_t n_strips = 0
        work.left_done = work.right_done if self.ending.mirrors else 0
        while work.left_done < n_left:
            n_strips += 1
            if n_strips % self.strips_per_check == 0 and interrupted(worker):
                break
            work.left_start = self.left.starts[group] + work.left_done
            work.n_rows = min(self.strip_rows, n_left - work.left_done)
            self.left.fill(work.left_rows, work.left_start, work.n_rows, self.strip_rows)
            self.run_strip(&work, first, last)
            work.left_done += work.n_rows
        self.ending.end(&work)

    cdef void run_strip(self, Work* work, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef bint alone = self.ending.takes_each_kernel or last - first == 1
        cdef Py_ssize_t kernel, position = first, measured = -1
        cdef const real* values = work.values
        cdef bint accumulate
        cdef Ladder ladder
        while position < last:
            kernel, accumulate = self.kernels[position], not alone and position > first
            if self.source.recipe.modalities[kernel] != measured:
                measured = self.source.recipe.modalities[kernel]
                if self.source.recipe.forms[kernel] == RUNG:  # and so are all of its kernels
                    self.source.locate(work, measured)
                else:
                    self.source.measure(work, measured)
            if self.source.recipe.forms[kernel] == RUNG:
                position = read_ladder(
                    &ladder, self.source.recipe, &self.kernels[0], &self.weights[0], position,
                    last,
                )
                if self.ending.takes_each_kernel:
                    self.ending.take_each_rung(work, &ladder)
                else:
                    add_ladder(work, &ladder, accumulate)
                continue
            values = finish_kernel(
                work, self.source.recipe, kernel, self.weights[position], accumulate, alone
            )
            if self.ending.takes_each_kernel:
                self.ending.take(work, values, position)
            position += 1
        if not self.ending.takes_each_kernel:
            self.ending.take(work, values, 0)


cdef void sweep_task(void* sweep, Py_ssize_t task, Worker* worker) noexcept nogil:
    (<Sweep>sweep).run_task(task, worker)
