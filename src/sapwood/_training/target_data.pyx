"""The targets of a fit, and the statistics of a node."""

from libc.stdint cimport int8_t, int32_t

from sapwood._common.buffers cimport ByteBuffer
from sapwood._common.memory cimport get_data_pointer
from sapwood._training.node cimport NodeRecord, NodeRow, OpenNode, get_row_weight
from sapwood._training.splitting.criteria.formulas cimport (
    compute_class_loss, configure_criterion, summarize_output,
)

import numpy as np

from sapwood._training.criteria import get_criterion


cdef class TargetData:
    """A criterion and `y` of shape (n_rows, n_outputs): labels below `n_classes`, or real values.

    The square of each value, times the cube of the row count, must be finite. `directions` holds
    the monotonic constraint of each feature: -1, 0 or 1.
    """

    def __cinit__(self, criterion, y, n_classes=0, directions=None, exponent=0.5):
        cdef TargetView* targets = &self.targets
        properties = get_criterion(criterion)
        configure_criterion(&targets.spec, properties.accumulator)
        targets.spec.n_outputs, targets.spec.exponent = y.shape[1], exponent
        if properties.is_classification:
            self.y = np.ascontiguousarray(y, np.int32)
            targets.labels, targets.n_classes = <const int32_t*>get_data_pointer(self.y), n_classes
            if y.shape[1] > 1 and (self.y.max(axis=0) + 1).sum() > 0xFFFF or n_classes > 0xFFFF:
                raise ValueError("y has more than 65,535 classes over all its outputs.")
        else:
            self.y = np.ascontiguousarray(y, np.float64)
            targets.regression_targets = <const double*>get_data_pointer(self.y)
        targets.n_values = y.shape[1] * max(1, targets.n_classes)
        if directions is not None:
            self.directions = np.ascontiguousarray(directions, np.int8)
            targets.directions = <const int8_t*>get_data_pointer(self.directions)
        if targets.spec.needs_count_logs:
            self.count_logs = np.arange(len(y) + 1.0)
            self.count_logs[1:] *= np.log2(self.count_logs[1:])
            targets.count_logs = <const double*>get_data_pointer(self.count_logs)

    def scale_classes(self, scales):
        """Set the number of cases for each unit of a class's weight, if costs scaled weights."""
        self.class_scales = np.array(scales, np.float64).reshape(self.targets.n_classes)
        self.targets.class_scales = <const double*>get_data_pointer(self.class_scales)


cdef void finalize_class_statistics(const TargetView* targets, NodeRecord* record) noexcept nogil:
    cdef Py_ssize_t k, output, n_classes = targets.n_classes
    cdef double weight = 0, loss = 0
    for k in range(n_classes):
        weight += record.value[k]
    for output in range(targets.spec.n_outputs):
        loss += compute_class_loss(
            targets.spec.criterion, record.value + output * n_classes, n_classes
        )
    record.weight, record.is_open = weight, loss > 0
    record.impurity = loss / (weight * targets.spec.n_outputs) if loss > 0 else 0.0


cdef inline void sum_node_classes(const TargetView* targets, const OpenNode* node) noexcept nogil:
    cdef double* class_weights = node.record.value
    cdef const NodeRow* rows = node.rows
    cdef Py_ssize_t i, output, start = 0
    cdef int32_t differing_bits, label
    cdef double weight
    for i in range(targets.n_values):
        class_weights[i] = 0
    # Additions for consecutive rows of one class depend on each other, so count eight at once.
    while start + 8 <= node.n_rows and node.weights == NULL:
        differing_bits = 0
        for i in range(start + 1, start + 8):
            differing_bits |= rows[i].label ^ rows[start].label
        for i in range(start, start + (8 if differing_bits else 1)):
            class_weights[rows[i].label] += 1 if differing_bits else 8
        start += 8
    while start < node.n_rows and node.weights != NULL and node.is_ordered_by_class:
        label, weight = rows[start].label, 0
        while start < node.n_rows and rows[start].label == label:
            weight += node.weights[start]
            start += 1
        class_weights[label] += weight
    for output in range(targets.spec.n_outputs):
        for i in range(start if output == 0 else 0, node.n_rows):
            class_weights[get_label(targets, &rows[i], output)] += get_row_weight(node, i)
        class_weights += targets.n_classes


cdef int compute_node_statistics(
    const TargetView* targets, const OpenNode* node, ByteBuffer* scratch
) except -1 nogil:
    cdef NodeRecord* record = node.record
    cdef double loss = 0, weight = node.n_rows
    cdef Py_ssize_t i, output
    record.split_record, record.n_rows, record.is_open = NULL, node.n_rows, False
    if targets.n_classes:
        sum_node_classes(targets, node)
        finalize_class_statistics(targets, record)
        return 0
    if node.n_rows == 1 and targets.n_values == 1:  # Half the nodes of a fully grown tree.
        record.weight, record.impurity = get_row_weight(node, 0), 0
        record.value[0] = node.rows.target
        return 0
    if node.weights != NULL:
        weight = 0
        for i in range(node.n_rows):
            weight += node.weights[i]
    record.weight = weight
    for output in range(targets.spec.n_outputs):
        loss += summarize_output(targets, node, output, scratch)
    record.impurity = loss / (weight * targets.spec.n_outputs)
    return 0
