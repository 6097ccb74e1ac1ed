"""Detect the vector paths that this processor and operating system can run."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(#feature)
    #define IS_AMD __builtin_cpu_is("amd")
    #else
    #define IS_AMD 0
    #define HAS(feature) 0
    #endif
    """
    bint has_avx2 "(HAS(avx2) && HAS(fma))"
    bint has_avx512 "(HAS(avx512f) && HAS(avx512dq) && HAS(avx512bw) && HAS(avx512vl))"
    bint has_vnni "HAS(avx512vnni)"
    bint is_amd "IS_AMD"

# Whether additions have pipes of their own, which stand idle in a plain dot product.
ADDS_APART = is_amd and has_avx2


def supported_isas():
    """Names of the usable vector paths, best first."""
    usable = {
        "avx512vnni": has_avx512 and has_vnni,
        "avx512": has_avx512,
        "avx2": has_avx2,
        "baseline": True,
    }
    return [isa for isa in usable if usable[isa]]
