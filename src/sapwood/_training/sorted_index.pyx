"""Sort every feature once.

A packed key holds the sort key of a value's float32 above its row's position, so that NumPy's
vectorized integer sort applies. A second pass orders the values that round to one float32.
"""

from libc.math cimport isinf
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free

from sapwood._common.memory cimport CACHE_LINE_BYTES, allocate, get_data_pointer, prefetch
from sapwood._data.table cimport (
    FLOAT32, SPARSE_COLUMNS, SPARSE_ROWS, ColumnView, Table, TableView, get_value, read_value,
    read_values,
)
from sapwood._training.counting_sort cimport (
    MIN_COUNTING_SORT_ROWS, DistinctValues, find_distinct_values, get_max_distinct_values,
    make_sort_key,
)
from sapwood._training.histogram cimport (
    build_counted_column, find_bin, get_histogram, make_fixed_point_scale,
)
from sapwood._training.node cimport (
    ENTRIES_PER_CACHE_LINE, NodeColumn, SortedEntry, count_runs, find_run_end, is_histogram,
    make_sorted_column,
)
from sapwood._training.sorting cimport KeyIndexPair, sort_pairs, write_sorted_entries

import numpy as np

cdef enum:
    TILE_ROWS = 512  # Rows of a row-major table that stay in cache while their columns are read.
    BATCH_VALUES = 1 << 16  # Short columns are sorted in batches of this many values.


cdef inline uint64_t pack_key(
    uint32_t sort_key, const uint32_t* positions, Py_ssize_t row
) noexcept nogil:
    return <uint64_t>sort_key << 32 | (<uint32_t>row if positions == NULL else positions[row])


cdef inline uint32_t get_row_index(const uint32_t* row_indices, SortedEntry entry) noexcept nogil:
    return entry >> 1 if row_indices == NULL else row_indices[entry >> 1]


cdef int sort_run_exactly(
    const TableView* table_view, const uint32_t* row_indices, int32_t feature, SortedEntry* entries,
    Py_ssize_t n_entries,
) except -1 nogil:
    """Sort entries that have one sort key by their exact values, and mark the resulting runs."""
    cdef double value
    cdef double first = get_value(table_view, get_row_index(row_indices, entries[0]), feature)
    cdef Py_ssize_t i
    cdef bint differ = False
    for i in range(1, n_entries):
        differ |= get_value(table_view, get_row_index(row_indices, entries[i]), feature) != first
    if not differ:
        return 0
    cdef KeyIndexPair* pairs = <KeyIndexPair*>allocate(2 * n_entries * sizeof(KeyIndexPair))
    for i in range(n_entries):
        value = get_value(table_view, get_row_index(row_indices, entries[i]), feature)
        pairs[i] = KeyIndexPair(value, entries[i] >> 1)
    write_sorted_entries(sort_pairs(pairs, pairs + n_entries, n_entries), n_entries, entries)
    free(pairs)
    return 0


cdef int sort_rounded_values(
    const TableView* table_view, const uint32_t* row_indices, NodeColumn* column
) except -1 nogil:
    cdef SortedEntry* entries = column.entries
    cdef const ColumnView* view
    cdef Py_ssize_t j, end, i = 1, ahead = 1
    while i < column.n_known:
        if entries[i] & 1:
            i += 1
            continue
        if table_view.layout != SPARSE_COLUMNS:  # Prefetch the values of the next few runs.
            view = &table_view.columns[column.feature]
            while ahead < min(i + 256, <Py_ssize_t>column.n_known):
                if not entries[ahead] & 1:
                    for j in range(ahead - 1, ahead + 1):
                        prefetch(view.data + get_row_index(row_indices, entries[j]) * view.stride)
                ahead += 1
        end = find_run_end(entries, i, column.n_known)
        sort_run_exactly(table_view, row_indices, column.feature, entries + i - 1, end - i + 1)
        i = end
        ahead = max(ahead, i)
    column.n_runs = count_runs(entries, column.n_entries)
    return 0


cdef int unpack_keys(SortedIndex index, Py_ssize_t feature, const uint64_t* keys) except -1 nogil:
    """Fill the column of `feature` from its sorted, packed `keys`."""
    cdef NodeColumn* column = &index.columns[feature]
    cdef SortedEntry* entries = column.entries
    cdef Py_ssize_t i, n_known = column.n_entries
    cdef uint32_t run_bit, n_runs = column.n_entries > 0
    if column.n_entries:
        entries[0] = <SortedEntry>keys[0] << 1 | 1
    for i in range(1, n_known):
        run_bit = <uint32_t>((keys[i] ^ keys[i - 1]) >> 32) != 0
        entries[i] = <SortedEntry>keys[i] << 1 | run_bit
        n_runs += run_bit
    while n_known and ~keys[n_known - 1] >> 32 == 0:
        n_known -= 1
    column.n_known, column.n_runs = <int32_t>n_known, n_runs
    if index.is_rounded[feature]:
        sort_rounded_values(&index.table.view, index.row_indices, column)
    return 0


cdef bint has_one_value_per_key(
    const ColumnView* column, Py_ssize_t n_rows, DistinctValues* distinct, const uint16_t* ids
) noexcept nogil:
    """Return whether the rows that have the same sort key also have the same exact value."""
    cdef double[TILE_ROWS] values
    cdef Py_ssize_t i, size, start = 0
    cdef bint differ = False
    for i in range(distinct.n_values):
        distinct.values[i] = read_value(column, distinct.first_rows[i])
    while start < n_rows and not differ:
        size = min(n_rows - start, <Py_ssize_t>TILE_ROWS)
        read_values(column, start, size, values)
        for i in range(size):
            differ |= (values[i] == values[i]) & (values[i] != distinct.values[ids[start + i]])
        start += size
    return not differ


cdef bint try_counting_sort(
    SortedIndex index, Py_ssize_t feature, const void* targets, DistinctValues* distinct,
    uint16_t* ids,
) noexcept nogil:
    """Replace a column's sort keys by entries or a histogram, unless it has too many values."""
    cdef NodeColumn* column = &index.columns[feature]
    cdef Py_ssize_t n_rows = column.n_entries
    if n_rows < MIN_COUNTING_SORT_ROWS or not find_distinct_values(
        distinct, column.entries, n_rows, ids
    ):
        return False
    if index.is_rounded[feature] and not has_one_value_per_key(
        &index.table.view.columns[feature], n_rows, distinct, ids
    ):
        return False
    build_counted_column(
        column, distinct, ids, index.positions, targets, index.scale,
        index.representative_rows + feature * get_max_distinct_values(n_rows) if targets else NULL,
    )
    return True


cdef void order_by_class(
    const int32_t[:] labels, uint32_t[::1] offsets, uint32_t* positions, uint32_t* row_indices
) noexcept nogil:
    """Sort the rows stably by counting. `offsets` holds a zero for each class, and one more."""
    cdef Py_ssize_t row, k
    for row in range(labels.shape[0]):
        positions[row] = offsets[labels[row] + 1]
        offsets[labels[row] + 1] += 1
    for k in range(1, offsets.shape[0]):
        offsets[k] += offsets[k - 1]
    for row in range(labels.shape[0]):
        positions[row] += offsets[labels[row]]
        row_indices[positions[row]] = <uint32_t>row


cdef inline Py_ssize_t get_features_per_batch(const TableView* table_view) noexcept nogil:
    if table_view.n_rows >= MIN_COUNTING_SORT_ROWS:
        return 1
    return min(table_view.n_features, BATCH_VALUES // table_view.n_rows)


cdef class SortedIndex:
    """Each feature's rows by ascending value. `scheduler.build_sorted_index` fills it.

    Given `labels`, positions are ordered by class, at the root and so in every node. A row's class
    then follows from its position, and a scan need not look it up.

    Given `targets`, which are labels of `n_classes` classes or else regression targets, a column of
    few distinct values gets the histogram layout. That supports only CART's best splitter, and only
    the criteria whose `supports_histograms` is set.
    """

    def __cinit__(self, Table table, labels=None, targets=None, n_classes=0):
        cdef const TableView* table_view = &table.view
        cdef Py_ssize_t feature, n_rows = table_view.n_rows, n_features = table_view.n_features
        cdef bint is_sparse = table_view.layout == SPARSE_COLUMNS
        if table_view.layout == SPARSE_ROWS:
            raise ValueError("A sparse table must be in CSC format to be sorted.")
        # A stride of an odd number of cache lines spreads the columns over the cache sets.
        cdef Py_ssize_t line = ENTRIES_PER_CACHE_LINE
        cdef Py_ssize_t stride = (n_rows + line - 1) & -line | line * (n_rows > 256)
        self.table = table
        self.entry_array = np.empty(
            table_view.starts[n_features] if is_sparse else n_features * stride, np.uint32
        )
        columns = np.zeros(n_features * sizeof(NodeColumn), np.uint8)
        is_rounded, positions, representative_rows = np.zeros(n_features, np.uint8), None, None
        if targets is not None and not is_sparse and n_rows >= MIN_COUNTING_SORT_ROWS:
            self.targets = np.ascontiguousarray(targets, np.int32 if n_classes else np.float64)
            self.scale.n_classes = n_classes
            if not n_classes:
                self.scale = make_fixed_point_scale(max(targets.max(), -targets.min()), n_rows)
            representative_rows = np.empty(n_features * get_max_distinct_values(n_rows), np.uint32)
        if labels is not None:
            self.labels = labels.reshape(n_rows)
            positions, self.order = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
        self.keep_alive = columns, is_rounded, positions, representative_rows
        self.representative_rows = <uint32_t*>get_data_pointer(representative_rows)
        self.positions = <const uint32_t*>get_data_pointer(positions)
        self.row_indices = <const uint32_t*>get_data_pointer(self.order)
        self.columns = <NodeColumn*>get_data_pointer(columns)
        self.is_rounded = <unsigned char*>get_data_pointer(is_rounded)
        cdef SortedEntry* entries = <SortedEntry*>get_data_pointer(self.entry_array)
        for feature in range(n_features):
            self.columns[feature] = make_sorted_column(
                entries + (table_view.starts[feature] if is_sparse else feature * stride),
                <int32_t>feature, table_view.n_levels[feature] > 0, <int32_t>n_rows, 0, 0, 0,
            )

    def assign_positions(self):
        """Order the rows by class, if `labels` were given."""
        if self.labels is None:
            return
        cdef const int32_t[:] labels = self.labels
        cdef uint32_t[::1] offsets = np.zeros(int(self.labels.max()) + 2, np.uint32)
        with nogil:
            order_by_class(labels, offsets, <uint32_t*>self.positions, <uint32_t*>self.row_indices)

    def transpose_rows(self, Py_ssize_t start, Py_ssize_t end):
        """Store the sort keys of a dense table's rows `start:end` in the columns' entries."""
        cdef const TableView* table_view = &self.table.view
        cdef double[TILE_ROWS] values
        cdef float[TILE_ROWS] floats
        cdef const char* source
        cdef uint32_t* sort_keys
        cdef double error
        cdef Py_ssize_t i, feature, size, stride
        cdef Py_ssize_t lines_per_feature = TILE_ROWS * table_view.columns[0].stride // (
            CACHE_LINE_BYTES * table_view.n_features
        )
        with nogil:
            while start < end:
                size = min(end - start, <Py_ssize_t>TILE_ROWS)
                for feature in range(table_view.n_features):
                    stride = table_view.columns[feature].stride
                    source = table_view.columns[feature].data + start * stride
                    # Each feature prefetches a part of the next tile of a row-major table.
                    if 0 < stride <= 8 * table_view.n_features:
                        for i in range(
                            feature * lines_per_feature, (feature + 1) * lines_per_feature
                        ):
                            prefetch(source + TILE_ROWS * stride + CACHE_LINE_BYTES * i)
                    if table_view.columns[feature].dtype == FLOAT32:
                        for i in range(size):
                            floats[i] = (<const float*>(source + i * stride))[0]
                    else:
                        read_values(&table_view.columns[feature], start, size, values)
                        for i in range(size):
                            floats[i] = <float>values[i]
                        for i in range(0 if self.is_rounded[feature] else size):
                            error = floats[i] - values[i]
                            if error < 0 or error > 0:
                                self.is_rounded[feature] = True
                    sort_keys = self.columns[feature].entries + start
                    for i in range(size):
                        sort_keys[i] = make_sort_key(floats[i])
                start += size

    def sort_features(self, Py_ssize_t start, Py_ssize_t end, scratch):
        """Sort the features `start:end`, after `assign_positions` and `transpose_rows`."""
        cdef const TableView* table_view = &self.table.view
        cdef Py_ssize_t i, j, size, n_rows = table_view.n_rows
        cdef Py_ssize_t batch_size = get_features_per_batch(table_view)
        cdef uint64_t* keys = <uint64_t*>get_data_pointer(scratch)
        cdef DistinctValues* distinct = <DistinctValues*>(keys + batch_size * n_rows)
        cdef const void* targets = get_data_pointer(self.targets)
        cdef const uint32_t* sort_keys
        cdef const uint32_t* positions = self.positions
        if table_view.layout == SPARSE_COLUMNS:
            return sort_sparse_features(self, start, end, scratch)
        while start < end:
            size = 0
            with nogil:
                while start < end and try_counting_sort(
                    self, start, targets, distinct, <uint16_t*>keys
                ):
                    start += 1
                size = min(end - start, batch_size)
                for j in range(size):
                    sort_keys = self.columns[start + j].entries
                    for i in range(n_rows):
                        keys[j * n_rows + i] = pack_key(sort_keys[i], positions, i)
            scratch[:size * n_rows].reshape(size, n_rows).sort()
            with nogil:
                for j in range(size):
                    unpack_keys(self, start + j, keys + j * n_rows)
            start += size

    def allocate_scratch(self):
        """Return one thread's `scratch` for `sort_features`."""
        n_keys = get_features_per_batch(&self.table.view) * self.table.view.n_rows
        return np.empty(n_keys + sizeof(DistinctValues) // 8, np.uint64)

    def release_entries(self):
        """Free all except the columns' counts."""
        self.is_consumed, self.order, self.entry_array = True, None, None
        self.keep_alive = self.keep_alive[:2]

    def check_unconsumed(self):
        if self.is_consumed:
            raise ValueError(
                "sorted_index was consumed by grow_tree(in_place=True); build a new SortedIndex."
            )

    def check_row_order(self):
        """Raise ValueError unless all columns have sorted entries that hold row indices."""
        self.check_unconsumed()
        if self.labels is not None or self.targets is not None:
            raise ValueError("sorted_index must be built with labels=None and targets=None.")

    def find_infinite_feature(self):
        """Return the first feature that has an infinite value, or None."""
        cdef const TableView* table_view = &self.table.view
        cdef const NodeColumn* column
        cdef Py_ssize_t feature, rank
        cdef uint32_t row
        for feature in range(table_view.n_features):
            column = &self.columns[feature]
            for rank in (0, column.n_known - 1) if column.n_known else ():
                if is_histogram(column):
                    histogram = get_histogram(column)
                    row = histogram.representative_rows[find_bin(histogram, rank)]
                else:
                    row = get_row_index(self.row_indices, column.entries[rank])
                if isinf(get_value(table_view, row, feature)):
                    return feature
        return None

    def count_missing(self):
        """Return each feature's number of missing values."""
        return np.array([
            self.columns[feature].n_entries - self.columns[feature].n_known
            for feature in range(self.table.view.n_features)
        ])


cdef sort_sparse_features(SortedIndex index, Py_ssize_t start, Py_ssize_t end, scratch):
    cdef const TableView* table_view = &index.table.view
    cdef uint64_t* keys = <uint64_t*>get_data_pointer(scratch)
    cdef NodeColumn* column
    cdef Py_ssize_t feature
    cdef int64_t i
    cdef double value
    cdef bint is_rounded
    for feature in range(start, end):
        column = &index.columns[feature]
        column.n_entries, is_rounded = 0, False
        for i in range(table_view.starts[feature], table_view.starts[feature + 1]):
            value = read_value(&table_view.stored, i)
            if value != 0:
                keys[column.n_entries] = pack_key(
                    make_sort_key(<float>value), index.positions, table_view.indices[i]
                )
                column.n_entries += 1
                column.n_negative += value < 0
                is_rounded |= value == value and <float>value != value
        if column.n_entries > 1:
            scratch[:column.n_entries].sort()
        index.is_rounded[feature] = is_rounded
        unpack_keys(index, feature, keys)
