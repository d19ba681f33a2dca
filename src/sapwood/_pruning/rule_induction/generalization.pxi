"""Generalize the path to a node into a rule, by greedily dropping conditions.

Dropping a condition adds the rows that fail only that one. A row that fails one condition stays
so until then, and its weight is added once. A tile is evaluated only until each of its rows has
failed twice. A condition's bitset is computed on demand, and cached while later paths share it.
"""

cdef enum:
    # The work is quadratic in a path's length, so a longer path starts without the conditions
    # that deeper ones imply.
    MAX_FULL_PATH_LENGTH = 64
    TILE_WORDS = 16  # The words of rows that are skipped together (bench: large).


cdef struct FailureBitset:
    uint64_t[TILE_WORDS] bits
    int32_t node  # The node whose condition `bits` caches.


cdef struct Tile:
    uint64_t[TILE_WORDS] covered
    uint64_t[TILE_WORDS] counted  # The rows that are covered, or in some `sole_failures`.
    int32_t exit_depth  # The depth at which all its rows had failed twice.


cdef struct Clause:
    FailureBitset* failures  # By tile.
    Coverage sole_failures  # The rows that fail this condition and no other.
    int32_t node
    int32_t depth


cdef union BitPattern:
    uint64_t bits
    double as_double


cdef BitPattern[64] BIT_MASKS
for _bit_index in range(64):
    BIT_MASKS[_bit_index].bits = 1 << _bit_index


cdef inline uint64_t mark_in_range(const double* values, double low, double high) noexcept nogil:
    """Return a bitset of the 64 `values` in (low, high]. It selects doubles, which vectorizes."""
    cdef uint64_t bitset = 0
    cdef Py_ssize_t i
    cdef BitPattern bit
    cdef double selected
    for i in range(64):
        selected = BIT_MASKS[i].as_double
        selected = selected if low < values[i] else 0.0
        bit.as_double = selected if values[i] <= high else 0.0
        bitset |= bit.bits
    return bitset


cdef inline bint is_full(const uint64_t* words) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(TILE_WORDS):
        if ~words[j]:
            return False
    return True


cdef inline double compute_information(double a, double b) noexcept nogil:
    return compute_x_log2_x(a + b) - compute_x_log2_x(a) - compute_x_log2_x(b)


cdef class RuleGeneralizer:
    """One thread's state. `conditions` and their description lengths, `bits`, are by node."""

    cdef object keep_alive
    cdef const RowsView* rows
    cdef Table table
    cdef ConditionsView conditions
    cdef const int32_t[::1] parent, depth
    cdef const double[::1] bits
    cdef const double[:, ::1] class_weights  # By class: its weight, and that of the others.
    cdef const uint8_t* cancel_flag
    cdef FailureBitset* failures  # By depth and tile.
    cdef Tile* tiles
    cdef Clause* clauses
    cdef Py_ssize_t n_tiles, n_clauses
    cdef uint8_t[::1] is_bounded
    cdef ByteBuffer words

    def __cinit__(
        self, RuleRows rows, Table table, tree, conditions, bits, class_weights, cancel_flag
    ):
        self.n_tiles = (rows.view.n_words + TILE_WORDS - 1) // TILE_WORDS
        failures = np.zeros(tree.max_depth * self.n_tiles * sizeof(FailureBitset), np.uint8)
        tiles = np.empty(self.n_tiles * sizeof(Tile), np.uint8)
        clauses = np.empty(tree.max_depth * sizeof(Clause), np.uint8)
        self.keep_alive = rows, conditions, cancel_flag, failures, tiles, clauses
        self.rows, self.table, self.conditions = &rows.view, table, make_conditions_view(conditions)
        self.parent, self.depth, self.bits = tree.parent, tree.depth, bits
        self.class_weights = class_weights
        self.cancel_flag = <const uint8_t*>get_data_pointer(cancel_flag)
        self.failures = <FailureBitset*>get_data_pointer(failures)
        self.clauses = <Clause*>get_data_pointer(clauses)
        self.tiles = <Tile*>get_data_pointer(tiles)
        self.is_bounded = np.zeros(2 * tree.n_features, np.uint8)

    def __dealloc__(self):
        free_buffers(&self.words, 1)

    cdef void find_failures(self, int32_t node, Py_ssize_t tile, FailureBitset* out) noexcept nogil:
        """Evaluate the condition of `node` on a tile. Padding rows fail every condition."""
        cdef RuleCondition condition = get_rule_condition(&self.conditions, node)
        cdef Py_ssize_t i, j, count, start = 64 * TILE_WORDS * tile
        cdef double[64] values
        cdef uint64_t passing
        out.node = node
        for j in range(TILE_WORDS):
            count, passing = min(self.rows.n_rows - start, <Py_ssize_t>64), 0
            read_feature_values(&self.table.view, condition.feature, start, count, values)
            if condition.n_codes or count < 64:
                for i in range(count):
                    passing |= <uint64_t>is_satisfied(&condition, values[i]) << i
            else:
                passing = mark_in_range(values, condition.low, condition.high)
            out.bits[j] = ~passing
            start += 64

    cdef void load_path(self, int32_t node) noexcept nogil:
        cdef Py_ssize_t i, side, first = self.depth[node], length = first
        cdef RuleCondition condition
        while node:
            condition = get_rule_condition(&self.conditions, node)
            side = 2 * condition.feature + (condition.high == INFINITY)
            if length <= MAX_FULL_PATH_LENGTH or not self.is_bounded[side]:
                first -= 1
                self.clauses[first].node, self.clauses[first].depth = node, self.depth[node]
                self.clauses[first].failures = self.failures + (self.depth[node] - 1) * self.n_tiles
                self.clauses[first].sole_failures = Coverage(0, 0, 0)
            self.is_bounded[side] = True
            node = self.parent[node]
        self.n_clauses = length - first
        for i in range(self.n_clauses):
            self.clauses[i] = self.clauses[first + i]
            side = 2 * self.conditions.feature[self.clauses[i].node]
            self.is_bounded[side] = self.is_bounded[side + 1] = False

    cdef void update_tile(self, Py_ssize_t index, int32_t label, Coverage* covered) noexcept nogil:
        """Add the weights of the tile's rows that now fail no clause, or exactly one."""
        cdef Tile* tile = &self.tiles[index]
        cdef Clause* clauses = self.clauses
        cdef uint64_t[TILE_WORDS] failed_once, failed_twice
        cdef uint64_t new_rows
        cdef FailureBitset* failures
        cdef Py_ssize_t i, j
        cdef Word word
        for j in range(TILE_WORDS):
            failed_once[j] = failed_twice[j] = 0
        for i in range(self.n_clauses):
            failures = &clauses[i].failures[index]
            if failures.node != clauses[i].node:
                self.find_failures(clauses[i].node, index, failures)
            for j in range(TILE_WORDS):
                failed_twice[j] |= failed_once[j] & failures.bits[j]
                failed_once[j] |= failures.bits[j]
            if is_full(failed_twice):
                tile.exit_depth = clauses[i].depth
                return
        tile.exit_depth = INT32_MAX
        for j in range(TILE_WORDS):
            new_rows = ~(failed_twice[j] | tile.counted[j])
            tile.covered[j], tile.counted[j] = ~failed_once[j], tile.counted[j] | new_rows
            word, i = Word(new_rows & ~failed_once[j], TILE_WORDS * index + j), 0
            if word.bits:
                add_coverage(self.rows, word, label, covered)
            new_rows &= failed_once[j]
            while new_rows:
                word.bits = new_rows & clauses[i].failures[index].bits[j]
                if word.bits:
                    add_coverage(self.rows, word, label, &clauses[i].sole_failures)
                    new_rows ^= word.bits
                i += 1

    cdef void reset_tiles(self) noexcept nogil:
        """Clear the state of the previous rule. Padding rows are marked as counted."""
        cdef Tile* last = &self.tiles[self.n_tiles - 1]
        cdef Py_ssize_t j, count = self.rows.n_rows - 64 * TILE_WORDS * (self.n_tiles - 1)
        memset(self.tiles, 0, self.n_tiles * sizeof(Tile))
        for j in range(count >> 6, TILE_WORDS):
            last.counted[j] = ~<uint64_t>0 << max(count - 64 * j, 0)

    cdef int list_covered_words(self) except -1 nogil:
        cdef Py_ssize_t word
        cdef uint64_t bits
        self.words.size = 0
        for word in range(self.rows.n_words):
            bits = self.tiles[word // TILE_WORDS].covered[word % TILE_WORDS]
            if bits:
                (<Word*>append_bytes(&self.words, sizeof(Word)))[0] = Word(bits, word)
        return 0

    cdef bint has_enough_gain(self, int32_t label, Coverage covered) noexcept nogil:
        """Return whether the rule's information gain covers its scaled description length."""
        cdef double positives = self.class_weights[label, 0]
        cdef double negatives = self.class_weights[label, 1]
        cdef double correct = covered.weight - covered.cost
        cdef double length = -lgamma(self.n_clauses + 1) * M_LOG2E
        cdef Py_ssize_t i
        for i in range(self.n_clauses):
            length += self.bits[self.clauses[i].node]
        return 0.23 * length <= (
            compute_information(positives, negatives) - compute_information(correct, covered.cost)
            - compute_information(positives - correct, negatives - covered.cost)
        )

    cdef bint drop_clauses(self, int32_t label, Coverage* covered) noexcept nogil:
        """Drop clauses while the error rate allows; return `has_enough_gain` for the result."""
        cdef Py_ssize_t i, best
        cdef double rate, min_rate
        cdef int32_t changed_depth = 0
        cdef bint has_enough_gain
        self.reset_tiles()
        while not is_cancelled(self.cancel_flag):
            for i in range(self.n_tiles):
                if self.tiles[i].exit_depth >= changed_depth:
                    self.update_tile(i, label, covered)
            best, min_rate = 0, INFINITY
            for i in range(self.n_clauses):
                rate = (covered.cost + self.clauses[i].sole_failures.cost + 1) / (
                    covered.weight + self.clauses[i].sole_failures.weight + 2
                )
                if rate <= min_rate * (1 + 1e-9):
                    best, min_rate = i, rate
            has_enough_gain = self.has_enough_gain(label, covered[0])
            if self.n_clauses == 1 or has_enough_gain and (
                min_rate > (covered.cost + 1) / (covered.weight + 2) * (1 + 1e-9)
            ):
                return has_enough_gain
            changed_depth = self.clauses[best].depth
            covered.weight += self.clauses[best].sole_failures.weight
            covered.errors += self.clauses[best].sole_failures.errors
            covered.cost += self.clauses[best].sole_failures.cost
            self.n_clauses -= 1
            for i in range(best, self.n_clauses):
                self.clauses[i] = self.clauses[i + 1]
        return False

    def generalize_path(self, int32_t node, int32_t label):
        """Return a rule's nodes, cover, errors and `Word` bytes; None if its gain is too low."""
        cdef Coverage covered = Coverage(0, 0, 0)
        cdef bint has_enough_gain
        with nogil:
            self.load_path(node)
            has_enough_gain = self.drop_clauses(label, &covered)
            self.list_covered_words()
        if not has_enough_gain or covered.weight <= 0.99:
            return None
        nodes = [self.clauses[i].node for i in range(self.n_clauses)]
        return nodes, covered.weight, covered.errors, self.words.data[:self.words.size]

    def list_covered_levels(self, bytes words, int32_t feature, Py_ssize_t n_levels):
        """Return the levels of `feature` in the rows `words`, none of which may be missing."""
        cdef const Word* word_data = <const Word*><const char*>words
        seen = bytearray(n_levels)
        cdef char* is_seen = seen
        cdef Word word
        cdef Py_ssize_t i
        for i in range(len(words) // <Py_ssize_t>sizeof(Word)):
            word = word_data[i]
            while word.bits:
                is_seen[<Py_ssize_t>get_value(&self.table.view, pop_row(&word), feature)] = True
        return tuple([i for i in range(n_levels) if is_seen[i]])
