# Compute a fast upper bound on each feature's best gain, so that the exact scan can skip most
# features. An accumulator that has no kernel here gets no bounds.
#
# If a computed gain is a² and its root has an error of at most b, the true gain is at most
# 1.01 a² + 101 b². The slopes of 1.011 and 1.001 also cover the error of the reciprocal, which
# `vector.h` checks.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int16_t, int32_t, uint16_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._training.node cimport NodeColumn, SplitCandidate, is_categorical, is_histogram
from sapwood._training.simd.bound_kernels cimport (
    MAX_COUNTED_CLASSES, MAX_SUMMED_CLASSES, BoundKernel, BoundTables, GroupedGini, RunningSums,
    reset_sums, scan_entries,
)
from sapwood._training.simd.lanes cimport N_LANES
from sapwood._training.simd.vector cimport broadcast_float, reduce_max_floats
from sapwood._training.splitting.criteria cimport (
    BINARY_GINI, UNWEIGHTED_ENTROPY, UNWEIGHTED_GINI, UNWEIGHTED_SQUARED_ERROR, WEIGHTED_ENTROPY,
    WEIGHTED_GINI, WEIGHTED_SQUARED_ERROR, AccumulatorKind, BinaryGini, Entropy, Gini, SquaredError,
    WeightedEntropy, WeightedGini, WeightedSquaredError,
)
from sapwood._training.splitting.node_targets cimport NodeTargets
from sapwood._training.splitting.scanner cimport ScanRange, Scanner

cdef enum:
    # Longer sums are too imprecise in single precision.
    MAX_COUNTED_ROWS = 4096
    MAX_WEIGHTED_ROWS = 2048


cdef struct BoundRequest:
    Scanner* scanner
    const NodeColumn* columns
    Py_ssize_t n_columns
    bint ignores_missing
    SplitCandidate* candidates
    BoundTables tables


cdef inline int bound_each_column(
    BoundKernel* kernel, const BoundRequest* request, double slope, double intercept
) noexcept nogil:
    """Store `slope` times the kernel's best gain, plus `intercept`, in each candidate."""
    cdef const BoundTables* tables = &request.tables
    cdef const NodeColumn* column
    cdef RunningSums sums
    cdef Py_ssize_t i
    cdef int32_t n_missing
    for i in range(request.n_columns):
        column = &request.columns[i]
        n_missing = column.n_entries - column.n_known
        if is_categorical(column) or is_histogram(column) or column.n_entries < tables.n_rows or (
            n_missing and request.ignores_missing
            or column.n_entries > 4096 and is_cancelled(request.scanner.cancel_flag)
        ):
            request.candidates[i].gain = INFINITY
            continue
        sums.best_gains = broadcast_float(0)
        reset_sums(kernel, tables, &sums)
        scan_entries(kernel, tables, column.entries, column.n_entries, 0, &sums)
        if n_missing:
            reset_sums(kernel, tables, &sums)
            scan_entries(kernel, tables, column.entries + column.n_known, n_missing, 0, &sums)
            scan_entries(kernel, tables, column.entries, column.n_known, n_missing, &sums)
        request.candidates[i].gain = reduce_max_floats(sums.best_gains) * slope + intercept
    return 1


cdef inline int bound_residuals(
    BoundRequest* request, const NodeTargets* node_targets
) noexcept nogil:
    """Residuals become int16 whose magnitudes sum to at most 2**30, so that sums are exact."""
    cdef double n_rows = request.tables.n_rows, mean = node_targets.totals[1] / n_rows, scaled
    cdef double scale = min(
        1073741824.0 / sqrt(n_rows * node_targets.loss),
        32000 / (node_targets.max_residual + fabs(mean)),
    )
    cdef const double* residuals = node_targets.row_statistics
    cdef int16_t* targets = <int16_t*>request.tables.targets
    cdef int32_t rounded, total = 0
    cdef Py_ssize_t i
    for i in range(request.tables.n_rows):
        scaled = (residuals[i] - mean) * scale
        rounded = <int32_t>(scaled + (0.5 if scaled > 0 else -0.5))
        targets[i] = <int16_t>rounded
        total += rounded
    # The gain of the rounding errors is below their sum of squares. The kernel removes their mean.
    request.tables.offset = <float>(-total / n_rows)
    cdef double error = 0.26 * n_rows / (scale * scale)
    return bound_each_column(
        <SquaredError*>NULL, request, 1.011 * n_rows / (scale * scale), 101 * error
    )


cdef inline int bound_grouped_classes(
    BoundRequest* request, const NodeTargets* node_targets
) noexcept nogil:
    cdef BoundTables* tables = &request.tables
    cdef double n_rows = tables.n_rows, n_earlier = 0
    cdef Py_ssize_t k
    if node_targets.is_binary:
        tables.n_classes = 2
    for k in range(tables.n_classes - 1):
        n_earlier += node_targets.totals[k + 1]
        if node_targets.is_minority_second:
            n_earlier = n_rows - n_earlier
        tables.class_ends[k] = 2 * <int32_t>n_earlier
        tables.class_totals[k] = <float>(n_earlier / n_rows - 1)
    cdef double error = 2 * tables.n_classes * (4e-7 * n_rows) * (4e-7 * n_rows)
    if node_targets.is_binary:  # Its gain is that of one class.
        return bound_each_column(<BinaryGini*>NULL, request, 1.011 * n_rows / 2, 101 * error / 4)
    return bound_each_column(<GroupedGini*>NULL, request, 1.011 * n_rows, 101 * error)


cdef inline void fill_class_tables(
    BoundTables* tables, const NodeTargets* node_targets, double scale
) noexcept nogil:
    cdef const uint16_t* class_indices = node_targets.class_indices
    cdef int32_t* targets = tables.targets
    cdef Py_ssize_t i
    for i in range(tables.n_rows):
        targets[i] = class_indices[i] - 1
    for i in range(tables.n_classes):
        tables.class_totals[i] = <float>(node_targets.totals[i + 1] * scale)


cdef inline int bound_class_counts(
    BoundRequest* request, const NodeTargets* node_targets
) noexcept nogil:
    """Squared counts are exact in single precision, and the logarithms' errors cancel in a sum."""
    cdef BoundTables* tables = &request.tables
    cdef double n_rows = tables.n_rows, squares = 0
    cdef Py_ssize_t k
    fill_class_tables(tables, node_targets, 1)
    for k in range(tables.n_classes):
        squares += node_targets.totals[k + 1] * node_targets.totals[k + 1]
    tables.count_squares = <float>squares
    if node_targets.accumulator_kind == UNWEIGHTED_ENTROPY:
        tables.offset = <float>request.scanner.targets.count_logs[tables.n_rows]
        return bound_each_column(
            <Entropy*>NULL, request, 1, (4e-5 + 16 * tables.sum_error) * n_rows
        )
    tables.offset = <float>(-squares / n_rows)
    return bound_each_column(<Gini*>NULL, request, 1.001, 1e-6 * n_rows)


cdef inline int bound_weighted_rows(
    BoundRequest* request, const NodeTargets* node_targets
) noexcept nogil:
    """Weights and targets are scaled so that every running sum lies within [-1, 1]."""
    cdef BoundTables* tables = &request.tables
    cdef const double* rows = node_targets.row_statistics
    cdef double weight = node_targets.totals[0], weight_scale = 1 / weight
    cdef double mean = node_targets.totals[1] / weight, loss = node_targets.loss
    cdef double target_scale = 1 / sqrt(weight * loss)
    cdef float min_weight = 1
    cdef float* targets = <float*>tables.targets
    cdef Py_ssize_t i, stride = 1 if node_targets.has_class_weights else 2
    tables.weights = targets + tables.n_rows
    for i in range(tables.n_rows):
        tables.weights[i] = <float>(rows[stride * i] * weight_scale)
        min_weight = min(min_weight, tables.weights[i])
    if min_weight < 4 * tables.sum_error:
        return 0
    # The error of a residual sum is magnified most by a child that holds only the lightest row.
    cdef double error = 2.0 * tables.sum_error * tables.sum_error / min_weight
    if node_targets.accumulator_kind == WEIGHTED_SQUARED_ERROR:
        for i in range(tables.n_rows):
            targets[i] = <float>((rows[2 * i + 1] - mean * rows[2 * i]) * target_scale)
        return bound_each_column(
            <WeightedSquaredError*>NULL, request, 1.011 * loss, 101 * error * loss
        )
    fill_class_tables(tables, node_targets, weight_scale)
    if node_targets.accumulator_kind == WEIGHTED_GINI:
        return bound_each_column(<WeightedGini*>NULL, request, 1.011 * weight, 404 * error * weight)
    tables.offset = <float>(loss * weight_scale)
    # The slope of x log2(x) is below 24 wherever x exceeds `sum_error`.
    return bound_each_column(
        <WeightedEntropy*>NULL, request, weight, (2e-5 + 96 * tables.sum_error) * weight
    )


cdef inline int compute_gain_bounds(
    Scanner* scanner, const ScanRange* node_range, bint ignores_missing, const NodeColumn* columns,
    Py_ssize_t n_columns, SplitCandidate* candidates,
) except -1 nogil:
    """Store a bound in each candidate's gain; return 0 if that is unsafe or would not save time."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef AccumulatorKind kind = node_targets.accumulator_kind
    cdef int32_t n_rows = scanner.node.n_rows
    cdef int32_t n_classes = <int32_t>node_targets.spec.n_statistics - 1
    cdef BoundRequest request
    cdef BoundTables* tables = &request.tables
    if node_targets.spec.n_outputs > 1 or node_targets.loss < 1e-100 or (
        node_range.max_left < node_range.min_left
    ):
        return 0
    request.scanner, request.columns, request.n_columns = scanner, columns, n_columns
    request.ignores_missing, request.candidates = ignores_missing, candidates
    tables.n_rows, tables.n_classes = n_rows, n_classes
    tables.min_left, tables.max_left = <int32_t>node_range.min_left, <int32_t>node_range.max_left
    tables.sum_error = <float>(6e-8 * (n_rows // N_LANES + 12))  # One rounding for each addition.
    if kind == UNWEIGHTED_SQUARED_ERROR and n_rows > 5:
        tables.targets = <int32_t*>reserve_bytes(&scanner.scratch.bound_tables, <size_t>n_rows * 4)
        return bound_residuals(&request, node_targets)
    if kind in (BINARY_GINI, UNWEIGHTED_GINI) and scanner.node.is_ordered_by_class and (
        n_classes <= MAX_SUMMED_CLASSES
    ):
        return bound_grouped_classes(&request, node_targets)
    if kind in (UNWEIGHTED_GINI, UNWEIGHTED_ENTROPY) and n_rows <= MAX_COUNTED_ROWS:
        tables.targets = <int32_t*>reserve_bytes(&scanner.scratch.bound_tables, <size_t>n_rows * 4)
        return n_classes <= MAX_COUNTED_CLASSES and bound_class_counts(&request, node_targets)
    if kind in (WEIGHTED_SQUARED_ERROR, WEIGHTED_GINI, WEIGHTED_ENTROPY) and (
        n_rows <= MAX_WEIGHTED_ROWS
    ):
        tables.targets = <int32_t*>reserve_bytes(&scanner.scratch.bound_tables, <size_t>n_rows * 8)
        return n_classes <= MAX_SUMMED_CLASSES and bound_weighted_rows(&request, node_targets)
    return 0
