"""The gain that a feature of k levels is expected to reach by chance in a node of n rows.

Random levels explain (k - 1) / (n - 1) of a node's squared error or Gini impurity on average.
The other criteria scale the same fraction, so that no gain exceeds the penalty when k = n.
"""

from sapwood._training.node cimport NodeColumn, NodeRecord, OpenNode, count_known, get_row_weight
from sapwood._training.splitting.criteria.formulas cimport (
    compute_chance_variance, compute_separable_loss, convert_variance_fraction,
)
from sapwood._training.target_data cimport TargetView, get_label, get_target


cdef struct PenaltyScale:
    double loss  # The penalty of a feature with one level for each row, without weights.
    double design_effect  # The factor by which unequal weights raise a chance gain; at least 1.


cdef PenaltyScale compute_penalty_scale(
    const TargetView* targets, const OpenNode* node
) noexcept nogil:
    """With residuals r and weights w that sum to 1, the design effect is n Σ w²r² / Σ wr²."""
    cdef const NodeRecord* record = node.record
    cdef PenaltyScale scale = PenaltyScale(compute_separable_loss(targets, record), 1)
    if node.weights == NULL and not targets.spec.has_chance_variance:
        return scale
    cdef const double* value
    cdef Py_ssize_t i, k, output, n_outputs = targets.spec.n_outputs
    cdef double weight, square, fraction_squares, variance = 0, weighted_variance = 0
    for output in range(n_outputs):
        value = &record.value[0] + output * max(targets.n_classes, 1)
        fraction_squares = 0
        for k in range(targets.n_classes):
            fraction_squares += (value[k] / record.weight) ** 2
        for i in range(node.n_rows):
            if targets.n_classes:
                square = value[get_label(targets, &node.rows[i], output)] / record.weight
                square = max(1 - 2 * square + fraction_squares, 0.0)
            else:
                square = (get_target(targets, &node.rows[i], output) - value[0]) ** 2
            square = compute_chance_variance(&targets.spec, square, value[0])
            weight = get_row_weight(node, i) / record.weight
            variance += weight * square
            weighted_variance += weight * weight * square
    if targets.spec.has_chance_variance:
        scale.loss = max(scale.loss, variance * record.weight / n_outputs)
    if node.weights != NULL and variance > 0:
        scale.design_effect = max(node.n_rows * weighted_variance / variance, 1.0)
    return scale


cdef double compute_level_penalty(
    const TargetView* targets, const OpenNode* node, const NodeColumn* column, bint ignores_missing,
    PenaltyScale scale,
) noexcept nogil:
    """Return the penalty in weighted impurity. Missing rows are a level unless they are ignored."""
    cdef double n_rows = count_known(node, column) if ignores_missing else node.n_rows
    cdef double n_levels = column.n_runs + (column.n_entries < node.n_rows) - (n_rows < node.n_rows)
    # The excess over 1 keeps rounding from giving an identifier column a positive score.
    cdef double fraction = (1 + 1e-9) * scale.design_effect * (n_levels - 1) / max(n_rows - 1, 1.0)
    return convert_variance_fraction(&targets.spec, fraction) * scale.loss
