# Rows rounded to bytes, whose distances cost a quarter as much. `fastpr._engine.codes` has
# the bound that makes them a filter.

cdef class Coding(RowPass):
    """Rounds `(row - centre) * scales` to whole numbers t within MAX_CODE of zero.

    A row of `words` gets the bytes t + MAX_CODE, or -t for a query, and then a bias, so that
    the byte tile sums to at most 1 below |t - t'|^2 / 2. `errors` gets the norms of what
    rounding and what clipping changed. `centre` and `scales` are padded with zeros.
    """

    cdef const real[::1] centre, scales
    cdef int32_t[:, ::1] words
    cdef double[:, ::1] errors
    cdef bint is_query

    def __init__(self, Rows rows, centre, scales, words, errors, is_query):
        self.rows, self.centre, self.scales = rows, centre, scales
        self.words, self.errors, self.is_query = words, errors, is_query

    cdef void visit(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, k, v, width = self.rows.n_columns, depth = self.words.shape[1] - 1
        cdef Py_ssize_t whole = width // LANES, n_values = self.rows.values.shape[0]
        cdef vec magic = splat(1.5 * (1LL << MANTISSA_BITS))
        cdef vec sign = splat(-1 if self.is_query else 1)
        cdef vec offset = splat(0 if self.is_query else MAX_CODE)
        cdef vec value, inside, code, rounding, clipping, squares, total
        cdef uint8_t tail_codes[LANES + 4]
        cdef real lanes[LANES]
        cdef const real* row
        cdef uint8_t* codes
        cdef int64_t bias
        memset(tail_codes, 0, sizeof(tail_codes))
        for i in range(start, stop):
            row, codes = &self.rows.values[i * width], <uint8_t*>&self.words[i, 0]
            rounding = clipping = squares = total = splat(0)
            for v in range(whole_vectors(width) // LANES):
                if i * width + (v + 1) * LANES <= n_values:
                    value = load(row + v * LANES)
                else:
                    for k in range(LANES):
                        lanes[k] = row[min(v * LANES + k, width - 1)]
                    value = load(lanes)
                value = (value - load(&self.centre[v * LANES])) * load(&self.scales[v * LANES])
                value = where_greater(load(&self.scales[v * LANES]), splat(0), value, splat(0))
                inside = vmin(vmax(value, splat(-<double>MAX_CODE)), splat(MAX_CODE))
                code = (inside + magic) - magic
                rounding = vfma(inside - code, inside - code, rounding)
                clipping = vfma(value - inside, value - inside, clipping)
                squares, total = vfma(code, code, squares), total + code
                store_bytes(
                    codes + v * LANES if v < whole else &tail_codes[0], vfma(code, sign, offset)
                )
            for k in range(whole * LANES, 4 * depth):
                codes[k] = tail_codes[k - whole * LANES]
            store(lanes, squares)
            bias = 0
            for k in range(LANES):
                bias += <int32_t>lanes[k]
            bias //= 2
            if self.is_query:
                bias += MAX_CODE * <int64_t>lane_sum(total)
            self.words[i, depth] = bias
            self.errors[0, i] = sqrt(lane_sum(rounding))
            self.errors[1, i] = sqrt(lane_sum(clipping))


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
