"""The function table of the SIMD kernels. They grow the same trees as the portable loops."""

from libc.stdint cimport uintptr_t

from sapwood._training.simd.dispatch cimport SimdKernels
from sapwood._training.simd.gain_bounds cimport compute_gain_bounds
from sapwood._training.simd.small_subtree cimport find_subtree_split
from sapwood._training.splitting.logs cimport apply_x_log2_x

include "partition_kernels.pxi"

cdef SimdKernels simd_kernels = SimdKernels(
    partition_columns_simd, partition_rows_simd, partition_bins_simd, compute_gain_bounds,
    apply_x_log2_x, find_subtree_split,
)
ADDRESS = <uintptr_t>&simd_kernels
