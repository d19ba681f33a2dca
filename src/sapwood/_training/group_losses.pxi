"""Compute the loss of groups of rows with the grower's node statistics."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from sapwood._common.buffers cimport ByteBuffer, free_buffers
from sapwood._common.memory cimport get_data_pointer
from sapwood._training.node cimport NodeRecord, NodeRow, OpenNode
from sapwood._training.target_data cimport TargetData, TargetView, compute_node_statistics, make_row

import numpy as np


def compute_group_losses(TargetData target_data, const Py_ssize_t[::1] starts, weights):
    """Return the weight times the impurity of the rows `starts[g]:starts[g + 1]`, by group g."""
    cdef const TargetView* targets = &target_data.targets
    cdef double[::1] losses = np.zeros(starts.shape[0] - 1)
    cdef Py_ssize_t i, n_rows = len(target_data.y)
    row_buffer = np.empty(n_rows * sizeof(NodeRow), np.uint8)
    record_buffer = np.empty(sizeof(NodeRecord) + targets.n_values * sizeof(double), np.uint8)
    cdef NodeRow* rows = <NodeRow*>get_data_pointer(row_buffer)
    cdef double* row_weights = <double*>get_data_pointer(weights)
    cdef ByteBuffer scratch
    cdef OpenNode node
    memset(&scratch, 0, sizeof(scratch))
    memset(&node, 0, sizeof(node))
    node.record = <NodeRecord*>get_data_pointer(record_buffer)
    for i in range(n_rows):
        rows[i] = make_row(targets, i)
    try:
        for i in range(losses.shape[0]):
            node.rows, node.weights = rows + starts[i], row_weights + starts[i]
            node.n_rows = <int32_t>(starts[i + 1] - starts[i])
            compute_node_statistics(targets, &node, &scratch)
            losses[i] = node.record.weight * node.record.impurity
    finally:
        free_buffers(&scratch, 1)
    return losses.base
