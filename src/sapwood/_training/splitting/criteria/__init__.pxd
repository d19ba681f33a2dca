# The description of a criterion. Each has one file here; `formulas.pxd` dispatches to them.
#
# A criterion is a function of the statistics of a set of rows. `statistics[0]` is their weight.
# The rest is the weight of each class present, or the weighted sum of each output's targets,
# followed by `n_extra_statistics` sums that the criterion defines.
#
# The loss of a set is its weight times its impurity. Its score is minus its loss, up to terms
# that are equal for all splits of a node. The gain of a split is the loss that it removes.

from libc.math cimport log2


cdef enum CriterionKind:
    GINI, ENTROPY, PAL, GOODMAN_KRUSKAL, SQUARED_ERROR, POISSON, DEVIATION, ABSOLUTE_ERROR


cdef enum AccumulatorKind:
    # The run-time name of each member of `Accumulator`. A criterion selects one for each node.
    # The comments give the layout of `NodeTargets`, by row position.
    GENERIC_SUMS  # Any criterion. As WEIGHTED_GINI for classes; else row_statistics: all of them.
    UNWEIGHTED_SQUARED_ERROR  # One output. row_statistics: the residual.
    WEIGHTED_SQUARED_ERROR  # Also weighted BINARY_GINI. row_statistics: w and w times the target.
    BINARY_GINI  # Unweighted. class_indices: 1 for the minority class, else 0.
    UNWEIGHTED_GINI  # One output. class_indices: the index of the row's class in the statistics.
    UNWEIGHTED_ENTROPY  # Likewise.
    WEIGHTED_GINI  # class_indices: by position and output. row_statistics: the weight.
    WEIGHTED_ENTROPY  # Likewise.
    RUNNING_MEDIAN  # row_statistics: the weight. `sorted_targets` and `target_ranks` are set.


# The compile-time name of each `AccumulatorKind`. They are empty: their state is in the `Scanner`.
cdef struct GenericSums:
    char _
cdef struct SquaredError:
    char _
cdef struct WeightedSquaredError:
    char _
cdef struct BinaryGini:
    char _
cdef struct Gini:
    char _
cdef struct Entropy:
    char _
cdef struct WeightedGini:
    char _
cdef struct WeightedEntropy:
    char _
cdef struct AbsoluteError:
    char _


cdef struct CriterionSpec:
    CriterionKind criterion  # Only this directory may compare it.
    Py_ssize_t n_statistics  # Set in `NodeTargets.spec` only.
    Py_ssize_t n_outputs
    double exponent  # For DEVIATION: 0.5 or 0.2.
    # `configure_criterion` sets the rest; the default is 0.
    unsigned char n_extra_statistics
    unsigned char has_signed_statistics  # Whether a sum may be negative.
    unsigned char needs_count_logs  # Whether `TargetView.count_logs` must be filled.
    unsigned char has_chance_variance  # Whether the level penalty uses `compute_chance_variance`.
    unsigned char supports_small_subtree  # Whether the small-subtree search computes its gain.


cdef struct BlockStatistics:
    # The input of a bound on the gain of all split positions within a block of rows.
    const double* left  # The statistics of the rows before the block,
    const double* block  # in it,
    const double* right  # after it,
    const double* total  # and of all three.
    double absolute_sum  # For regression: the block's weighted sum of absolute residuals.
    double min_weight_product  # The minimum, over those positions, of left times right weight.


cdef struct ChildState:
    # The rows on one side of a moving split position.
    double weight
    double running_sum  # The part of the score that a specialized accumulator updates by row.
    double* statistics


cdef inline double compute_x_log2_x(double x) noexcept nogil:
    return x * log2(x) if x > 0 else 0.0
