"""Vector functions that turn a tile's sums into distances and kernel values."""

from libc.math cimport M_LOG2E, M_SQRT2, pow

from fastpr._native.codes cimport *
from fastpr._native.exact cimport arc
from fastpr._native.simd cimport *

cdef struct Shape:
    double gamma
    double coef0
    double degree


cdef inline vec exp2_minus_one(vec x) noexcept nogil:
    """2^x - 1 for |x| up to half a step, to rounding error: Chebyshev fits of (2^x - 1) / x."""
    cdef vec p
    if REAL_BITS == 32:
        p = vfma(splat(1.545316294512069e-4), x, splat(1.3390863364671234e-3))
        p = vfma(p, x, splat(9.618082557277852e-3))
        p = vfma(p, x, splat(5.550357114219078e-2))
        p = vfma(p, x, splat(0.24022650760568126))
        return vfma(p, x, splat(0.6931471880262288)) * x
    if STEP_BITS:
        p = vfma(splat(0.00015403723980749256), x, splat(0.0013333781576784268))
        p = vfma(p, x, splat(0.009618129106919537))
        p = vfma(p, x, splat(0.0555041086566393))
        p = vfma(p, x, splat(0.24022650695910075))
        return vfma(p, x, splat(0.6931471805599457)) * x
    p = vfma(splat(4.4549605981865186e-10), x, splat(7.072585949269223e-09))
    p = vfma(p, x, splat(1.0178062445845774e-07))
    p = vfma(p, x, splat(1.321544258792169e-06))
    p = vfma(p, x, splat(1.525273382983612e-05))
    p = vfma(p, x, splat(1.540353044173605e-4))
    p = vfma(p, x, splat(1.3333558146416936e-3))
    p = vfma(p, x, splat(9.618129107606888e-3))
    p = vfma(p, x, splat(5.55041086648216e-2))
    p = vfma(p, x, splat(0.24022650695910097))
    return vfma(p, x, splat(0.6931471805599453)) * x


cdef inline vec exp2_less(vec x, real offset) noexcept nogil:
    """2^x - offset for x below the overflow limit. Underflow gives an exact zero."""
    # Adding this rounds x to a whole step and leaves its biased value in the low bits.
    cdef vec magic = splat(1.5 * (1LL << MANTISSA_BITS - STEP_BITS) + EXPONENT_BIAS)
    x = vmax(x, splat(-<double>EXPONENT_BIAS))
    cdef vec rounded = x + magic
    cdef vec power = power_of_two(rounded)
    return vfma(power, exp2_minus_one(x - (rounded - magic)), power - splat(offset))


cdef inline vec vtanh(vec x) noexcept nogil:
    cdef vec grown = exp2_less(vmin(x * splat(2 * M_LOG2E), splat(64)), 1)
    return grown / (grown + splat(2))


cdef inline vec vlog2(vec x) noexcept nogil:
    """For positive, normal x: its exponent, plus the series of artanh for the rest."""
    cdef vec exponent = exponent_field(x * splat(M_SQRT2)) - splat(EXPONENT_BIAS)
    x = x * shift_into_exponent(splat(1.5 * (1LL << MANTISSA_BITS) + EXPONENT_BIAS) - exponent)
    cdef vec z = (x - splat(1)) / (x + splat(1)), series = splat(0)
    cdef int i, n_terms = 5 if REAL_BITS == 32 else 10
    for i in range(n_terms):
        series = vfma(series, z * z, splat(2 * M_LOG2E / (2 * (n_terms - i) - 1)))
    return vfma(series, z, exponent)


cdef inline vec whole_power(vec base, long degree) noexcept nogil:
    cdef vec result = base if degree & 1 else splat(1)
    while degree > 1:
        base, degree = base * base, degree >> 1
        if degree & 1:
            result = result * base
    return result


cdef inline vec positive_power(vec base, double degree) noexcept nogil:
    """An overflow gives about the largest finite value, or infinity."""
    if degree == <long>min(degree, 1e3):
        return whole_power(base, <long>degree)
    cdef vec exponent = vmin(vlog2(base) * splat(degree), splat(EXPONENT_BIAS))
    return where_greater(base, splat(0), exp2_less(exponent, 0), splat(0))


cdef inline vec jaccard(vec shared, vec both_sizes) noexcept nogil:
    cdef vec either = both_sizes - shared
    return (either - shared) / vmax(either, splat(1))


cdef inline vec lane_by_lane(Form form, vec x, double degree) noexcept nogil:
    cdef real lanes[LANES]
    cdef int i
    store(lanes, x)
    for i in range(LANES):
        lanes[i] = arc(lanes[i]) if form == ARC else pow(lanes[i], degree)
    return load(lanes)


cdef inline vec apply_form(Form form, Shape shape, vec x) noexcept nogil:
    if form == IDENTITY:
        return x * splat(shape.gamma)
    if form == ROOT:
        return vsqrt(x) * splat(shape.gamma)
    if form == DECAY:
        return exp2_less(x * splat(-M_LOG2E * shape.gamma), 0)
    if form == ARC:
        return lane_by_lane(ARC, x, 0)
    x = vfma(x, splat(shape.gamma), splat(shape.coef0))
    if form == TANH:
        return vtanh(x)
    if shape.degree == <long>min(shape.degree, 1e9):
        return whole_power(x, <long>shape.degree)
    return lane_by_lane(POWER, x, shape.degree)
