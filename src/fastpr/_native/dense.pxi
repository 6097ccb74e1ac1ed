# Strips measured from dense rows.

cdef enum:
    # Summing in chunks keeps a panel's chunk in cache, and float32 rounding small.
    DEPTH_CHUNK = 400
    LONG_TILE = 16  # columns, whose sums take as long as a fetch from memory


cdef class Measured(Source):
    """Rows to measure. Sums too small to trust are taken from `exact`, if given."""

    cdef Rows left, right
    cdef Exact exact
    cdef real floor
    cdef double power  # Minkowski's

    def __init__(self, Recipe recipe, Rows left, Rows right, Exact exact, real floor):
        self.recipe, self.left, self.right = recipe, left, right
        self.exact, self.floor = exact, floor
        self.power = 1 if exact is None else exact.power

    cdef inline void recheck(
        self, Work* work, Py_ssize_t r, Py_ssize_t lane, vec floor
    ) noexcept nogil:
        cdef real* sums = work.sums + r * work.width + lane
        cdef unsigned doubtful = not_greater(load(sums), floor)
        cdef int i
        while doubtful:
            i = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            if lane + i < work.n_lanes:
                sums[i] = self.exact.between(work.left_rows[r], work.right_rows[lane + i])


cdef class Dense(Measured):
    """Scratch holds panels: for each column in turn, the values of a tile's lanes."""

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t stride = panel_stride(width)
        return (width + stride - 1) // stride * stride * self.right.n_columns * sizeof(real)

    cdef void pack(self, Work* work) noexcept nogil:
        cdef Py_ssize_t v, i, depth = self.right.n_columns
        cdef const real* rows[LANES]
        for v in range(work.padded_lanes // LANES):
            for i in range(LANES):
                rows[i] = &self.right.values[work.right_rows[v * LANES + i] * depth]
            pack_vector(rows, depth, panel_of(work, v, depth), panel_stride(work.width))

    cdef void measure(self, Work* work, Py_ssize_t modality) noexcept nogil:
        cdef Py_ssize_t start = self.recipe.column_offsets[modality]
        cdef Py_ssize_t depth = self.recipe.column_offsets[modality + 1] - start
        cdef const int64_t* columns = &self.recipe.columns[start]
        cdef Measure measure = <Measure>self.recipe.measures[modality]
        if measure == DOT or measure == JACCARD:
            dense_strip(DOT, self, work, columns, depth - (measure == JACCARD))
        elif measure == SQUARED:
            dense_strip(SQUARED, self, work, columns, depth)
        elif measure == ABSOLUTE:
            dense_strip(ABSOLUTE, self, work, columns, depth)
        elif measure == LESSER:
            dense_strip(LESSER, self, work, columns, depth)
        elif measure == PAIRED:
            dense_strip(PAIRED, self, work, columns, depth)
        elif measure == LARGEST:
            dense_strip(LARGEST, self, work, columns, depth)
        elif measure == UNEQUAL:
            dense_strip(UNEQUAL, self, work, columns, depth)
        elif measure == CHI_SQUARED:
            dense_strip(CHI_SQUARED, self, work, columns, depth)
        else:
            dense_strip(MINKOWSKI, self, work, columns, depth)
        if measure == JACCARD or measure == MINKOWSKI:
            self.complete(work, measure)
        self.review(work)

    cdef void review(self, Work* work) noexcept nogil:
        cdef Py_ssize_t r, v
        if self.exact is not None:
            for r in range(work.n_rows):
                for v in range(work.padded_lanes // LANES):
                    Measured.recheck(self, work, r, v * LANES, splat(self.floor))

    cdef void complete(self, Work* work, Measure measure) noexcept nogil:
        """Turn sums into distances. A power sum that has left the range becomes 0."""
        cdef Py_ssize_t r, v, depth = self.left.n_columns
        cdef Py_ssize_t last_column = (depth - 1) * panel_stride(work.width)
        cdef real* sums
        cdef vec total, sizes, low = splat(SMALLEST * 1e12)
        for r in range(work.n_rows):
            for v in range(work.padded_lanes // LANES):
                sums = work.sums + r * work.width + v * LANES
                total = load(sums)
                if measure == JACCARD:
                    sizes = splat(self.left.values[(work.left_rows[r] + 1) * depth - 1])
                    sizes = sizes + load(panel_of(work, v, depth) + last_column)
                    store(sums, jaccard(total, sizes))
                else:
                    total = where_greater(splat(1) / low, total, total, splat(0))
                    total = where_greater(total, low, total, splat(0))
                    store(sums, positive_power(total, 1 / self.power))


cdef class Expanded(Dense):
    """Distances as the two rows' own terms, less twice what the recipe measures.

    That cancels for close rows, so a sum below the two rows' margins is rechecked too. Each
    table of `own` has the terms, then the margins; so has scratch, after the panels.
    """

    cdef const real[:, ::1] left_own, right_own
    cdef bint rooted  # a root takes so long that the rest of this pass is then free

    def __init__(self, recipe, left, right, exact, floor, left_own, right_own, rooted):
        super().__init__(recipe, left, right, exact, floor)
        self.left_own, self.right_own, self.rooted = left_own, right_own, rooted

    cdef size_t scratch_bytes(self, Py_ssize_t width) noexcept nogil:
        return Dense.scratch_bytes(self, width) + 2 * width * sizeof(real)

    cdef inline real* lane_terms(self, Work* work) noexcept nogil:
        return <real*>(work.source_scratch + Dense.scratch_bytes(self, work.width))

    cdef void pack(self, Work* work) noexcept nogil:
        cdef real* own = self.lane_terms(work)
        cdef Py_ssize_t lane
        Dense.pack(self, work)
        for lane in range(work.padded_lanes):
            own[lane] = self.right_own[0, work.right_rows[lane]]
            own[work.width + lane] = self.right_own[1, work.right_rows[lane]]

    cdef void review(self, Work* work) noexcept nogil:
        cdef const real* own = self.lane_terms(work)
        cdef real terms[MAX_STRIP]
        cdef real margins[MAX_STRIP]
        cdef real* sums
        cdef Py_ssize_t r, v, n_rows = work.n_rows, width = work.width
        cdef bint rooted = self.rooted
        cdef vec term, margin, total, least, floor = splat(self.floor)
        for r in range(n_rows):
            terms[r] = self.left_own[0, work.left_rows[r]]
            margins[r] = self.left_own[1, work.left_rows[r]]
        for v in range(work.padded_lanes // LANES):
            term, margin = load(own + v * LANES), load(own + width + v * LANES)
            sums = work.sums + v * LANES
            for r in range(n_rows):
                total = vfma(load(sums + r * width), splat(-2), term + splat(terms[r]))
                least = vmax(margin + splat(margins[r]), floor)
                if not_greater(total, least):
                    store(sums + r * width, total)
                    Measured.recheck(self, work, r, v * LANES, least)
                    total = load(sums + r * width)
                store(sums + r * width, vsqrt(total) if rooted else total)


cdef void pack_vector(
    const real** rows, Py_ssize_t depth, real* panel, Py_ssize_t stride
) noexcept nogil:
    """Write column k of LANES rows as the vector at `panel + k * stride`."""
    pack_rows(False, <const char**>rows, depth, panel, stride)


cdef void pack_singles(
    const float** rows, Py_ssize_t depth, real* panel, Py_ssize_t stride
) noexcept nogil:
    pack_rows(True, <const char**>rows, depth, panel, stride)


cdef inline void pack_rows(
    bint single, const char** rows, Py_ssize_t depth, real* panel, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, chunk, column
    cdef vec square[LANES]
    if depth < LANES:
        for column in range(depth):
            for i in range(LANES):
                if single:
                    panel[column * stride + i] = (<const float*>rows[i])[column]
                else:  # whose bits may be codes
                    memcpy(panel + column * stride + i, <real*>rows[i] + column, sizeof(real))
        return
    for chunk in range((depth + LANES - 1) // LANES):
        column = min(chunk * LANES, depth - LANES)  # the last chunk overlaps
        for i in range(LANES):
            if single:
                square[i] = load_singles(<const float*>rows[i] + column)
            else:
                square[i] = load(<const real*>rows[i] + column)
        transpose(square)
        for i in range(LANES):
            store(panel + (column + i) * stride, square[i])


cdef inline Py_ssize_t panel_stride(Py_ssize_t width) noexcept nogil:
    return min(width, <Py_ssize_t>PANEL)


cdef inline real* panel_of(Work* work, Py_ssize_t v, Py_ssize_t n_columns) noexcept nogil:
    """Where the block's v-th vector of lanes starts."""
    cdef Py_ssize_t panel = v // TILE_VECTORS * n_columns * panel_stride(work.width)
    return <real*>work.source_scratch + panel + v % TILE_VECTORS * LANES


cdef inline const real* destination_of(Work* work, Py_ssize_t r, Py_ssize_t v) noexcept nogil:
    return work.destination + (work.left_done + r) * work.destination_stride + v * LANES


cdef inline void fetch_destination(Work* work, Py_ssize_t r, Py_ssize_t v) noexcept nogil:
    """Where a tile's values will go, so that storing them need not wait for memory."""
    cdef Py_ssize_t i, line, stride = work.destination_stride
    cdef const real* first = destination_of(work, r, v)
    for i in range(TILE_ROWS):
        for line in range((PANEL * sizeof(real) + 63) // 64):
            prefetch(<const char*>(first + i * stride) + 64 * line)


cdef inline void dense_strip(
    Measure measure, Dense source, Work* work, const int64_t* columns, Py_ssize_t depth
) noexcept nogil:
    cdef const real* rows[MAX_STRIP]
    cdef Py_ssize_t n_tiles = (work.n_rows + TILE_ROWS - 1) // TILE_ROWS
    cdef Py_ssize_t n_vectors = work.padded_lanes // LANES
    cdef Py_ssize_t n_triples = (depth + 2) // 3  # which PAIRED needs whole
    cdef Py_ssize_t n_chunks = (n_triples + DEPTH_CHUNK // 3 - 1) // (DEPTH_CHUNK // 3)
    cdef Py_ssize_t r, v, tile, chunk, start, count, stride = panel_stride(work.width)
    cdef const real* panel
    cdef real* out
    cdef Py_ssize_t n_columns = source.left.n_columns
    # Costly terms gain nothing from a wide tile, which would only swell the code.
    cdef bint whole, cheap = measure != MINKOWSKI and measure != CHI_SQUARED
    for r in range(n_tiles * TILE_ROWS):
        rows[r] = &source.left.values[work.left_rows[r] * n_columns]
    for chunk in range(n_chunks):
        start = n_triples * chunk // n_chunks * 3
        count = min(n_triples * (chunk + 1) // n_chunks * 3, depth) - start
        v = 0
        while v < n_vectors:
            panel, whole = panel_of(work, v, n_columns), cheap and v + TILE_VECTORS <= n_vectors
            for tile in range(n_tiles):
                r = tile * TILE_ROWS
                out = work.sums + r * work.width + v * LANES
                if whole:
                    if work.destination and chunk == n_chunks - 1 and count >= LONG_TILE:
                        fetch_destination(work, r, v)
                    dense_tile(
                        measure, source.power, TILE_VECTORS, rows + r, panel, PANEL,
                        columns + start, count, out, work.width, chunk > 0,
                    )
                else:
                    dense_tile(
                        measure, source.power, 1, rows + r, panel, stride,
                        columns + start, count, out, work.width, chunk > 0,
                    )
            v += TILE_VECTORS if whole else 1
