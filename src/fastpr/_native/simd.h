/* Vector primitives: the only text in fastpr that depends on the instruction set.
 * `vec` holds LANES values of `real`; `wide` holds WIDE_LANES doubles. */
#include <stdint.h>
#include <string.h>
#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define TILE_VECTORS 2
#define X86(name) _mm_##name
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define TILE_VECTORS 4
#else
#error "fastpr needs x86-64 or 64-bit Arm"
#endif

#if REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define SMALLEST 0x1p-126f
#define X86_REAL(name) X86(name##_ps)
#define NEON_REAL(name) name##_f32
#else
typedef double real;
typedef int64_t real_bits;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define SMALLEST 0x1p-1022
#define X86_REAL(name) X86(name##_pd)
#define NEON_REAL(name) name##_f64
#endif

#define LANES (VECTOR_BYTES * 8 / REAL_BITS)
#define WIDE_LANES (VECTOR_BYTES / 8)
#define PRIMITIVE static inline __attribute__((always_inline))

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef double wide __attribute__((vector_size(VECTOR_BYTES)));
typedef real narrow __attribute__((vector_size(WIDE_LANES * sizeof(real))));

PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE vec load(const real *p) { vec v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vec load_singles(const float *p) {
    float v __attribute__((vector_size(LANES * 4))); memcpy(&v, p, sizeof v);
#if REAL_BITS == 64 && VECTOR_BYTES > 16 /* GCC splits the generic form in two */
    return X86(cvtps_pd)(v);
#else
    return __builtin_convertvector(v, vec);
#endif
}
PRIMITIVE void store(real *p, vec v) { memcpy(p, &v, sizeof v); }
/* Stops the compiler from keeping loaded values, when that would spill a tile's sums. */
PRIMITIVE void forget_loads(void) { __asm__ volatile("" ::: "memory"); }
PRIMITIVE real first_lane(vec v) { return v[0]; }
PRIMITIVE vec vabs(vec v) { return (vec)((vec_bits)v & ~(vec_bits)splat(-0.0)); }
PRIMITIVE vec shift_into_exponent(vec v) { return (vec)((vec_bits)v << MANTISSA_BITS); }

/* The same for an exponent with STEP_BITS after its point, where a look-up is one instruction.
 * Entry j is the bits of 2^(j/16) less those of 1 + j/16. */
#if VECTOR_BYTES == 64 && REAL_BITS == 64
#define STEP_BITS 4
PRIMITIVE vec power_of_two(vec v) {
    const __m512i low = {0, -0x4aa7930676f1, -0x8d47c382ae85, -0xc785918a9dc8,
        -0xf901f5ce48eb, -0x12159b3edcbde, -0x140252ac9d5d9, -0x154f822b7abd7};
    const __m512i high = {-0x15f619980c433, -0x15eeb8c14fe79, -0x1531abdd55f25, -0x13b6e7d5c0f70,
        -0x1176066a52c53, -0xe664227aad64, -0xa7e723045b79, -0x5b505d5b6f26};
    __m512i bits = (__m512i)v;
    return (vec)((bits << (MANTISSA_BITS - STEP_BITS)) + _mm512_permutex2var_epi64(low, bits, high));
}
#else
#define STEP_BITS 0
#define power_of_two shift_into_exponent
#endif

PRIMITIVE vec exponent_field(vec positive) {
    vec whole = splat(1LL << MANTISSA_BITS);
    return (vec)(((vec_bits)positive >> MANTISSA_BITS) | (vec_bits)whole) - whole;
}

PRIMITIVE wide wide_splat(double x) { return x - (wide){0}; }
PRIMITIVE wide wide_load(const double *p) { wide v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void wide_store(double *p, wide v) { memcpy(p, &v, sizeof v); }
PRIMITIVE wide widen(const real *p) {
#if REAL_BITS == 32 && VECTOR_BYTES > 16 /* GCC splits the generic form in two */
    narrow v; memcpy(&v, p, sizeof v); return X86(cvtps_pd)(v);
#else
    narrow v; memcpy(&v, p, sizeof v); return __builtin_convertvector(v, wide);
#endif
}

#ifdef __aarch64__
#define vmax NEON_REAL(vmaxq)
#define vmin NEON_REAL(vminq)
#define vsqrt NEON_REAL(vsqrtq)
#define vfma(a, b, c) NEON_REAL(vfmaq)(c, a, b)
#define wide_fma(a, b, c) vfmaq_f64(c, a, b)
#else
#define vmax X86_REAL(max)
#define vmin X86_REAL(min)
#define vsqrt X86_REAL(sqrt)
#ifdef __FMA__
#define vfma X86_REAL(fmadd)
#define wide_fma X86(fmadd_pd)
#else
#define vfma(a, b, c) ((a) * (b) + (c))
#define wide_fma vfma
#endif
#endif

/* Bit i is set unless a[i] > b[i], so a NaN sets it. */
PRIMITIVE unsigned not_greater(vec a, vec b) {
#if VECTOR_BYTES == 64 && REAL_BITS == 32
    return _mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ);
#elif VECTOR_BYTES == 64
    return _mm512_cmp_pd_mask(a, b, _CMP_NGT_UQ);
#elif defined(X86)
    return X86_REAL(movemask)((vec)(a > b)) ^ ((1u << LANES) - 1);
#else
    unsigned bits = 0;
    vec_bits greater = (vec_bits)(a > b);
    for (int i = 0; i < LANES; i++) bits |= ~greater[i] & (1u << i);
    return bits;
#endif
}

PRIMITIVE vec where_greater(vec a, vec b, vec yes, vec no) {
#if VECTOR_BYTES == 64
    return X86_REAL(mask_blend)(not_greater(a, b), yes, no);
#else
    vec_bits greater = (vec_bits)(a > b);
    return (vec)((greater & (vec_bits)yes) | (~greater & (vec_bits)no));
#endif
}

/* Lane i of SHUFFLE(a, b, f, n) is lane f(i, n) of a and b laid end to end. */
#define EACH_2(f, i, n) f((i), (n)), f((i + 1), (n))
#define EACH_4(f, i, n) EACH_2(f, i, n), EACH_2(f, i + 2, n)
#define EACH_8(f, i, n) EACH_4(f, i, n), EACH_4(f, i + 4, n)
#if LANES == 2
#define EACH EACH_2
#elif LANES == 4
#define EACH EACH_4
#elif LANES == 8
#define EACH EACH_8
#else
#define EACH(f, i, n) EACH_8(f, i, n), EACH_8(f, i + 8, n)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, f, n) __builtin_shufflevector(a, b, EACH(f, 0, n))
#else
#define SHUFFLE(a, b, f, n) __builtin_shuffle(a, b, (vec_bits){EACH(f, 0, n)})
#endif

/* Interleave the low or the high halves of two vectors. */
#define ZIP(i, first) first + i / 2 + i % 2 * LANES
PRIMITIVE vec zip_low(vec a, vec b) { return SHUFFLE(a, b, ZIP, 0); }
PRIMITIVE vec zip_high(vec a, vec b) { return SHUFFLE(a, b, ZIP, LANES / 2); }
/* The last lane of a, then all but the last of b. */
#define RUN(i, first) first + i
PRIMITIVE vec shift_up(vec a, vec b) { return SHUFFLE(a, b, RUN, LANES - 1); }
/* Exchange the odd blocks of a with the even ones of b; a block has `span` lanes. */
#define EVENS(i, span) i & span ? i - span + LANES : i
#define ODDS(i, span) i & span ? i + LANES : i + span
#define SWAP(n) \
    if (span == n) *a = SHUFFLE(x, y, EVENS, n % LANES), *b = SHUFFLE(x, y, ODDS, n % LANES);
PRIMITIVE void swap_blocks(vec *a, vec *b, int span) {
    vec x = *a, y = *b; SWAP(1) SWAP(2) SWAP(4) SWAP(8)
}

/* Quantised rows. A `tally` has 32-bit lanes; each holds a sum, or four byte codes. */
typedef int32_t tally __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t lane_ints __attribute__((vector_size(LANES * 4)));
typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));

PRIMITIVE tally tally_splat(const void *p) { int32_t x; memcpy(&x, p, 4); return x + (tally){0}; }
PRIMITIVE tally tally_load(const void *p) { tally v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vec tally_to_vec(tally v) {
    lane_ints first; memcpy(&first, &v, sizeof first); return __builtin_convertvector(first, vec);
}
PRIMITIVE void store_bytes(uint8_t *p, vec v) {
    lane_bytes b = __builtin_convertvector(__builtin_convertvector(v, lane_ints), lane_bytes);
    memcpy(p, &b, sizeof b);
}

/* Add the products of four unsigned and four signed bytes. Codes lie within MAX_CODE of
 * their centre. BYTE_GAIN is the speed in comparison with float32. */
#if defined(__AVX512VNNI__)
#define MAX_CODE 127
#define BYTE_GAIN 4
PRIMITIVE tally byte_dot(tally total, tally u, tally s) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(u), "v"(s)); /* GCC spills the intrinsic */
    return total;
}
#elif defined(__AVX2__)
#define MAX_CODE 90 /* two products must fit 16 bits */
#define BYTE_GAIN 2
typedef long long x86_ints __attribute__((vector_size(VECTOR_BYTES)));
PRIMITIVE tally byte_dot(tally total, tally u, tally s) {
    x86_ints pairs = X86(maddubs_epi16)((x86_ints)u, (x86_ints)s);
    return total + (tally)X86(madd_epi16)(pairs, X86(set1_epi16)(1));
}
#else
#define MAX_CODE 127
#define BYTE_GAIN 0
PRIMITIVE tally byte_dot(tally total, tally u, tally s) {
    for (int shift = 0; shift < 32; shift += 8)
        total += (u >> shift & 255) * (((s >> shift & 255) ^ 128) - 128);
    return total;
}
#endif
