# Rows rounded to bytes, whose distances cost a quarter as much. `fastpr._engine.codes` has
# the bound that makes them a filter.

cdef enum:
    MAX_CODED = 4096  # columns, which keeps every sum of codes exact

MAX_CODED_COLUMNS = MAX_CODED


cdef inline real clip_row(real* row, Py_ssize_t n_vectors, real bound) noexcept nogil:
    """Returns the norm of what was taken off."""
    cdef vec value, inside, lost = splat(0)
    cdef Py_ssize_t v
    for v in range(n_vectors):
        value = load(row + v * LANES)
        inside = vmin(vmax(value, splat(-bound)), splat(bound))
        lost = vfma(value - inside, value - inside, lost)
        store(row + v * LANES, inside)
    return sqrt(lane_sum(lost))


cdef inline void mix_halves(const real* row, real* out, Py_ssize_t half) noexcept nogil:
    """An orthogonal map that, repeated, spreads each column over all. Writes past the end."""
    cdef vec a, b
    cdef Py_ssize_t v
    for v in range(whole_vectors(half) // LANES):
        a = load(row + v * LANES) * splat(M_SQRT1_2)
        b = load(row + half + v * LANES) * splat(M_SQRT1_2)
        store(out + 2 * v * LANES, zip_low(a + b, a - b))
        store(out + (2 * v + 1) * LANES, zip_high(a + b, a - b))


cdef class Coding(RowPass):
    """Rounds `(row - centre) * scales`, mixed `n_stages` times, to whole numbers t.

    A row of `words` gets the bytes t + MAX_CODE, or -t for a query, and then a bias, so that
    the byte tile sums to at most 1 below |t - t'|^2 / 2. `errors` gets the norms of what
    rounding and what clipping changed. `centre` and `scales` are padded by a vector.
    """

    cdef const real[::1] centre, scales
    cdef int32_t[:, ::1] words
    cdef double[:, ::1] errors
    cdef int n_stages
    cdef bint is_query

    def __init__(self, Rows rows, centre, scales, n_stages, words, errors, is_query):
        assert rows.n_columns <= MAX_CODED
        self.rows, self.centre, self.scales, self.n_stages = rows, centre, scales, n_stages
        self.words, self.errors, self.is_query = words, errors, is_query

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef real buffers[2][MAX_CODED + 4 * LANES]
        cdef Py_ssize_t i, stage, size = 4 * (self.words.shape[1] - 1)
        cdef Py_ssize_t n_vectors = whole_vectors(size) // LANES
        cdef real* row
        for i in range(2):
            memset(buffers[i], 0, (size + 4 * LANES) * sizeof(real))
        for i in range(start, stop):
            self.place(i, buffers[0])
            self.errors[1, i] = 0
            if self.n_stages:  # an outlier's rounding errors must not grow without bound
                self.errors[1, i] = clip_row(buffers[0], n_vectors, MAX_CODE * sqrt(size))
            for stage in range(self.n_stages):
                mix_halves(buffers[stage % 2], buffers[1 - stage % 2], size // 2)
            row = buffers[self.n_stages % 2]
            if size % LANES:
                store(row + size, splat(0))
            self.errors[1, i] += clip_row(row, n_vectors, MAX_CODE)
            self.round(i, row, size)

    cdef inline void place(self, Py_ssize_t i, real* out) noexcept nogil:
        cdef Py_ssize_t k, v, width = self.rows.n_columns
        cdef const real* row = &self.rows.values[i * width]
        cdef vec value, scale
        if i * width + whole_vectors(width) > self.rows.values.shape[0]:
            for k in range(width):
                out[k] = (row[k] - self.centre[k]) * self.scales[k]
        else:
            for v in range(whole_vectors(width) // LANES):
                scale = load(&self.scales[v * LANES])
                value = (load(row + v * LANES) - load(&self.centre[v * LANES])) * scale
                store(out + v * LANES, where_greater(vabs(scale), splat(0), value, splat(0)))
        if width % 4:
            for k in range(width, width + 3):
                out[k] = 0

    cdef inline void round(self, Py_ssize_t i, const real* row, Py_ssize_t size) noexcept nogil:
        cdef uint8_t codes[MAX_CODED + LANES]
        cdef real lanes[LANES]
        cdef vec magic = splat(1.5 * (1LL << MANTISSA_BITS))
        cdef vec value, code, lost = splat(0), squares = splat(0), total = splat(0)
        cdef Py_ssize_t v
        cdef int32_t bias = 0
        for v in range(whole_vectors(size) // LANES):
            value = load(row + v * LANES)
            code = (value + magic) - magic
            lost = vfma(value - code, value - code, lost)
            squares, total = vfma(code, code, squares), total + code
            store_bytes(codes + v * LANES, -code if self.is_query else code + splat(MAX_CODE))
        memcpy(&self.words[i, 0], codes, size)
        store(lanes, squares)
        for v in range(LANES):
            bias += <int32_t>lanes[v]
        bias //= 2
        if self.is_query:
            bias += MAX_CODE * <int32_t>lane_sum(total)
        self.words[i, size // 4], self.errors[0, i] = bias, sqrt(lane_sum(lost))


cdef class Coded(Dense):
    """The rows of a Coding, viewed as float32."""

    cdef void measure(self, Work* work, Py_ssize_t _modality) noexcept nogil:
        cdef const real* rows[MAX_STRIP]
        cdef Py_ssize_t r, tile, v = 0, depth = self.left.n_columns - 1
        cdef Py_ssize_t n_tiles = (work.n_rows + TILE_ROWS - 1) // TILE_ROWS
        cdef const real* panel
        cdef real* out
        cdef bint whole
        for r in range(n_tiles * TILE_ROWS):
            rows[r] = &self.left.values[work.left_rows[r] * (depth + 1)]
        while v < work.padded_lanes // LANES:
            panel = panel_of(work, v, depth + 1)
            whole = v + TILE_VECTORS <= work.padded_lanes // LANES
            for tile in range(n_tiles):
                r = tile * TILE_ROWS
                out = work.sums + r * work.width + v * LANES
                if whole:
                    byte_tile(TILE_VECTORS, rows + r, panel, PANEL, depth, out, work.width)
                else:
                    byte_tile(
                        1, rows + r, panel, panel_stride(work.width), depth, out, work.width
                    )
            v += TILE_VECTORS if whole else 1
