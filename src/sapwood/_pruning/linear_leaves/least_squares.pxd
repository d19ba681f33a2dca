# Linear regression from centred moments, with M5's elimination of terms.
#
# A symmetric matrix is stored as its packed lower triangle, by row. The target is the last column.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from sapwood._common.cancellation cimport is_cancelled


cdef struct Moments:
    Py_ssize_t width
    double weight
    double* means
    double* products  # Centred, so that an offset loses no precision and a constant gives 0.


cdef struct Regression:
    # Scratch for the largest model, and afterwards the result, by included term.
    double* matrix
    double* pivots
    double* scales  # The reciprocals of the columns' centred norms.
    int32_t* columns  # Indices into the moments.
    double* slopes
    double* squared_slopes  # The squares of the slopes on standardized columns.
    Py_ssize_t n_slopes
    double intercept
    double error  # The residual sum of squares.


cdef inline Py_ssize_t count_packed(Py_ssize_t n) noexcept nogil:
    """Return the number of entries in the first `n` rows of a packed triangle."""
    return n * (n + 1) >> 1


cdef inline void compute_moments(
    double* tile, const double* weights, Py_ssize_t count, Moments* moments, double* origin
) noexcept nogil:
    """Compute the moments of the row-major `tile`, and overwrite it and 3 padding rows after it."""
    cdef Py_ssize_t i, j, k, width = moments.width
    cdef double* means = moments.means
    cdef double* line
    cdef const double* row
    cdef double a, b, c, d, weight = 0
    memcpy(origin, tile, width * sizeof(double))
    memset(means, 0, width * sizeof(double))
    for i in range(count):
        line, a = tile + i * width, weights[i]
        weight += a
        for j in range(width):
            line[j] -= origin[j]
            means[j] += a * line[j]
    moments.weight = weight
    for j in range(width):
        means[j] /= weight
    for i in range(count):
        line, a = tile + i * width, sqrt(weights[i])
        for j in range(width):
            line[j] = a * (line[j] - means[j])
    memset(tile + count * width, 0, (-count & 3) * width * sizeof(double))
    memset(moments.products, 0, count_packed(width) * sizeof(double))
    for j in range(width):
        means[j] += origin[j]
        line = moments.products + count_packed(j)
        for i in range(0, count, 4):
            row = tile + i * width
            a, b, c, d = row[j], row[width + j], row[2 * width + j], row[3 * width + j]
            if a == 0 and b == 0 and c == 0 and d == 0:  # Most indicators are constant here.
                continue
            for k in range(j + 1):
                line[k] += (a * row[k] + b * row[width + k]) + (
                    c * row[2 * width + k] + d * row[3 * width + k]
                )


cdef inline void merge_moments(
    Moments* moments, const Moments* other, double* deltas
) noexcept nogil:
    """Add the rows of `other` to `moments` (Chan, Golub and LeVeque 1979)."""
    cdef Py_ssize_t j, k
    cdef double fraction = other.weight / (moments.weight + other.weight), factor
    cdef double* line = moments.products
    cdef const double* other_line = other.products
    for j in range(moments.width):
        deltas[j] = other.means[j] - moments.means[j]
        moments.means[j] += deltas[j] * fraction
    for j in range(moments.width):
        factor = deltas[j] * (moments.weight * fraction)
        for k in range(j + 1):
            line[k] += other_line[k] + factor * deltas[k]
        line += j + 1
        other_line += j + 1
    moments.weight += other.weight


cdef inline void read_column(
    const double* matrix, Py_ssize_t width, Py_ssize_t k, double* line
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(k):
        line[i] = matrix[count_packed(k) + i]
    for i in range(k, width):
        line[i] = matrix[count_packed(i) + k]


cdef inline void sweep_in(
    double* matrix, Py_ssize_t width, Py_ssize_t k, double* pivots
) noexcept nogil:
    """Include column `k` (Goodnight 1979). The last row then holds the slopes and the error."""
    cdef Py_ssize_t i, j
    cdef double* line = matrix
    read_column(matrix, width, k, pivots)
    cdef double factor, inverse = 1 / pivots[k]
    for i in range(width):
        factor = pivots[i] * inverse
        for j in range(i + 1):
            line[j] -= factor * pivots[j]
        line += i + 1
    for i in range(k):
        matrix[count_packed(k) + i] = pivots[i] * inverse
    for i in range(k + 1, width):
        matrix[count_packed(i) + k] = pivots[i] * inverse
    matrix[count_packed(k) + k] = -inverse


cdef inline void remove_column(Regression* fit, Py_ssize_t k, bint is_included) noexcept nogil:
    """Delete column `k`, after sweeping it out if it `is_included`."""
    cdef Py_ssize_t i, j, width = fit.n_slopes + 1
    cdef double* pivots = fit.pivots
    cdef double* line = fit.matrix
    cdef const double* source
    read_column(fit.matrix, width, k, pivots)
    cdef double factor, inverse = 1 / pivots[k] if is_included else 0.0
    for i in range(width):
        if i == k:
            continue
        source, factor = fit.matrix + count_packed(i), pivots[i] * inverse
        for j in range(min(i + 1, k)):
            line[j] = source[j] - factor * pivots[j]
        for j in range(k, i):
            line[j] = source[j + 1] - factor * pivots[j + 1]
        line += i + (i < k)
    for i in range(k, width - 1):
        fit.columns[i], fit.scales[i] = fit.columns[i + 1], fit.scales[i + 1]
    fit.n_slopes -= 1


cdef inline double compute_error(Regression* fit, Py_ssize_t k, double ridge) noexcept nogil:
    """Return the unexplained fraction of the variance without column `k`; with all if k < 0."""
    cdef Py_ssize_t j, n = fit.n_slopes
    cdef const double* slopes = fit.matrix + count_packed(n)
    cdef double slope, factor = 0, penalty = 0
    read_column(fit.matrix, n + 1, max(k, 0), fit.pivots)
    if k >= 0:
        factor = slopes[k] / fit.pivots[k]
    for j in range(n):
        slope = slopes[j] - factor * fit.pivots[j]
        penalty += slope * slope
    return max(slopes[n] - factor * fit.pivots[n] - ridge * penalty, 1e-14)


cdef inline Py_ssize_t find_extreme_slope(const Regression* fit, double sign) noexcept nogil:
    """Return the first column with the largest standardized slope; smallest if `sign` is -1."""
    cdef const double* slopes = fit.matrix + count_packed(fit.n_slopes)
    cdef Py_ssize_t j, best_index = 0
    cdef double best = -INFINITY
    for j in range(fit.n_slopes):
        if sign * fabs(slopes[j]) - 1e-9 * fabs(slopes[j]) > best:
            best, best_index = sign * fabs(slopes[j]), j
    return best_index


cdef inline void compute_correlations(
    Regression* fit, const Moments* moments, double ridge
) noexcept nogil:
    """Fill the matrix with the correlations of the columns that vary, and of the target."""
    cdef Py_ssize_t i, j, n = 0, target = moments.width - 1
    cdef const double* products
    cdef double* line = fit.matrix
    fit.columns[fit.n_slopes] = <int32_t>target
    for i in range(fit.n_slopes + 1):
        j = fit.columns[i]
        if moments.products[count_packed(j) + j] > 1e-300:
            fit.columns[n], fit.scales[n] = <int32_t>j, 1 / sqrt(
                moments.products[count_packed(j) + j]
            )
            n += 1
    fit.n_slopes = n - 1
    for i in range(n):
        products = moments.products + count_packed(fit.columns[i])
        for j in range(i):
            line[j] = products[fit.columns[j]] * fit.scales[i] * fit.scales[j]
        line[i] = 1 + ridge if i < n - 1 else 1.0
        line += i + 1


cdef inline void fit_regression(
    Regression* fit, const Moments* moments, double max_slope, const uint8_t* cancel_flag
) noexcept nogil:
    """Fit a linear model on a subset of the ascending `fit.columns[:fit.n_slopes]`.

    If `max_slope` is finite, columns are removed while a standardized slope exceeds it. Otherwise
    a column is omitted if it is almost a linear combination of the earlier ones.
    """
    cdef Py_ssize_t j, k = 0, target = moments.width - 1
    fit.intercept = moments.means[target]
    fit.error = moments.products[count_packed(target) + target]
    if fit.n_slopes == 0 or not fit.error > 1e-300:
        fit.n_slopes = 0
        return
    cdef double ridge = 1e-8 / max(moments.weight - 1, 1.0), min_pivot = 1e-9
    if max_slope < INFINITY:  # Only the ridge separates equal columns: it must exceed rounding.
        ridge = max(ridge, 1e-11)
        min_pivot = ridge / 2
    compute_correlations(fit, moments, ridge)
    while k < fit.n_slopes and not is_cancelled(cancel_flag):
        if fit.matrix[count_packed(k) + k] > min_pivot:
            sweep_in(fit.matrix, fit.n_slopes + 1, k, fit.pivots)
            k += 1
        else:
            remove_column(fit, k, False)
    while fit.n_slopes and max_slope < INFINITY and not is_cancelled(cancel_flag):
        k = find_extreme_slope(fit, 1)
        if not fabs(fit.matrix[count_packed(fit.n_slopes) + k]) > max_slope:
            break
        remove_column(fit, k, True)
    cdef double reduced_error, error = compute_error(fit, -1, ridge)
    cdef double scale = (moments.weight - (fit.n_slopes + 1)) / error
    while fit.n_slopes and not is_cancelled(cancel_flag):
        k = find_extreme_slope(fit, -1)
        reduced_error = compute_error(fit, k, ridge)
        if not (reduced_error - error) * scale < 2:  # Akaike's criterion.
            break
        remove_column(fit, k, True)
        error = reduced_error
    cdef const double* slopes = fit.matrix + count_packed(fit.n_slopes)
    fit.error *= error
    for j in range(fit.n_slopes):
        fit.squared_slopes[j] = slopes[j] * slopes[j]
        fit.slopes[j] = slopes[j] * (fit.scales[j] / fit.scales[fit.n_slopes])
        fit.intercept -= fit.slopes[j] * moments.means[fit.columns[j]]
