# Decaying kernels on one sum whose gammas double, in float64. Each is the square of the one
# before, so a tile takes one exponential and then climbs the rungs in its registers.

cdef enum:
    N_RUNGS = 13  # mirrored by `fastpr._engine.bank`

cdef double NEGLIGIBLE = 1e-150  # a floor that keeps squares out of the slow subnormal range


cdef struct Ladder:
    Shape foot
    int height
    real weights[N_RUNGS]
    Py_ssize_t positions[N_RUNGS]  # in the sweep's list of kernels; -1 for an unused rung


cdef Py_ssize_t read_ladder(
    Ladder* ladder, Recipe recipe, const int64_t* kernels, const double* weights,
    Py_ssize_t position, Py_ssize_t last,
) noexcept nogil:
    """Take the rising rungs from `position` on, and return the position after them."""
    cdef int64_t kernel, modality = recipe.modalities[kernels[position]]
    ladder.foot, ladder.height = Shape(recipe.shapes[kernels[position], 0], 0, 0), 0
    while position < last:
        kernel = kernels[position]
        if not (
            recipe.forms[kernel] == RUNG
            and recipe.modalities[kernel] == modality
            and recipe.shapes[kernel, 0] == ladder.foot.gamma
            and recipe.shapes[kernel, 2] >= ladder.height
        ):
            break
        while ladder.height <= min(recipe.shapes[kernel, 2], N_RUNGS - 1):
            ladder.weights[ladder.height], ladder.positions[ladder.height] = 0, -1
            ladder.height += 1
        ladder.weights[ladder.height - 1] = weights[position]
        ladder.positions[ladder.height - 1] = position
        position += 1
    return position


cdef inline void tile_offsets(Py_ssize_t* at, Work* work, Py_ssize_t first) noexcept nogil:
    """Where a tile's rows start in the strip. A short tile repeats its last row."""
    cdef Py_ssize_t r
    for r in range(TILE_ROWS):
        at[r] = min(first + r, work.n_rows - 1) * work.width


cdef inline void set_foot(
    vec* rung, const real* sums, const Py_ssize_t* at, Shape foot
) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(TILE_ROWS):
        rung[r] = apply_form(DECAY, foot, load(sums + at[r]))


cdef inline void climb(vec* rung, vec floor) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(TILE_ROWS):
        rung[r] = vfma(rung[r], rung[r], floor)


cdef void add_ladder(Work* work, const Ladder* ladder, bint accumulate) noexcept nogil:
    """Put the weighted sum of the rungs into `work.values`."""
    cdef vec rung[TILE_ROWS]
    cdef vec totals[TILE_ROWS]
    cdef Py_ssize_t at[TILE_ROWS]
    cdef Py_ssize_t tile, v, r, k, height = ladder.height
    cdef vec floor = splat(NEGLIGIBLE)
    cdef Shape foot = ladder.foot
    cdef real* values
    for tile in range((work.n_rows + TILE_ROWS - 1) // TILE_ROWS):
        tile_offsets(at, work, tile * TILE_ROWS)
        for v in range(work.padded_lanes // LANES):
            values = work.values + v * LANES
            fetch_some(&work.upcoming)
            set_foot(rung, work.sums + v * LANES, at, foot)
            for r in range(TILE_ROWS):
                totals[r] = load(values + at[r]) if accumulate else splat(0)
                totals[r] = vfma(rung[r], splat(ladder.weights[0]), totals[r])
            for k in range(1, height):
                climb(rung, floor)
                for r in range(TILE_ROWS):
                    totals[r] = vfma(rung[r], splat(ladder.weights[k]), totals[r])
            for r in range(TILE_ROWS):
                store(values + at[r], totals[r])


cdef void add_ladder_products(
    Work* work, const Ladder* ladder, const double* coef, Py_ssize_t v, vec* totals
) noexcept nogil:
    """For the strip's v-th vector of lanes, add each used rung's `coef @ K` to its total."""
    cdef vec rung[TILE_ROWS]
    cdef vec factors[TILE_ROWS]
    cdef Py_ssize_t at[TILE_ROWS]
    cdef Py_ssize_t tile, r, k, first, height = ladder.height
    cdef vec total, floor = splat(NEGLIGIBLE)
    cdef Shape foot = ladder.foot
    for tile in range((work.n_rows + TILE_ROWS - 1) // TILE_ROWS):
        first = tile * TILE_ROWS
        tile_offsets(at, work, first)
        for r in range(TILE_ROWS):
            factors[r] = splat(coef[first + r] if first + r < work.n_rows else 0)
        fetch_some(&work.upcoming)
        set_foot(rung, work.sums + v * LANES, at, foot)
        for k in range(height):
            if k:
                climb(rung, floor)
            if ladder.positions[k] >= 0:
                total = rung[0] * factors[0]
                for r in range(1, TILE_ROWS):
                    total = vfma(rung[r], factors[r], total)
                totals[k] = vfma(total, splat(ladder.weights[k]), totals[k])
