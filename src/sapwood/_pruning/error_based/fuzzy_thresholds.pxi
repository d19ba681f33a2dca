"""Fit each threshold's fuzzy interval, in which both branches classify about equally well."""


cdef void copy_in_row_order(
    const RowFraction* entries, Py_ssize_t count, RowFraction* out
) noexcept nogil:
    """Merge the one or two ascending runs of `entries`: rounding and ties depend on row order."""
    cdef Py_ssize_t k, i = 0, middle = 1
    while middle < count and entries[middle - 1].index < entries[middle].index:
        middle += 1
    cdef Py_ssize_t j = middle
    for k in range(count):
        if j == count or i < middle and entries[i].index < entries[j].index:
            out[k], i = entries[i], i + 1
        else:
            out[k], j = entries[j], j + 1


@cython.final
cdef class FuzzyIntervalFitter:
    """Visits the internal nodes depth first. An entry's `fraction` includes its row's weight."""

    cdef FractionalTraversal traversal
    cdef const int32_t* labels
    cdef const Py_ssize_t* all_rows  # The identity, so that an entry's `index` is its row.
    cdef const double* probabilities  # By node and class.
    cdef double[::1] class_scores
    # Each node's entries, then its NodeBatch. Unlike the traversal's stack, it keeps no ancestors.
    cdef ByteBuffer stack
    cdef ByteBuffer pairs

    def __dealloc__(self):
        free_traversal(&self.traversal)
        free_buffers(&self.stack, 1)
        free_buffers(&self.pairs, 1)

    cdef int is_misclassified(self, int32_t root, Py_ssize_t row) except -1 nogil:
        cdef double* scores = &self.class_scores[0]
        cdef Py_ssize_t count = self.class_scores.shape[0]
        accumulate_leaf_values(&self.traversal, root, &row, 1, self.probabilities, count, scores)
        return find_majority_class(scores, count) != self.labels[row]

    cdef double find_bound(
        self, int32_t child, int32_t sibling, const RowFraction* entries,
        const KeyIndexPair* nearest, Py_ssize_t count, Py_ssize_t step, double standard_error,
    ) except? -1 nogil:
        """Scan away from the threshold until `sibling` has significantly more errors."""
        cdef double child_errors = 0, sibling_errors = 0
        cdef RowFraction entry
        cdef Py_ssize_t i
        for i in range(count - 1):
            entry = entries[nearest[i * step].position]
            child_errors += entry.fraction * self.is_misclassified(child, entry.index)
            sibling_errors += entry.fraction * self.is_misclassified(sibling, entry.index)
            if nearest[i * step].value != nearest[(i + 1) * step].value and (
                sibling_errors > 2 * child_errors + 1
                or sibling_errors - child_errors > standard_error
            ):
                return nearest[i * step].value
        return nearest[(count - 1) * step].value

    cdef int fit_interval(
        self, int32_t node, const RowFraction* entries, Py_ssize_t count, double errors,
        double* interval,
    ) except -1 nogil:
        cdef size_t n_bytes = 2 * count * sizeof(KeyIndexPair)
        cdef KeyIndexPair* pairs = <KeyIndexPair*>reset_bytes(&self.pairs, n_bytes)
        cdef const TreeView* tree = self.traversal.tree
        cdef Py_ssize_t i, n_known = 0, n_left = 0
        cdef int32_t left = tree.left[node]
        cdef double x, known_weight = 0
        for i in range(count):
            x = get_value(self.traversal.table, entries[i].index, tree.splits.feature[node])
            if x == x:
                pairs[n_known] = KeyIndexPair(x, <uint32_t>i)
                known_weight += entries[i].fraction
                n_known += 1
                n_left += x <= tree.splits.threshold[node]
        if not 0 < n_left < n_known:
            return 0
        pairs = sort_pairs(pairs, pairs + n_known, n_known) + n_left
        cdef double sigma = sqrt(max(errors * (known_weight - errors) / (known_weight + 1e-3), 0.0))
        interval[0] = self.find_bound(left, left + 1, entries, pairs - 1, n_left, -1, sigma)
        interval[1] = self.find_bound(left + 1, left, entries, pairs, n_known - n_left, 1, sigma)
        return 0

    cdef int push_node(self, NodeBatch batch) except -1 nogil:
        """Copy a batch of the traversal to `stack`, unless it is empty or at a leaf."""
        cdef const RowFraction* entries = <RowFraction*>self.traversal.entries.data + batch.start
        cdef void* out
        if batch.count and self.traversal.tree.left[batch.node] >= 0:
            out = append_bytes(&self.stack, batch.count * sizeof(RowFraction) + sizeof(NodeBatch))
            copy_in_row_order(entries, batch.count, <RowFraction*>out)
            (<NodeBatch*>(<RowFraction*>out + batch.count))[0] = batch
        return 0

    cdef int push_children(
        self, int32_t node, const RowFraction* entries, int32_t count
    ) except -1 nogil:
        """Route `entries` one step, as in prediction. They may be in the free part of `stack`."""
        cdef NodeBatch batch = NodeBatch(0, count, count, 0, node)
        memcpy(reserve_entries(&self.traversal, 0, count), entries, count * sizeof(RowFraction))
        self.traversal.rows = self.all_rows
        split_batch(&self.traversal, batch)
        while self.traversal.stack.size:
            pop_batch(&self.traversal, &batch)
            self.push_node(batch)
        return 0


def fit_fuzzy_intervals(
    tree, Table table, const int32_t[::1] labels, const double[::1] weights,
    const uint8_t[::1] is_number, const double[::1] leaf_errors, cancel_flag,
):
    """Return each node's fuzzy interval, or two NaNs, given each node's errors as a leaf."""
    cdef TreePredictor predictor = TreePredictor(tree)
    cdef const int32_t[::1] parent = tree.parent
    cdef const uint8_t* cancel_pointer = <const uint8_t*>get_data_pointer(cancel_flag)
    cdef double[:, ::1] intervals = np.full((predictor.n_nodes, 2), NAN)
    cdef double[::1] errors = np.where(tree.left < 0, leaf_errors, 0.0)
    cdef const Py_ssize_t[::1] all_rows = np.arange(labels.shape[0], dtype=np.intp)
    cdef FuzzyIntervalFitter fitter = FuzzyIntervalFitter()
    fitter.traversal = make_traversal(&predictor.view, &table.view)
    fitter.labels, fitter.all_rows = &labels[0], &all_rows[0]
    fitter.probabilities = <const double*>get_data_pointer(tree.value)
    fitter.class_scores = np.empty(tree.value.shape[2])
    cdef RowFraction* entries = reserve_entries(&fitter.traversal, 0, labels.shape[0])
    cdef ByteBuffer* stack = &fitter.stack
    cdef NodeBatch batch
    cdef int32_t node, row, count = 0
    with nogil:
        for node in range(predictor.n_nodes - 1, 0, -1):
            errors[parent[node]] += errors[node]
        for row in range(labels.shape[0]):
            entries[count] = RowFraction(weights[row], row, 0)
            count += weights[row] > 0
        fitter.push_node(NodeBatch(0, count, count, 0, 0))
        while stack.size and not is_cancelled(cancel_pointer):
            batch = (<NodeBatch*>(stack.data + stack.size) - 1)[0]
            stack.size -= sizeof(NodeBatch) + batch.count * sizeof(RowFraction)
            node, entries = batch.node, <RowFraction*>(stack.data + stack.size)
            if is_number[predictor.view.splits.feature[node]]:
                fitter.fit_interval(node, entries, batch.count, errors[node], &intervals[node, 0])
            fitter.push_children(node, entries, batch.count)
    return intervals.base
