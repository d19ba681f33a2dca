"""Select rules: cover each class greedily, then minimize the description length by local search.

For each rule, `error_deltas` holds the change in errors if it were toggled. A toggle updates that
only for the rows that the rule covers, and of those only for the ones whose vote margin is small
enough for one rule to change the prediction.
"""


cdef struct TopVotes:
    # The two classes with the most votes for a row, the first on a tie; -1 for none.
    int32_t first
    int32_t second
    int64_t first_votes
    int64_t second_votes


cdef inline bint is_winner(
    int64_t votes, int32_t label, int64_t rival_votes, int32_t rival
) noexcept nogil:
    return votes > rival_votes or votes == rival_votes and 0 <= label < rival


cdef class RuleSelector:
    """Rule r covers `words[start[r]:start[r + 1]]`, where `words` is a `Word` array as bytes."""

    cdef object keep_alive
    cdef const RowsView* rows
    cdef const uint8_t* cancel_flag
    cdef const Word* words
    cdef const int64_t[::1] start
    cdef const int32_t[::1] label, vote
    cdef Word* rules_by_word  # The transpose of `words`: each `index` is a rule.
    cdef int64_t[::1] word_start
    cdef uint8_t[::1] is_selected
    cdef int64_t[:, ::1] votes
    cdef TopVotes* top_votes
    cdef double[::1] error_deltas

    def __cinit__(self, RuleRows rows, bytes words, start, label, vote, cancel_flag):
        cdef Py_ssize_t i, rule, n_words = len(words) // sizeof(Word)
        cdef Word word
        transposed = np.empty(len(words), np.uint8)
        top_votes = np.empty(rows.view.n_rows * sizeof(TopVotes), np.uint8)
        self.keep_alive, self.rows = (rows, words, cancel_flag, transposed, top_votes), &rows.view
        self.cancel_flag = <const uint8_t*>get_data_pointer(cancel_flag)
        self.words = <const Word*><const char*>words
        self.start, self.label, self.vote = start, label, vote
        self.rules_by_word = <Word*>get_data_pointer(transposed)
        self.top_votes = <TopVotes*>get_data_pointer(top_votes)
        self.is_selected, self.error_deltas = np.zeros(len(label), np.uint8), np.zeros(len(label))
        self.votes = np.zeros((self.rows.n_rows, self.rows.n_classes), np.int64)
        cdef int64_t[::1] ends = np.zeros(self.rows.n_words + 2, np.int64)
        with nogil:
            for i in range(n_words):
                ends[self.words[i].index + 2] += 1
            for i in range(self.rows.n_words):
                ends[i + 2] += ends[i + 1]
            for rule in range(self.label.shape[0]):
                for i in range(self.start[rule], self.start[rule + 1]):
                    word = self.words[i]
                    self.rules_by_word[ends[word.index + 1]] = Word(word.bits, rule)
                    ends[word.index + 1] += 1
        self.word_start = ends

    def cover_class(self, const Py_ssize_t[::1] rules, double uncovered_weight, double min_cases):
        """Select, in order, those of one class's `rules` that add enough true positives."""
        cdef uint64_t[::1] covered = np.zeros(self.rows.n_words, np.uint64)
        cdef Py_ssize_t i, j, rule
        cdef double false_positives = 0
        cdef Coverage added
        cdef Word word
        with nogil:
            for j in range(rules.shape[0]):
                if uncovered_weight <= false_positives or is_cancelled(self.cancel_flag):
                    break
                rule, added = rules[j], Coverage(0, 0, 0)
                for i in range(self.start[rule], self.start[rule + 1]):
                    word = self.words[i]
                    word.bits &= ~covered[word.index]
                    add_coverage(self.rows, word, self.label[rule], &added)
                if added.weight - 2 * added.errors > min_cases + 1e-4:
                    self.is_selected[rule] = True
                    uncovered_weight -= added.weight - added.errors
                    false_positives += added.errors
                    for i in range(self.start[rule], self.start[rule + 1]):
                        covered[self.words[i].index] |= self.words[i].bits

    cdef inline TopVotes find_top_votes(self, Py_ssize_t row) noexcept nogil:
        cdef TopVotes top = TopVotes(-1, -1, 0, 0)
        cdef const int64_t* votes = &self.votes[row, 0]
        cdef int32_t k
        for k in range(self.rows.n_classes):
            if votes[k] > top.first_votes:
                top = TopVotes(k, top.first, votes[k], top.first_votes)
            elif votes[k] > top.second_votes:
                top.second, top.second_votes = k, votes[k]
        return top

    cdef void update_deltas(self, Word changed, double sign) noexcept nogil:
        """Add `sign` times the contribution of the rows `changed` to each rule's error delta."""
        cdef Word word = changed
        cdef const TopVotes* top
        cdef Py_ssize_t i, row, rule
        cdef int32_t label, winner
        cdef int64_t vote
        cdef double delta
        while word.bits:
            row = pop_row(&word)
            if self.top_votes[row].first_votes - self.top_votes[row].second_votes > 1000:
                changed.bits ^= <uint64_t>1 << (row & 63)
        if not changed.bits:
            return
        for i in range(self.word_start[changed.index], self.word_start[changed.index + 1]):
            word = Word(self.rules_by_word[i].bits & changed.bits, changed.index)
            if not word.bits:
                continue
            rule, delta = self.rules_by_word[i].index, 0
            label, vote = self.label[rule], self.vote[rule]
            while word.bits:
                row = pop_row(&word)
                top, winner = &self.top_votes[row], self.top_votes[row].first
                if not self.is_selected[rule]:
                    if is_winner(self.votes[row, label] + vote, label, top.first_votes, top.first):
                        winner = label
                elif label == winner and not is_winner(
                    top.first_votes - vote, label, top.second_votes, top.second
                ):
                    winner = top.second
                if winner != top.first:
                    delta += get_cost(self.rows, row, winner) - get_cost(self.rows, row, top.first)
            self.error_deltas[rule] += sign * delta

    cdef void cast_votes(self, Py_ssize_t rule, int64_t sign, bint should_rank) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef Word word
        for i in range(self.start[rule], self.start[rule + 1]):
            word = self.words[i]
            while word.bits:
                row = pop_row(&word)
                self.votes[row, self.label[rule]] += sign * self.vote[rule]
                if should_rank:
                    self.top_votes[row] = self.find_top_votes(row)

    cdef void toggle_rule(self, Py_ssize_t rule) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.start[rule], self.start[rule + 1]):
            self.update_deltas(self.words[i], -1)
        self.is_selected[rule] = not self.is_selected[rule]
        self.cast_votes(rule, 1 if self.is_selected[rule] else -1, True)
        for i in range(self.start[rule], self.start[rule + 1]):
            self.update_deltas(self.words[i], 1)

    cdef double initialize_votes(self) noexcept nogil:
        """Compute the votes and `error_deltas` of the initial selection; return its errors."""
        cdef Py_ssize_t i, n_rows = self.rows.n_rows
        cdef double errors = 0
        for i in range(self.label.shape[0]):
            if self.is_selected[i]:
                self.cast_votes(i, 1, False)
        for i in range(n_rows):
            self.top_votes[i] = self.find_top_votes(i)
            errors += get_cost(self.rows, i, self.top_votes[i].first)
        for i in range(self.rows.n_words):
            if not is_cancelled(self.cancel_flag):
                self.update_deltas(Word(~<uint64_t>0 >> max(64 * i + 64 - n_rows, 0), i), 1)
        return errors

    def minimize_description_length(
        self, const double[::1] lengths, double error_bits, double correct_bits
    ):
        """Toggle rules while the description length does not grow; return the selection mask."""
        cdef Py_ssize_t rule, best, previous = -1, n_selected = 0
        cdef double errors, length = 0, min_total, total, sign
        cdef double[2] order_bits  # Saved by not encoding rule order, after an add or a remove.
        with nogil:
            errors = self.initialize_votes()
            for rule in range(lengths.shape[0]):
                n_selected += self.is_selected[rule]
                length += self.is_selected[rule] * lengths[rule]
            min_total = compute_total_length(
                length - lgamma(n_selected + 1) * M_LOG2E, errors, self.rows.n_rows, error_bits,
                correct_bits,
            )
            while not is_cancelled(self.cancel_flag):
                order_bits[0] = lgamma(n_selected + 2) * M_LOG2E
                order_bits[1] = lgamma(max(n_selected, 1)) * M_LOG2E
                best = -1
                for rule in range(lengths.shape[0]):
                    if rule == previous or errors < 1e-3 and not self.is_selected[rule]:
                        continue
                    sign = 1 - 2.0 * self.is_selected[rule]
                    total = compute_total_length(
                        length + sign * lengths[rule] - order_bits[self.is_selected[rule]],
                        errors + self.error_deltas[rule], self.rows.n_rows, error_bits,
                        correct_bits,
                    )
                    if total < min_total or total == min_total and self.is_selected[rule]:
                        best, min_total = rule, total
                if best < 0:
                    break
                sign, previous = 1 - 2.0 * self.is_selected[best], best
                n_selected += <Py_ssize_t>sign
                length += sign * lengths[best]
                errors += self.error_deltas[best]
                self.toggle_rule(best)
        return self.is_selected.base.view(bool)

    def find_uncovered_rows(self):
        """Return a mask of the rows that no selected rule votes on."""
        return ~self.votes.base.any(axis=1)


cdef inline double compute_total_length(
    double rule_bits, double errors, double n_rows, double error_bits, double correct_bits
) noexcept nogil:
    """Return the description length of the rules and their errors, in whole hundredths of a bit."""
    cdef double bits = 0.23 * max(rule_bits, 0.0) + errors * error_bits
    return floor(100 * (bits + (n_rows - errors) * correct_bits) + 0.5)
