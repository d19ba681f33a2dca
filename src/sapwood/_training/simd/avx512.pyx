"""The SIMD kernels, compiled for AVX-512. Only a CPU that supports it may import this module."""

include "kernels.pxi"
