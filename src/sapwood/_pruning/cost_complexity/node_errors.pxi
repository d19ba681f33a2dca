"""Sum the errors of rows at every node on their paths, which scores all prunings of a tree."""


cpdef enum ErrorMetric:
    MISCLASSIFICATION, SQUARED, ABSOLUTE, DEVIANCE, BRIER


cdef inline double compute_error(ErrorMetric kind, double y_true, double y_pred) noexcept nogil:
    if kind == MISCLASSIFICATION:
        return y_true != y_pred
    if kind == SQUARED:
        return (y_true - y_pred) * (y_true - y_pred)
    if kind == ABSOLUTE:
        return fabs(y_true - y_pred)
    return y_pred - y_true + (y_true * log(y_true / y_pred) if y_true > 0 else 0.0)


def sum_errors(
    const int32_t[::1] parent, const double[:, ::1] y_pred, const Py_ssize_t[::1] leaves,
    const double[:, ::1] y_true, const double[::1] weights, const double[::1] factors,
    ErrorMetric kind,
    const double[:, ::1] costs=None, bint is_relative=False,
):
    """Return by node the weighted sum of its rows' errors, and that of their squares.

    A row's error is its entry in `factors` times the mean over the outputs. `costs` holds the
    misclassification costs of a single output, by true and predicted class. For BRIER, `y_pred`
    holds each node's errors by output and true class. If `is_relative`, a row's error in its leaf
    is subtracted.
    """
    cdef double[:, ::1] sums = np.zeros((parent.shape[0], 2))
    cdef Py_ssize_t row, node, output, n_outputs = y_true.shape[1]
    cdef bint has_costs = costs is not None
    cdef Py_ssize_t n_classes = y_pred.shape[1] // n_outputs
    cdef double error, factor, leaf_error = 0
    with nogil:
        for row in range(leaves.shape[0]):
            node, factor = leaves[row], factors[row] / n_outputs
            while node >= 0:
                if has_costs:
                    error = costs[<Py_ssize_t>y_true[row, 0], <Py_ssize_t>y_pred[node, 0]]
                elif kind == BRIER:
                    error = 0
                    for output in range(n_outputs):
                        error += y_pred[node, output * n_classes + <int>y_true[row, output]]
                else:
                    error = 0
                    for output in range(n_outputs):
                        error += compute_error(kind, y_true[row, output], y_pred[node, output])
                if is_relative and node == leaves[row]:
                    leaf_error = error
                error = (error - leaf_error) * factor
                sums[node, 0] += weights[row] * error
                sums[node, 1] += weights[row] * error * error
                node = parent[node]
    return sums.base


def sum_over_leaves(
    const int32_t[::1] left, const double[::1] effective_alphas, const double[::1] alphas,
    const double[::1] values,
):
    """Return for each of `alphas` the sum of `values` over the leaves of the pruned binary tree.

    A split remains if its effective alpha is greater. The sums do not depend on node numbering.
    """
    cdef double[::1] totals = np.zeros(alphas.shape[0])
    cdef int32_t[::1] stack = np.empty(left.shape[0], np.int32)
    cdef Py_ssize_t k, stack_size
    cdef int32_t node
    with nogil:
        for k in range(alphas.shape[0]):
            stack[0], stack_size = 0, 1
            while stack_size:
                stack_size -= 1
                node = stack[stack_size]
                while left[node] >= 0 and effective_alphas[node] > alphas[k]:
                    stack[stack_size], node = left[node] + 1, left[node]
                    stack_size += 1
                totals[k] += values[node]
    return totals.base
