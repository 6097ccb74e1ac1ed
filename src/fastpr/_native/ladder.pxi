# Decaying kernels on one sum whose gammas double, in float64. Each is the square of the one
# before, so a tile takes one exponential and then climbs the rungs in its registers.

cdef enum:
    N_RUNGS = 13  # mirrored by `fastpr._engine.bank`

cdef double NEGLIGIBLE = 1e-150  # a floor that keeps squares out of the slow subnormal range


cdef struct Ladder:
    Shape foot  # with a gamma of 0, the source gives the foot itself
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


cdef inline void set_foot(
    vec* rung, const real** feet, Py_ssize_t lane, Shape foot
) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(TILE_ROWS):
        rung[r] = load(feet[r] + lane)
        prefetch(feet[TILE_ROWS + r] + lane)
    if foot.gamma:
        for r in range(TILE_ROWS):
            rung[r] = apply_form(DECAY, foot, rung[r])


cdef inline void climb(vec* rung, vec floor) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(TILE_ROWS):
        rung[r] = vfma(rung[r], rung[r], floor)


cdef void add_ladder(Work* work, const Ladder* ladder, bint accumulate) noexcept nogil:
    """Put the weighted sum of the rungs into `work.values`."""
    cdef vec rung[TILE_ROWS]
    cdef vec totals[TILE_ROWS]
    cdef Py_ssize_t tile, v, r, k, height = ladder.height, width = work.width
    cdef vec floor = splat(NEGLIGIBLE)
    cdef Shape foot = ladder.foot
    cdef real* values
    for tile in range(whole_tiles(work.n_rows) // TILE_ROWS):
        for v in range(work.padded_lanes // LANES):
            values = work.values + tile * TILE_ROWS * width + v * LANES
            set_foot(rung, work.feet + tile * TILE_ROWS, v * LANES, foot)
            for r in range(TILE_ROWS):
                totals[r] = load(values + r * width) if accumulate else splat(0)
                totals[r] = vfma(rung[r], splat(ladder.weights[0]), totals[r])
            for k in range(1, height):
                climb(rung, floor)
                for r in range(TILE_ROWS):
                    totals[r] = vfma(rung[r], splat(ladder.weights[k]), totals[r])
            for r in range(TILE_ROWS):
                store(values + r * width, totals[r])


cdef void add_ladder_products(
    Work* work, const Ladder* ladder, const double* coef, real* totals
) noexcept nogil:
    """Add each used rung's `coef @ K` to its row of `totals`."""
    cdef real factors[TILE_ROWS]
    cdef Py_ssize_t tile, r, first
    cdef bint equal
    for tile in range(whole_tiles(work.n_rows) // TILE_ROWS):
        first, equal = tile * TILE_ROWS, True
        for r in range(TILE_ROWS):
            factors[r] = coef[first + r] if first + r < work.n_rows else 0
            equal &= factors[r] == factors[0]
        if equal:  # as in a mean; some processors add beside multiplying
            add_tile_products(True, work, ladder, work.feet + first, factors, totals)
        else:
            add_tile_products(False, work, ladder, work.feet + first, factors, totals)


cdef inline void add_tile_products(
    bint equal, Work* work, const Ladder* ladder, const real** feet, const real* coef,
    real* totals,
) noexcept nogil:
    cdef vec rung[TILE_ROWS]
    cdef vec factors[TILE_ROWS]
    cdef real weights[N_RUNGS]
    cdef Py_ssize_t v, r, k, height = ladder.height, width = work.width
    cdef vec total, floor = splat(NEGLIGIBLE)
    cdef Shape foot = ladder.foot
    cdef real* target
    for r in range(TILE_ROWS):
        factors[r] = splat(coef[r])
    for k in range(height):
        weights[k] = ladder.weights[k] * (coef[0] if equal else 1)
    for v in range(work.padded_lanes // LANES):
        set_foot(rung, feet, v * LANES, foot)
        for k in range(height):
            if k:
                climb(rung, floor)
            if ladder.positions[k] >= 0:
                total = rung[0] if equal else rung[0] * factors[0]
                for r in range(1, TILE_ROWS):
                    total = total + rung[r] if equal else vfma(rung[r], factors[r], total)
                target = totals + k * width + v * LANES
                store(target, vfma(total, splat(weights[k]), load(target)))
