# The C view of a `Table`, and inline access to its values.

from libc.math cimport NAN
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)


cdef enum Dtype:
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64


cdef enum Layout:
    MATRIX  # Dense; every column has the same dtype and stride.
    COLUMNS  # Dense; each column is an array of its own.
    SPARSE_COLUMNS  # CSC, for training.
    SPARSE_ROWS  # CSR, for prediction.


cdef struct ColumnView:
    const char* data
    Py_ssize_t stride
    Dtype dtype


cdef struct TableView:
    Layout layout
    Py_ssize_t n_rows
    Py_ssize_t n_features
    const int32_t* n_levels  # By feature; 0 unless it is categorical and unordered.
    ColumnView* columns  # Dense layouts.
    ColumnView stored  # Sparse layouts: SciPy's data, indices and indptr.
    const int32_t* indices
    const int64_t* starts


cdef class Table:
    cdef TableView view
    cdef readonly object data
    cdef readonly object n_levels
    cdef object index_arrays


cdef inline void read_values(
    const ColumnView* column, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """Copy the `count` values of `column` from index `start` on into `out`."""
    cdef ColumnView source = column[0]
    cdef Py_ssize_t i
    if source.dtype == FLOAT32:
        for i in range(count):
            out[i] = (<const float*>(source.data + (start + i) * source.stride))[0]
    elif source.dtype == FLOAT64:
        for i in range(count):
            out[i] = (<const double*>(source.data + (start + i) * source.stride))[0]
    else:
        for i in range(count):
            out[i] = read_value(&source, start + i)


cdef inline double read_value(const ColumnView* column, Py_ssize_t index) noexcept nogil:
    cdef const char* pointer = column.data + index * column.stride
    if column.dtype == FLOAT32:
        return (<const float*>pointer)[0]
    if column.dtype == FLOAT64:
        return (<const double*>pointer)[0]
    if column.dtype == INT64:
        return (<const int64_t*>pointer)[0]
    if column.dtype == INT32:
        return (<const int32_t*>pointer)[0]
    if column.dtype == INT16:
        return (<const int16_t*>pointer)[0]
    if column.dtype == INT8:
        return (<const int8_t*>pointer)[0]
    if column.dtype == UINT8:
        return (<const uint8_t*>pointer)[0]
    if column.dtype == UINT16:
        return (<const uint16_t*>pointer)[0]
    if column.dtype == UINT32:
        return (<const uint32_t*>pointer)[0]
    if column.dtype == UINT64:
        return (<const uint64_t*>pointer)[0]
    return NAN


cdef inline Py_ssize_t find_sorted(
    const int32_t* items, Py_ssize_t count, int32_t item
) noexcept nogil:
    """Return the index of `item` in the ascending `items`, or -1 if it is absent."""
    cdef Py_ssize_t start = 0, half
    if count == 0:
        return -1
    while count > 1:
        half = count >> 1
        start += half if items[start + half] <= item else 0
        count -= half
    return start if items[start] == item else -1


cdef inline double get_value(
    const TableView* table_view, Py_ssize_t row, Py_ssize_t feature
) noexcept nogil:
    """Return one value in any layout: a number, a level code, or NaN if it is missing."""
    if table_view.layout <= COLUMNS:
        return read_value(&table_view.columns[feature], row)
    cdef Py_ssize_t major_index = feature if table_view.layout == SPARSE_COLUMNS else row
    cdef Py_ssize_t minor_index = row if table_view.layout == SPARSE_COLUMNS else feature
    cdef int64_t start = table_view.starts[major_index]
    cdef Py_ssize_t offset = find_sorted(
        table_view.indices + start, table_view.starts[major_index + 1] - start, <int32_t>minor_index
    )
    return 0.0 if offset < 0 else read_value(&table_view.stored, start + offset)


cdef inline void read_feature_values(
    const TableView* table_view, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """Copy the `count` values of `feature` from row `start` on into `out`, in any layout."""
    cdef Py_ssize_t i
    if table_view.layout <= COLUMNS:
        read_values(&table_view.columns[feature], start, count, out)
        return
    for i in range(count):
        out[i] = get_value(table_view, start + i, feature)
