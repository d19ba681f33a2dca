"""Find the leaves of a table's rows by batched tree traversal."""


cdef extern from "<math.h>":
    bint isunordered(double a, double b) noexcept nogil


cdef enum:
    BATCH_ROWS = 256  # They descend together, so that their cache misses overlap (bench: predict).
    STEPS_PER_ROUND = 4  # Rows that have reached a leaf are removed after each round.
    MAX_TILE_VALUES = 1 << 16  # Keeps a copied batch of a wide table in the L2 cache.

ctypedef fused Value:
    float
    double


cdef struct RowBatch:
    # Row i of the batch is row `start + i` of `table`. Its value for an input is at the address
    # `data + i * row_stride + offsets[input_index]`.
    const TableView* table
    Py_ssize_t start
    Py_ssize_t count
    const char* data
    Py_ssize_t row_stride
    Py_ssize_t* offsets


cdef struct ActiveRows:
    # The rows of a batch that have not reached a leaf.
    Py_ssize_t count
    (const char*)[BATCH_ROWS] row_pointers
    int32_t[BATCH_ROWS] rows
    int32_t[BATCH_ROWS] nodes


cdef enum TraversalMode:
    # What `advance_rows` handles without a call to `select_branch`.
    THRESHOLDS_ONLY, WITH_MISSING_VALUES, WITH_LEVELS


cdef SplitArrays make_split_arrays(splits) except *:
    """Return a view of a `Tree` or its `Surrogates`, which the caller must keep alive."""
    cdef SplitArrays arrays
    memset(&arrays, 0, sizeof(SplitArrays))
    arrays.feature = <const int32_t*>get_data_pointer(splits.feature)
    arrays.threshold = <const double*>get_data_pointer(splits.threshold)
    if splits.levels is not None:
        arrays.level_start = <const int64_t*>get_data_pointer(splits.levels.start)
        arrays.level_code = <const int32_t*>get_data_pointer(splits.levels.code)
        arrays.level_branch = <const int32_t*>get_data_pointer(splits.levels.branch)
    return arrays


cdef int32_t select_child(
    TreePredictor predictor, int32_t node, const RowBatch* batch, Py_ssize_t row
) noexcept nogil:
    """Return the next node on the slow path: for a missing value, or a split on levels."""
    if predictor.nodes[node].left == node:
        return node
    cdef int32_t branch = select_branch(&predictor.view, node, batch.table, batch.start + row)
    return predictor.n_nodes if branch == ALL_BRANCHES else predictor.nodes[node].left + branch


cdef inline Py_ssize_t advance_rows(
    TreePredictor predictor, TraversalMode mode, const Value* _data, const RowBatch* batch,
    ActiveRows* active,
) noexcept nogil:
    """Move each `active` row to a child, and return how many rows took the slow path."""
    cdef const PackedNode* nodes = predictor.nodes
    cdef const uint8_t* fallbacks = predictor.view.fallbacks
    cdef const LevelLookup* lookups = predictor.lookups
    cdef const char* lookup_bytes = predictor.lookup_bytes.data
    cdef const Py_ssize_t* offsets = batch.offsets
    cdef Py_ssize_t i, n_slow_rows = 0
    cdef int32_t node, branch
    cdef bint is_undecided
    cdef PackedNode packed
    cdef double x
    for i in range(active.count):
        node = active.nodes[i]
        packed = nodes[node]
        x = (<const Value*>(active.row_pointers[i] + offsets[packed.input_index]))[0]
        branch, is_undecided = x > packed.threshold, isunordered(x, packed.threshold)
        if mode == WITH_MISSING_VALUES:
            branch |= fallbacks[node] * is_undecided
            is_undecided = branch >= GENERAL_FALLBACK
        elif mode == WITH_LEVELS:
            branch |= look_up_branch(lookup_bytes, lookups[node], x) * is_undecided
            is_undecided = branch == NOT_IN_LOOKUP
        if unlikely(is_undecided):
            node = select_child(predictor, node, batch, active.rows[i])
            n_slow_rows += 1
        else:
            node = packed.left + branch
        active.nodes[i] = node
        prefetch(nodes + node)
        if mode == WITH_LEVELS:
            prefetch(lookups + node)
    return n_slow_rows


cdef void traverse_batch(
    TreePredictor predictor, const Value* data, const RowBatch* batch, Py_ssize_t* leaves
) noexcept nogil:
    cdef const PackedNode* nodes = predictor.nodes
    cdef ActiveRows active
    cdef Py_ssize_t i, n_kept, n_slow_rows = 0
    cdef int32_t node
    cdef int _step
    active.count = batch.count
    for i in range(active.count):
        active.rows[i], active.nodes[i] = <int32_t>i, 0
        active.row_pointers[i] = <const char*>data + i * batch.row_stride
    while active.count:
        for _step in range(STEPS_PER_ROUND):
            if predictor.lookups != NULL:
                advance_rows(predictor, WITH_LEVELS, data, batch, &active)
            elif n_slow_rows < 16:  # While missing values are rare, their jump is well predicted.
                n_slow_rows += advance_rows(predictor, THRESHOLDS_ONLY, data, batch, &active)
            else:
                advance_rows(predictor, WITH_MISSING_VALUES, data, batch, &active)
        n_kept = 0
        for i in range(active.count):
            node = active.nodes[i]
            leaves[active.rows[i]] = node
            active.rows[n_kept], active.nodes[n_kept] = active.rows[i], node
            active.row_pointers[n_kept] = active.row_pointers[i]
            n_kept += nodes[node].left != node
        active.count = n_kept


cdef void scatter_sparse_rows(
    TreePredictor predictor, const RowBatch* batch, bint should_clear
) noexcept nogil:
    """Write the stored values of `batch` into its zeroed tile, or clear them again."""
    cdef const TableView* table = batch.table
    cdef double* tile = <double*>batch.data
    cdef Py_ssize_t i, input_index
    cdef int64_t offset
    for i in range(batch.count):
        for offset in range(table.starts[batch.start + i], table.starts[batch.start + i + 1]):
            input_index = predictor.input_indices[table.indices[offset]]
            if input_index >= 0:
                tile[i * predictor.n_inputs + input_index] = (
                    0 if should_clear else read_value(&table.stored, offset)
                )


cdef bint can_read_in_place(TreePredictor predictor, const TableView* table) noexcept nogil:
    """Return whether all inputs have one float dtype and one stride, and so need no copy."""
    cdef Py_ssize_t i
    cdef const ColumnView* column
    if table.layout > COLUMNS:
        return False
    cdef const ColumnView* first = &table.columns[predictor.input_features[0]]
    for i in range(1, predictor.n_inputs):
        column = &table.columns[predictor.input_features[i]]
        if column.dtype != first.dtype or column.stride != first.stride:
            return False
    return first.dtype in (FLOAT32, FLOAT64)


cdef int traverse_rows(
    TreePredictor predictor, const TableView* table, Py_ssize_t start, Py_ssize_t end,
    Py_ssize_t* leaves,
) except -1 nogil:
    """Store the leaf of each row in `start:end`, or `n_nodes` if it needs fractional routing."""
    cdef Py_ssize_t i, line, n_inputs = predictor.n_inputs, size = BATCH_ROWS, n_tile_values = 0
    cdef const int32_t* features = predictor.input_features
    cdef bint is_in_place = can_read_in_place(predictor, table)
    cdef const ColumnView* first = &table.columns[features[0]] if is_in_place else NULL
    cdef bint is_sparse = table.layout == SPARSE_ROWS
    cdef RowBatch batch
    if not is_in_place:
        size = min(end - start, max(8, min(<Py_ssize_t>BATCH_ROWS, MAX_TILE_VALUES // n_inputs)))
        n_tile_values = size * n_inputs
    batch.offsets = <Py_ssize_t*>allocate((n_inputs + n_tile_values) * sizeof(double))
    cdef double* tile = <double*>batch.offsets + n_inputs
    batch.table, batch.start, batch.data = table, start, <const char*>tile
    batch.row_stride = first.stride if is_in_place else (n_inputs if is_sparse else 1) * 8
    for i in range(n_inputs):
        if is_in_place:
            batch.offsets[i] = <Py_ssize_t>table.columns[features[i]].data - <Py_ssize_t>first.data
        else:
            batch.offsets[i] = i * (1 if is_sparse else size) * 8
    if is_sparse:
        memset(tile, 0, n_tile_values * sizeof(double))
    while batch.start < end:
        batch.count = min(size, end - batch.start)
        if is_in_place:
            batch.data = first.data + batch.start * batch.row_stride
            # Many columns are more streams than the hardware prefetcher tracks (bench: cart).
            for i in range(n_inputs if 0 < batch.row_stride <= 8 and n_inputs <= 64 else 0):
                for line in range(size * batch.row_stride // 64):
                    prefetch(batch.data + batch.offsets[i] + size * batch.row_stride + 64 * line)
        elif is_sparse:
            scatter_sparse_rows(predictor, &batch, False)
        else:
            for i in range(n_inputs):
                read_values(&table.columns[features[i]], batch.start, batch.count, tile + i * size)
        if is_in_place and first.dtype == FLOAT32:
            traverse_batch(predictor, <const float*>batch.data, &batch, leaves)
        else:
            traverse_batch(predictor, <const double*>batch.data, &batch, leaves)
        if is_sparse:
            scatter_sparse_rows(predictor, &batch, True)
        batch.start += batch.count
        leaves += batch.count
    free(batch.offsets)
    return 0


cdef int find_dominant_leaves(
    FractionalTraversal* traversal, const Py_ssize_t[::1] rows, double[::1] max_fractions,
    Py_ssize_t[::1] leaves,
) except -1 nogil:
    """Store the leaf with the largest fraction of each row; the earlier branch wins a tie."""
    cdef const RowFraction* entries = NULL
    cdef int32_t leaf = 0
    cdef Py_ssize_t i, index, count
    start_traversal(traversal, 0, &rows[0], rows.shape[0])
    while count := advance_to_leaf(traversal, &leaf, &entries):
        for i in range(count):
            index = entries[i].index
            if entries[i].fraction > max_fractions[index]:
                max_fractions[index], leaves[index] = entries[i].fraction, leaf
    return 0


cdef int build_level_lookups(TreePredictor predictor) except -1:
    cdef const TreeView* tree = &predictor.view
    cdef ByteBuffer* buffer = &predictor.lookup_bytes
    cdef int32_t node, branch
    cdef SplitCondition condition
    lookups = np.zeros((predictor.n_nodes + <size_t>1) * sizeof(LevelLookup), np.uint8)
    predictor.keep_alive += (lookups,)
    predictor.lookups = <LevelLookup*>get_data_pointer(lookups)
    append_bytes(buffer, NOT_IN_LOOKUP + 1)
    for branch in range(NOT_IN_LOOKUP + 1):
        buffer.data[branch] = <char>branch
    for node in range(predictor.n_nodes):
        if tree.left[node] >= 0:
            condition = load_condition(&tree.splits, node)
            branch = NOT_IN_LOOKUP if has_surrogates(tree, node) else tree.missing[node]
            build_level_lookup(buffer, &condition, branch, &predictor.lookups[node])
    return 0


cdef class TreePredictor:
    """A validated `Tree`, packed for prediction. It is thread-safe."""

    def __cinit__(self, tree):
        cdef TreeView* view = &self.view
        cdef int32_t node, child, feature
        self.n_nodes, self.n_features = tree.node_count, tree.n_features
        view.splits = make_split_arrays(tree)
        view.left = <const int32_t*>get_data_pointer(tree.left)
        view.right = <const int32_t*>get_data_pointer(tree.right)
        view.missing = <const int32_t*>get_data_pointer(tree.missing)
        view.threshold_offset = <const double*>get_data_pointer(tree.threshold_offset)
        if tree.surrogates is not None:
            view.surrogates = make_split_arrays(tree.surrogates)
            view.surrogates.flipped = <const uint8_t*>get_data_pointer(tree.surrogates.flipped)
            view.surrogate_start = <const int64_t*>get_data_pointer(tree.surrogates.start)
        # NumPy requests huge pages, without which large trees are slow to traverse (bench: large).
        nodes, fallback_array, fraction_array, input_features, input_indices = arrays = (
            np.empty((self.n_nodes + <size_t>1) * sizeof(PackedNode), np.uint8),
            np.zeros(self.n_nodes + <size_t>1, np.uint8),
            np.empty(self.n_nodes),
            np.zeros(self.n_features, np.int32),  # Leaves read input 0, and ignore its value.
            np.full(self.n_features, -1, np.int32),
        )
        self.keep_alive, self.nodes = (tree, arrays), <PackedNode*>get_data_pointer(nodes)
        self.input_features = <int32_t*>get_data_pointer(input_features)
        self.input_indices = <int32_t*>get_data_pointer(input_indices)
        cdef const double* weight = <const double*>get_data_pointer(tree.weighted_n_node_samples)
        cdef uint8_t* fallbacks = <uint8_t*>get_data_pointer(fallback_array)
        cdef double* fractions = <double*>get_data_pointer(fraction_array)
        view.fallbacks, view.fractions = fallbacks, fractions
        for node in range(self.n_nodes):
            if view.left[node] < 0:
                self.nodes[node] = PackedNode(INFINITY, 0, node)
                continue
            feature = view.splits.feature[node]
            if self.input_indices[feature] < 0:
                self.input_indices[feature] = self.n_inputs
                self.input_features[self.n_inputs] = feature
                self.n_inputs += 1
            self.nodes[node] = PackedNode(
                view.splits.threshold[node], self.input_indices[feature], view.left[node]
            )
            fallbacks[node] = view.missing[node]
            if view.missing[node] == ALL_BRANCHES:
                self.has_fractional_routing, fallbacks[node] = True, FRACTIONAL_FALLBACK
                for child in range(view.left[node], view.right[node] + 1):
                    fractions[child] = weight[child] / weight[node]
            if isnan(view.splits.threshold[node]) or has_surrogates(view, node):
                fallbacks[node] = GENERAL_FALLBACK
        self.nodes[self.n_nodes] = PackedNode(INFINITY, 0, self.n_nodes)
        self.n_inputs = max(self.n_inputs, 1)
        # A fractional traversal can hold one or two entries for each row at each depth.
        depth = tree.max_depth if self.has_fractional_routing else self.n_nodes
        self.max_fractional_rows = max(1, min(1 << 13, (1 << 20) // (depth + 1)))
        if tree.levels is not None:
            build_level_lookups(self)

    def __dealloc__(self):
        free(self.lookup_bytes.data)

    def find_single_leaves(self, Table table, Py_ssize_t start, Py_ssize_t[::1] leaves):
        """Fill `leaves` for the rows from `start` on; a fractional row gets the node count."""
        if table.view.n_features != self.n_features or table.view.layout == SPARSE_COLUMNS:
            raise ValueError("table must be dense or CSR, and have the tree's feature count.")
        if leaves.shape[0]:
            with nogil:
                traverse_rows(self, &table.view, start, start + leaves.shape[0], &leaves[0])

    def find_leaves(self, Table table, Py_ssize_t start, leaves):
        """Fill `leaves` for the rows from `start` on; a fractional row gets its dominant leaf."""
        self.find_single_leaves(table, start, leaves)
        indices = np.flatnonzero(leaves == self.n_nodes) if self.has_fractional_routing else ()
        if len(indices) == 0:
            return
        cdef Py_ssize_t i, j
        cdef const Py_ssize_t[::1] rows = indices + start
        cdef double[::1] max_fractions = np.full(len(indices), -1.0)
        # Only a tree from a corrupted file can route a row to no leaf; it then gets the last node.
        cdef Py_ssize_t[::1] dominant = np.full(len(indices), self.n_nodes - 1, np.intp)
        cdef FractionalTraversal traversal = make_traversal(&self.view, &table.view)
        try:
            for i in range(0, rows.shape[0], self.max_fractional_rows):
                j = i + self.max_fractional_rows
                with nogil:
                    find_dominant_leaves(&traversal, rows[i:j], max_fractions[i:j], dominant[i:j])
        finally:
            free_traversal(&traversal)
        leaves[indices] = dominant
