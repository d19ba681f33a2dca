# The mutable state of one thread that grows a tree.

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from sapwood._common.buffers cimport ByteBuffer
from sapwood._model.routing cimport SplitCondition
from sapwood._training.column_partition cimport ChildCounts
from sapwood._training.node cimport OpenNode, SortedEntry, SplitCandidate, Surrogate
from sapwood._training.scratch cimport Arena, BlockPool
from sapwood._training.simd.dispatch cimport SimdKernels
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.splitting.scanner cimport Scanner

cdef enum:
    # In `branch_indices`, which otherwise holds 0 or 1: the split condition cannot route the row.
    NO_BRANCH = 2


cdef struct SplitInfo:
    # The split that a policy has selected. Its pointers must point into the workspace's arena.
    SplitCondition condition
    double margin  # From the threshold to the nearest training value; 0 if that is unknown.
    SplitCandidate candidate  # If `missing` is UNSEEN, the child with more rows replaces it.
    Surrogate* surrogates
    int32_t n_surrogates
    bint keeps_gain  # Whether the tree records the gain, as a tree with surrogates does.


cdef struct NodePartition:
    # A two-way partition in progress. `in_place_child` reuses the parent's memory. `copied_child`
    # gets its own or, if it is large, the end of the parent's. Only an open child gets columns.
    OpenNode parent
    OpenNode in_place_child
    OpenNode copied_child
    bint in_place_is_open
    bint copied_is_open
    bint preserves_parent  # Whether the parent is unmodified; `in_place_child` is then not open.
    const uint8_t* branch_indices
    int copied_branches  # A bit mask of the branch indices that go to `copied_child`.
    const SortedEntry* position_map  # See column_partition.pxd.
    SortedEntry* copied_entries  # The entries of `copied_child`; NULL for the end of the parent's.
    ChildCounts max_columns  # The number of columns that each child needs at most.


cdef struct GrowerScratch:
    ByteBuffer candidates
    ByteBuffer branch_indices
    ByteBuffer multiway_branches
    ByteBuffer missing_record
    ByteBuffer position_map
    ByteBuffer rank_bitmap
    ByteBuffer copied_rows
    ByteBuffer copied_weights
    ByteBuffer copied_entries
    ByteBuffer discarded_entries
    ByteBuffer histogram
    ByteBuffer small_subtree


cdef struct PolicyScratch:
    # The contents are valid only within one call of a SplitPolicy method.
    ByteBuffer unsampled_columns
    ByteBuffer signed_weights
    ByteBuffer surrogates
    ByteBuffer surrogate_levels
    ByteBuffer level_statistics
    ByteBuffer level_merger


cdef struct Workspace:
    # Everything that one thread writes to. Its scratch structs hold nothing but ByteBuffers.
    Scanner scanner
    const SimdKernels* simd_kernels  # NULL if this CPU has none.
    NodeTargets node_targets
    NodeTargetsScratch targets_scratch
    GrowerScratch scratch
    PolicyScratch policy_scratch
    Arena arena
    BlockPool block_pool
    Py_ssize_t n_records
    int32_t record_size
    bint has_split_details


cdef inline SplitInfo make_empty_split() noexcept nogil:
    cdef SplitInfo split
    memset(&split, 0, sizeof(SplitInfo))
    return split
