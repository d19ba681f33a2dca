"""Select the SIMD kernels that this CPU supports, if any."""

from libc.stdint cimport uintptr_t

from importlib import import_module


cdef extern from *:
    """
    #ifndef SAPWOOD_CPU_HAS_SIMD  /* meson.build defines it where the SIMD module is built. */
    #define SAPWOOD_CPU_HAS_SIMD 0
    #endif
    """
    const bint CPU_HAS_SIMD "SAPWOOD_CPU_HAS_SIMD"


# Tests set this to None to run the portable loops on any CPU.
ACTIVE_KERNELS = import_module("sapwood._training.simd.avx512") if CPU_HAS_SIMD else None


cdef const SimdKernels* get_simd_kernels() except? NULL:
    return <const SimdKernels*><uintptr_t>(0 if ACTIVE_KERNELS is None else ACTIVE_KERNELS.ADDRESS)
