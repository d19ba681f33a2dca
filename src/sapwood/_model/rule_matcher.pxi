"""Match rows against the rules of a ruleset, and count their votes."""

cdef enum:
    RULE_BATCH_ROWS = 256  # Rows are filtered together, without a data-dependent jump.


cdef Py_ssize_t filter_rows(
    RuleCondition condition, const double* values, int32_t* rows, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, n_kept = 0
    cdef int32_t row
    for i in range(count):
        row = rows[i]
        rows[n_kept] = row
        n_kept += is_satisfied(&condition, values[row])
    return n_kept


cdef class RuleMatcher:
    """A validated `Ruleset`, packed for prediction. It is thread-safe."""

    cdef object ruleset
    cdef ConditionsView conditions
    cdef Py_ssize_t n_features, n_classes
    cdef const int64_t[::1] start
    cdef const int32_t[::1] label, vote, features
    cdef const double[::1] cover
    cdef const Py_ssize_t[::1] input_indices  # By condition: its feature's index in `features`.

    def __cinit__(self, ruleset, n_features, n_classes):
        self.ruleset, self.conditions = ruleset, make_conditions_view(ruleset.conditions)
        self.n_features, self.n_classes = n_features, n_classes
        self.start, self.label = ruleset.start, ruleset.label
        self.vote, self.cover = ruleset.vote, ruleset.cover
        self.features, self.input_indices = np.unique(
            ruleset.conditions.feature, return_inverse=True
        )

    def count_votes(self, Table table not None, Py_ssize_t start, Py_ssize_t end):
        """Return three arrays for the rows `start:end`.

        By row and class: the sum of the votes, and the vote of the matching rule with the lowest
        cover. By row: the number of matching rules.
        """
        if table.view.n_features != self.n_features or not 0 <= start <= end <= table.view.n_rows:
            raise ValueError("table must have the rows start:end and the rules' feature count.")
        cdef int64_t[:, ::1] votes = np.zeros((end - start, self.n_classes), np.int64)
        cdef int32_t[:, ::1] specific_votes = np.zeros((end - start, self.n_classes), np.int32)
        cdef int32_t[::1] n_matches = np.zeros(end - start, np.int32)
        cdef double[:, ::1] min_cover = np.empty((RULE_BATCH_ROWS, self.n_classes))
        cdef double[:, ::1] tile = np.empty((self.features.shape[0], RULE_BATCH_ROWS))
        cdef int32_t[RULE_BATCH_ROWS] rows
        cdef RuleCondition condition
        cdef const double* values
        cdef Py_ssize_t i, k, rule, index, row, size, count, n_done = 0
        with nogil:
            while n_done < end - start:
                size = min(end - start - n_done, <Py_ssize_t>RULE_BATCH_ROWS)
                min_cover[:size, :] = INFINITY
                for i in range(self.features.shape[0]):
                    read_feature_values(
                        &table.view, self.features[i], start + n_done, size, &tile[i, 0]
                    )
                for rule in range(self.label.shape[0]):
                    count, k = size, self.label[rule]
                    for i in range(size):
                        rows[i] = <int32_t>i
                    for index in range(self.start[rule], self.start[rule + 1]):
                        condition = get_rule_condition(&self.conditions, index)
                        values = &tile[self.input_indices[index], 0]
                        count = filter_rows(condition, values, rows, count)
                    for i in range(count):
                        row = n_done + rows[i]
                        votes[row, k] += self.vote[rule]
                        n_matches[row] += 1
                        if self.cover[rule] < min_cover[rows[i], k] or (
                            self.cover[rule] == min_cover[rows[i], k]
                            and self.vote[rule] > specific_votes[row, k]
                        ):
                            min_cover[rows[i], k] = self.cover[rule]
                            specific_votes[row, k] = self.vote[rule]
                n_done += size
        return votes.base, specific_votes.base, n_matches.base
