# Route many training rows through one split, for both growing and pruning.
#
# The dispatch on dtype and on the kind of condition is outside the row loops. A row whose branch is
# ALL_BRANCHES goes to each branch in proportion to the weight of the rows that are routed there.

from libc.stdint cimport int32_t, uint32_t

from sapwood._data.table cimport (
    COLUMNS, FLOAT32, FLOAT64, ColumnView, TableView, get_value, read_value,
)
from sapwood._model.routing cimport ALL_BRANCHES, UNDECIDED, SplitCondition, evaluate_condition
from sapwood._training.node cimport SplitRecord, get_condition
from sapwood._training.target_data cimport TargetView

cdef enum:
    BATCH_ROWS = 128


cdef inline void gather_values(
    const TableView* table_view, int32_t feature, const char* rows, size_t stride,
    Py_ssize_t n_rows, double* values,
) noexcept nogil:
    """Read `feature` of the rows whose uint32 indices lie `stride` bytes apart in `rows`."""
    cdef ColumnView column
    cdef Py_ssize_t i
    if table_view.layout > COLUMNS:
        for i in range(n_rows):
            values[i] = get_value(table_view, (<const uint32_t*>(rows + i * stride))[0], feature)
        return
    column = table_view.columns[feature]
    if column.dtype == FLOAT32:  # The compiler specializes each of these loops for its dtype.
        for i in range(n_rows):
            values[i] = read_value(&column, (<const uint32_t*>(rows + i * stride))[0])
    elif column.dtype == FLOAT64:
        for i in range(n_rows):
            values[i] = read_value(&column, (<const uint32_t*>(rows + i * stride))[0])
    else:
        for i in range(n_rows):
            values[i] = read_value(&column, (<const uint32_t*>(rows + i * stride))[0])


cdef inline void select_branches(
    const TableView* table_view, const SplitRecord* split_record, const uint32_t* rows,
    size_t stride, Py_ssize_t n_rows, int32_t* branches,
) noexcept nogil:
    """Store each row's branch, which is `split_record.missing` if the condition is undecided."""
    cdef Py_ssize_t i
    evaluate_rows(table_view, get_condition(split_record), <char*>rows, stride, n_rows, branches)
    for i in range(n_rows if split_record.missing != ALL_BRANCHES else 0):
        branches[i] = split_record.missing if branches[i] == UNDECIDED else branches[i]


cdef inline void evaluate_rows(
    const TableView* table_view, SplitCondition condition, const char* rows, size_t stride,
    Py_ssize_t n_rows, int32_t* branches,
) noexcept nogil:
    """Store the result of `evaluate_condition` for each row."""
    cdef double[BATCH_ROWS] values
    cdef Py_ssize_t i, size, start = 0
    cdef int32_t is_missing
    while start < n_rows:
        size = min(n_rows - start, <Py_ssize_t>BATCH_ROWS)
        gather_values(table_view, condition.feature, rows + start * stride, stride, size, values)
        if condition.n_levels == 0:
            for i in range(size):
                branches[i] = (values[i] > condition.threshold) - (values[i] != values[i])
        elif condition.n_levels == table_view.n_levels[condition.feature]:  # All levels are listed.
            for i in range(size):
                is_missing = values[i] != values[i]
                branches[i] = condition.branches[<int32_t>(values[i] if values[i] > 0 else 0.0)]
                branches[i] |= is_missing * UNDECIDED
        else:
            for i in range(size):
                branches[i] = evaluate_condition(&condition, values[i])
        branches += size
        start += size


cdef inline double compute_unscaled_weight(
    const TargetView* targets, const double* class_weights, double weight
) noexcept nogil:
    """Return `weight`, the sum of `class_weights`, without the scaling by costs."""
    cdef double unscaled_weight = 0
    cdef Py_ssize_t k
    if targets.class_scales == NULL:
        return weight
    for k in range(targets.n_classes):
        unscaled_weight += class_weights[k] * targets.class_scales[k]
    return unscaled_weight


cdef inline double distribute_missing_weight(
    const TargetView* targets, double* class_weights, double weight, double total_unscaled_weight,
    const double* missing_class_weights,
) noexcept nogil:
    """Add a branch's fraction of `missing_class_weights` to its `class_weights`, and return it."""
    cdef double fraction = compute_unscaled_weight(targets, class_weights, weight)
    cdef Py_ssize_t k
    fraction /= total_unscaled_weight
    for k in range(targets.n_classes):
        class_weights[k] += fraction * missing_class_weights[k]
    return fraction
