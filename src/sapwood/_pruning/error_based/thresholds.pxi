"""Lower a finished tree's thresholds to training values."""

from libc.stdint cimport int32_t

from sapwood._data.table cimport TableView, get_value
from sapwood._training.node cimport NodeColumn
from sapwood._training.sorted_index cimport SortedIndex

import numpy as np


cdef double find_floor_value(
    const TableView* table_view, const NodeColumn* column, double limit
) noexcept nogil:
    """Return the greatest value of `column` that is at most `limit`, or `limit` if none is."""
    cdef Py_ssize_t middle, start = 0, end = column.n_known
    cdef double value, result = limit
    while start < end:
        middle = (start + end) >> 1
        value = get_value(table_view, column.entries[middle] >> 1, column.feature)
        if value <= limit:
            start, result = middle + 1, value
        else:
            end = middle
    if column.n_entries < table_view.n_rows and limit >= 0 and start <= column.n_negative:
        return 0.0  # A sparse column omits its zeros.
    return result


def snap_thresholds(
    SortedIndex sorted_index, const int32_t[::1] features, const double[::1] thresholds
):
    """Return for each threshold the greatest training value of its feature that is not above it."""
    cdef double[::1] values = np.empty(features.shape[0])
    cdef Py_ssize_t i
    sorted_index.check_row_order()
    for i in range(features.shape[0]):
        values[i] = find_floor_value(
            &sorted_index.table.view, &sorted_index.columns[features[i]], thresholds[i]
        )
    return values.base
