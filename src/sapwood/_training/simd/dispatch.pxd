from libc.stdint cimport int64_t, uint8_t, uint64_t

from sapwood._training.column_partition cimport ChildCounts, Partition
from sapwood._training.histogram cimport PartitionBins
from sapwood._training.node cimport NodeColumn, NodeRow, SortedEntry
from sapwood._training.policies.selection cimport TieBreak
from sapwood._training.simd.lanes cimport (  # no-cython-lint: the grower cimports them from here.
    N_DOUBLE_LANES, N_LANES, N_SHORT_LANES,
)
from sapwood._training.splitting.logs cimport ApplyXLog2X
from sapwood._training.splitting.scanner cimport ComputeGainBounds

cdef enum:
    MAX_SUBTREE_ROWS = 16  # The rows are a lookup table of two `DoubleVector`s.
    NO_SPLIT = -1
    NEEDS_EXACT_SCAN = -2  # The gains are too imprecise to rank.


cdef struct SmallSubtree:
    # The columns of a small node, in groups of N_DOUBLE_LANES features. A group has one vector for
    # each of MAX_SUBTREE_ROWS ranks. An entry is a position, with the sign bit set at a run start.
    int64_t* entries
    double* gains  # Scratch, by feature.
    double* values  # Laid out like `entries`, and halved; NULL under tie_break="first".
    double* inverse_ranges  # By feature.
    double* relative_gaps  # Scratch, by feature.
    double[MAX_SUBTREE_ROWS] targets
    const NodeColumn* columns
    TieBreak tie_break
    int n_rows
    int n_features
    int min_rows


cdef struct SubtreeSplit:
    int column_index  # Or NO_SPLIT, or NEEDS_EXACT_SCAN.
    int rank  # Of the first entry right of the split, among all rows of the subtree.


cdef struct SimdKernels:
    # The function table that `kernels.pxi` fills.
    ChildCounts (*partition_columns)(Partition* partition) noexcept nogil
    Py_ssize_t (*partition_rows)(
        NodeRow* rows, Py_ssize_t n_rows, const uint8_t* branch_indices, int copied_branches,
        NodeRow* copied_child, SortedEntry* position_map,
    ) noexcept nogil
    PartitionBins partition_bins
    ComputeGainBounds compute_gain_bounds
    ApplyXLog2X apply_x_log2_x
    SubtreeSplit (*find_subtree_split)(
        const SmallSubtree* subtree, unsigned row_mask, uint64_t path_hash, double mean, double loss
    ) noexcept nogil


# Return the table of `ACTIVE_KERNELS`, or NULL if the portable loops are to be used.
cdef const SimdKernels* get_simd_kernels() except? NULL
