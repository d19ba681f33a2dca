# Pessimistic estimates of a leaf's errors: the upper confidence bound of their rate.

from libc.math cimport expm1, sqrt

from sapwood._training.records cimport find_majority_class
from sapwood._training.target_data cimport TargetView


cdef struct ConfidenceBound:
    double log_confidence
    double z  # The normal deviate of the confidence.
    double saturated_fraction  # Of the correct weight, the part that is added if it is at most 0.5.
    double min_errors  # Fewer errors count as none.
    # The bound is interpolated between 0 and 1 error, above this weight and below these errors.
    double min_interpolated_weight
    double max_interpolated_errors


cdef inline double approximate_added_errors(
    const ConfidenceBound* bound, double weight, double errors
) noexcept nogil:
    """Apply the normal approximation with a continuity correction."""
    cdef double upper = errors + 0.5, z = bound.z
    if upper >= weight:
        return max(weight - errors, 0.0) * bound.saturated_fraction
    upper += z * z / 2 + z * sqrt(upper * (1 - upper / weight) + z * z / 4)
    return weight * upper / (weight + z * z) - errors


cdef inline double compute_added_errors(
    const ConfidenceBound* bound, double weight, double errors
) noexcept nogil:
    """Return the errors that the bound adds to a leaf's training `errors`."""
    errors = 0.0 if errors < bound.min_errors else errors
    if errors != 0 and not (
        errors < bound.max_interpolated_errors and weight > bound.min_interpolated_weight
    ):
        return approximate_added_errors(bound, weight, errors)
    cdef double at_zero = -weight * expm1(bound.log_confidence / weight)
    if errors == 0:
        return at_zero
    return at_zero + errors * (approximate_added_errors(bound, weight, 1) - at_zero)


cdef inline double estimate_leaf_errors(
    const ConfidenceBound* bound, const TargetView* targets, const double* class_weights,
    double weight,
) noexcept nogil:
    if weight <= 0:
        return 0.0
    cdef Py_ssize_t majority = find_majority_class(class_weights, targets.n_classes)
    cdef double errors = max(weight - class_weights[majority], 0.0)
    if targets.class_scales == NULL:
        return errors + compute_added_errors(bound, weight, errors)
    # Costs scale the weights of two classes, but the bound depends on the unscaled weights.
    cdef double scale = targets.class_scales[1 - majority]
    weight = class_weights[majority] * targets.class_scales[majority] + errors * scale
    return errors + compute_added_errors(bound, weight, errors * scale) / scale
