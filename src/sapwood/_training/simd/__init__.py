"""SIMD kernels, their vector interface, and their run-time selection."""
