"""Compute the mean and range of every column in one pass over a table."""

cdef enum:
    TILE_ROWS = 512  # Rows of a row-major table that stay in cache while their columns are read.

# Keeps a sum of the largest floats finite. Scaling by a power of two loses no precision.
cdef double SUM_SCALE = 2.0 ** -32


cdef struct ColumnStatistics:
    double total
    double minimum
    double maximum
    double missing_weight


cdef inline void add_value(ColumnStatistics* column, double value, double weight) noexcept nogil:
    if value != value:
        column.missing_weight += weight
        return
    column.total += weight * (value * SUM_SCALE)
    column.minimum, column.maximum = min(column.minimum, value), max(column.maximum, value)


cdef void add_sparse_rows(
    const TableView* table, const double* weights, ColumnStatistics* by_feature
) noexcept nogil:
    cdef Py_ssize_t feature
    cdef int64_t index
    cdef double weight
    for feature in range(table.n_features):
        if table.starts[feature + 1] - table.starts[feature] < table.n_rows:
            add_value(&by_feature[feature], 0, 0)
        for index in range(table.starts[feature], table.starts[feature + 1]):
            weight = weights[table.indices[index]] if weights else 1.0
            add_value(&by_feature[feature], read_value(&table.stored, index), weight)


cdef void add_dense_rows(
    const TableView* table, const double* weights, ColumnStatistics* by_feature,
    const uint8_t* cancel_flag
) noexcept nogil:
    cdef double[TILE_ROWS] values
    cdef Py_ssize_t i, feature, n_tile_rows, start = 0
    cdef ColumnStatistics statistics
    while start < table.n_rows and not is_cancelled(cancel_flag):
        n_tile_rows = min(table.n_rows - start, <Py_ssize_t>TILE_ROWS)
        for feature in range(table.n_features):
            read_values(&table.columns[feature], start, n_tile_rows, values)
            statistics = by_feature[feature]
            for i in range(n_tile_rows):
                add_value(&statistics, values[i], weights[start + i] if weights else 1.0)
            by_feature[feature] = statistics
        start += n_tile_rows


def summarize_columns(Table table, weights, cancel_flag):
    """Return each column's mean, minimum, maximum and total weight of missing values.

    `table` is dense or CSC. `weights` is None, or contiguous and positive with a mean of 1.
    A column whose values are all missing counts as zeros.
    """
    result = np.tile([0, INFINITY, -INFINITY, 0], (table.n_features, 1))
    cdef ColumnStatistics* by_feature = <ColumnStatistics*>get_data_pointer(result)
    cdef const double* row_weights = <const double*>get_data_pointer(weights)
    cdef const uint8_t* cancel_pointer = <const uint8_t*>get_data_pointer(cancel_flag)
    with nogil:
        if table.view.layout == SPARSE_COLUMNS:
            add_sparse_rows(&table.view, row_weights, by_feature)
        else:
            add_dense_rows(&table.view, row_weights, by_feature, cancel_pointer)
    total, minimum, maximum, missing_weight = result.T
    result[minimum > maximum, :3] = 0
    known_weight = np.maximum(table.n_rows - missing_weight, 1e-15)
    with np.errstate(over="ignore"):
        total[:] = (total / known_weight / SUM_SCALE).clip(minimum, maximum)
    return result.T.copy()
