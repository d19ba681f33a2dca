from libc.stdint cimport int32_t

from sapwood._common.buffers cimport ByteBuffer
from sapwood._model.level_lookup cimport LevelLookup
from sapwood._model.tree_view cimport TreeView


cdef struct PackedNode:
    double threshold
    int32_t input_index  # Of its feature, in `TreePredictor.input_features`.
    int32_t left  # A leaf is its own left child.


cdef class TreePredictor:
    cdef object keep_alive
    cdef TreeView view
    cdef PackedNode* nodes  # The extra leaf `n_nodes` collects rows that need fractional routing.
    cdef LevelLookup* lookups  # Indexed like `nodes`; NULL if no split is on levels.
    cdef ByteBuffer lookup_bytes
    cdef int32_t* input_features  # The `n_inputs` features that some node splits on.
    cdef int32_t* input_indices  # By feature: its index in `input_features`, or -1.
    cdef int32_t n_inputs, n_nodes, n_features
    cdef readonly bint has_fractional_routing
    cdef Py_ssize_t max_fractional_rows  # The row limit of one fractional traversal.
