"""Combine the leaf values of rows that reach several leaves."""


def compute_left_fraction(double x, double low, double threshold, double offset, double high):
    """Return the fraction of a row that takes branch 0 of a fuzzy threshold."""
    return interpolate_left_fraction(x, low, threshold, offset, high)


def sum_leaf_values(
    TreePredictor predictor not None, Table table not None, const Py_ssize_t[::1] rows,
    const double[:, ::1] values, fuzzy_intervals=None, double min_fraction=0,
    int32_t masked_feature=-1, cancel_flag=None,
):
    """Return, for each of `rows`, the fraction-weighted sum of the `values` of its leaves."""
    if table.view.n_features != predictor.n_features or values.shape[0] != predictor.n_nodes:
        raise ValueError("table or values does not match the tree's feature or node count.")
    cdef double[:, ::1] sums = np.empty((rows.shape[0], values.shape[1]))
    cdef FractionalTraversal traversal = make_traversal(&predictor.view, &table.view)
    traversal.fuzzy_intervals = <const double*>get_data_pointer(fuzzy_intervals)
    traversal.min_fraction, traversal.masked_feature = min_fraction, masked_feature
    traversal.cancel_flag = <const uint8_t*>get_data_pointer(cancel_flag)
    cdef Py_ssize_t count, start = 0, n_values = values.shape[1]
    try:
        with nogil:
            while start < rows.shape[0]:
                count = min(rows.shape[0] - start, predictor.max_fractional_rows)
                accumulate_leaf_values(
                    &traversal, 0, &rows[start], count, &values[0, 0], n_values, &sums[start, 0]
                )
                start += count
    finally:
        free_traversal(&traversal)
    return sums.base
