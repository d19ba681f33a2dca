# Batched logarithms, in plain arithmetic that the compiler vectorizes.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from sapwood._training.simd.lanes cimport N_DOUBLE_LANES

ctypedef void (*ApplyXLog2X)(double* values, Py_ssize_t n_values) noexcept nogil


cdef inline double cast_to_double(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, sizeof(value))
    return value


cdef inline void apply_x_log2_x(double* values, Py_ssize_t n_values) noexcept nogil:
    """Replace each x >= 0 by x log2(x), to within about 1e-15 x.

    It overwrites `values` up to the next multiple of N_DOUBLE_LANES.
    """
    cdef uint64_t bits, sqrt_half = 0x3FE6A09E667F3BCDULL
    cdef double exponent, mantissa, t, s, series
    cdef Py_ssize_t i
    for i in range((n_values + N_DOUBLE_LANES - 1) & -N_DOUBLE_LANES):
        # x = mantissa * 2**exponent, where √½ <= mantissa < √2.
        memcpy(&bits, &values[i], sizeof(bits))
        bits += 0x3FF0000000000000ULL - sqrt_half
        exponent = cast_to_double(bits >> 52 | 0x4330000000000000ULL) - (4503599627370496.0 + 1023)
        mantissa = cast_to_double((bits & 0xFFFFFFFFFFFFFULL) + sqrt_half)
        t = (mantissa - 1) / (mantissa + 1)  # The natural logarithm is 2 artanh(t).
        s = t * t
        series = 1.0 / 9 + s * (1.0 / 11 + s * (1.0 / 13 + s * (1.0 / 15 + s * (1.0 / 17))))
        series = 1 + s * (1.0 / 3 + s * (1.0 / 5 + s * (1.0 / 7 + s * series)))
        values[i] *= exponent + 2.8853900817779268 * t * series  # 2 / ln 2
