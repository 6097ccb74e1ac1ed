from libc.stdint cimport uint8_t


cdef extern from "simd.h" nogil:
    # Declared as numbers so that + - * / pass through to the C vector types.
    # `real` is declared narrow, or Cython would round a mixed expression to it.
    ctypedef float real
    ctypedef double vec
    ctypedef double wide
    ctypedef int tally

    enum:
        LANES
        WIDE_LANES
        TILE_VECTORS
        REAL_BITS
        MANTISSA_BITS
        EXPONENT_BIAS
        STEP_BITS
        MAX_CODE
        BYTE_GAIN

    const real SMALLEST  # normal number

    vec splat(real)
    vec load(const real*)
    vec load_singles(const float*)
    void store(real*, vec)
    void forget_loads()
    real first_lane(vec)
    vec vabs(vec)
    vec vmax(vec, vec)
    vec vmin(vec, vec)
    vec vsqrt(vec)
    vec vfma(vec, vec, vec)
    vec shift_into_exponent(vec)
    vec power_of_two(vec)
    vec exponent_field(vec)
    vec where_greater(vec, vec, vec yes, vec no)
    unsigned not_greater(vec, vec)
    vec zip_low(vec, vec)
    vec zip_high(vec, vec)
    vec shift_up(vec, vec)
    void swap_blocks(vec*, vec*, int span)

    wide wide_splat(double)
    wide wide_load(const double*)
    void wide_store(double*, wide)
    wide widen(const real*)
    wide wide_fma(wide, wide, wide)

    tally tally_splat(const void*)
    tally tally_load(const void*)
    vec tally_to_vec(tally)
    tally byte_dot(tally, tally, tally)
    void store_bytes(uint8_t*, vec)

    int lowest_bit "__builtin_ctzll"(unsigned long long)
    void prefetch "__builtin_prefetch"(const void*)


cdef inline Py_ssize_t whole_vectors(Py_ssize_t count) noexcept nogil:
    """`count` rounded up to a multiple of the vector length."""
    return (count + LANES - 1) // LANES * LANES


cdef inline vec spread_max(vec values) noexcept nogil:
    """The largest lane, in every lane."""
    cdef int span = 1
    while span < LANES:
        values = vmax(zip_low(values, values), zip_high(values, values))
        span *= 2
    return values


cdef inline real lane_sum(vec values) noexcept nogil:
    cdef int span = 1
    while span < LANES:
        values = zip_low(values, values) + zip_high(values, values)
        span *= 2
    return first_lane(values)


cdef inline void swap_all_blocks(vec* square, int span) noexcept nogil:
    cdef int pair, i
    for pair in range(LANES // 2 * (span < LANES)):
        i = 2 * pair - pair % span
        swap_blocks(square + i, square + i + span, span)


cdef inline void transpose(vec* square) noexcept nogil:
    """Transpose LANES vectors in place. Only the last stage needs AVX2's slow shuffles."""
    swap_all_blocks(square, 1)  # GCC would not unroll a loop of four stages
    swap_all_blocks(square, 2)
    swap_all_blocks(square, 4)
    swap_all_blocks(square, 8)
