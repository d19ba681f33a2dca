# The generalized Kullback-Leibler divergence, from which entropy and Poisson deviance are built.

from libc.math cimport log, log2

from sapwood._training.splitting.criteria cimport BlockStatistics


cdef inline double compute_divergence(double actual, double expected, double excess) noexcept nogil:
    """Return a log(a/b) - a + b for a = `actual` and b = `expected`, given a precise a - b."""
    if actual <= 0 or expected <= 0:
        return expected
    cdef double t = excess / (actual + expected), square = t * t
    if square > 1e-3:
        return actual * log(actual / expected) - excess
    # log(a/b) = 2 artanh(t), whose first term nearly cancels `excess`.
    return excess * t + 2 * actual * t * square * (
        1.0 / 3 + square * (1.0 / 5 + square * (1.0 / 7 + square * (1.0 / 9 + square / 11)))
    )


cdef inline double score_in_bits(const double* statistics, Py_ssize_t n_statistics) noexcept nogil:
    cdef double score = 0
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        score += statistics[k] * log2(statistics[k] / statistics[0]) if statistics[k] > 0 else 0.0
    return score


cdef inline double compute_gain_in_nats(
    const double* left, const double* right, Py_ssize_t n_statistics
) noexcept nogil:
    cdef double weight = left[0] + right[0], gain = 0, excess, mean
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        excess = (left[k] * right[0] - right[k] * left[0]) / weight
        mean = (left[k] + right[k]) / weight
        gain += (
            compute_divergence(left[k], mean * left[0], excess)
            + compute_divergence(right[k], mean * right[0], -excess)
        )
    return gain


cdef inline double bound_divergence(
    const BlockStatistics* sums, Py_ssize_t k, double mean, double max_residual
) noexcept nogil:
    """Each child's term, a log(a/b) - a + b, is at most (a - b)² / (b + min(a, b))."""
    cdef double left = mean * sums.left[0] + min(mean * sums.left[0], sums.left[k])
    cdef double right = mean * sums.right[0] + min(mean * sums.right[0], sums.right[k])
    return max_residual * max_residual * (left + right) / (left * right)
