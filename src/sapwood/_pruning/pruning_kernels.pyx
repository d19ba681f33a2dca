"""Compiled pruning of a flat `Tree`: cost-complexity pruning, and C5.0's post-processing."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from sapwood._common.buffers cimport ByteBuffer, append_bytes, free_buffers, reset_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._data.table cimport Table, find_sorted, get_value
from sapwood._model.fractional_traversal cimport (
    FractionalTraversal, NodeBatch, RowFraction, accumulate_leaf_values, free_traversal,
    make_traversal, pop_batch, reserve_entries, split_batch,
)
from sapwood._model.model_kernels cimport TreePredictor
from sapwood._model.tree_view cimport TreeView
from sapwood._training.records cimport find_majority_class
from sapwood._training.sorting cimport KeyIndexPair, sort_pairs

import numpy as np

from sapwood._model.model_kernels import list_postorder

include "cost_complexity/node_errors.pxi"
include "cost_complexity/weakest_link.pxi"
include "error_based/global_pruning.pxi"
include "error_based/reachable_levels.pxi"
include "error_based/fuzzy_thresholds.pxi"
