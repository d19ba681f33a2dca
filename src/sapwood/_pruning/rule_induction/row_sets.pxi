"""Sets of training rows as sparse bitsets: lists of the nonzero words, with 64 rows to a word.

The rows are sorted by leaf, so those that a rule covers occupy few words.
"""


cdef struct Word:
    uint64_t bits
    int64_t index


cdef struct RowsView:
    Py_ssize_t n_rows
    Py_ssize_t n_words
    Py_ssize_t n_classes
    const int32_t* labels
    const double* weights  # NULL if all are 1.
    const double* costs  # By true and predicted class; NULL if every error costs 1.
    const uint64_t* class_bitsets  # By class and word.


cdef struct Coverage:
    double weight
    double errors
    double cost  # The errors, each multiplied by its misclassification cost.


cdef class RuleRows:
    """Labels, positive weights or None, and costs by (true, predicted) class or None."""

    cdef RowsView view
    cdef object keep_alive

    def __cinit__(self, const int32_t[::1] labels, weights, costs, Py_ssize_t n_classes):
        cdef Py_ssize_t row, n_words = (labels.shape[0] + 63) // 64
        cdef uint64_t[:, ::1] class_bitsets = np.zeros((n_classes, n_words), np.uint64)
        for row in range(labels.shape[0]):
            class_bitsets[labels[row], row >> 6] |= <uint64_t>1 << (row & 63)
        self.keep_alive = labels, weights, costs, class_bitsets
        self.view = RowsView(
            labels.shape[0], n_words, n_classes, &labels[0], <double*>get_data_pointer(weights),
            <double*>get_data_pointer(costs), &class_bitsets[0, 0],
        )


cdef inline int count_bits(uint64_t bits) noexcept nogil:
    bits -= bits >> 1 & 0x5555555555555555ULL
    bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL)
    return <int>(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56)


cdef inline Py_ssize_t pop_row(Word* word) noexcept nogil:
    """Remove and return the first row of `word`, which must not be empty."""
    cdef uint64_t lower_bits = ~word.bits & (word.bits - 1)
    word.bits &= word.bits - 1
    return 64 * word.index + count_bits(lower_bits)


cdef inline double get_cost(const RowsView* rows, Py_ssize_t row, Py_ssize_t y_pred) noexcept nogil:
    """Return the weighted cost of predicting the class `y_pred` for `row`; -1 is no class."""
    cdef double weight = 1.0 if rows.weights == NULL else rows.weights[row]
    if rows.costs == NULL or y_pred < 0:
        return weight * (y_pred != rows.labels[row])
    return weight * rows.costs[rows.labels[row] * rows.n_classes + y_pred]


cdef inline void add_coverage(
    const RowsView* rows, Word word, Py_ssize_t label, Coverage* coverage
) noexcept nogil:
    """Add the rows of `word` to the `coverage` of a rule that predicts `label`."""
    cdef Py_ssize_t row
    cdef double weight
    if rows.weights == NULL and rows.costs == NULL:
        coverage.weight += count_bits(word.bits)
        word.bits &= ~rows.class_bitsets[label * rows.n_words + word.index]
        coverage.errors += count_bits(word.bits)
        coverage.cost = coverage.errors
        return
    while word.bits:
        row = pop_row(&word)
        weight = 1.0 if rows.weights == NULL else rows.weights[row]
        coverage.weight += weight
        coverage.errors += weight * (rows.labels[row] != label)
        coverage.cost += get_cost(rows, row, label)
