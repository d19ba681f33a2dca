"""Fit a linear model in every node of a grown tree, in postorder, and prune by their errors.

A node's model may use the terms that its subtree splits on. Rows are read only for a *tile root*:
a leaf, or the root of a subtree of at most TILE_ROWS rows. Nodes below it compute the moments of
their own few terms. It computes those of all terms, so its ancestors only merge their children's.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from sapwood._common.buffers cimport ByteBuffer, append_bytes, free_buffers
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer, prefetch
from sapwood._data.table cimport MATRIX, Table, TableView, get_value
from sapwood._pruning.linear_leaves.least_squares cimport (
    Moments, Regression, compute_moments, count_packed, fit_regression, merge_moments,
)

import numpy as np

cdef enum:
    TILE_ROWS = 32  # Enough to amortize the cost of a merge, and few enough to stay in cache.


cdef struct Term:
    # `scale * (clamp(x, low, high) - origin)`, for a feature's x.
    double low
    double high
    double origin
    double scale
    Py_ssize_t feature


cdef struct Slope:
    int32_t node
    int32_t term
    double slope
    double explained  # Its part of the sum of squares that the model explains.


TERM = np.dtype([(name, "f8") for name in ("low", "high", "origin", "scale")] + [("feature", "p")])
SLOPE = np.dtype([("node", "i4"), ("term", "i4"), ("slope", "f8"), ("explained", "f8")])


cdef struct SubtreeError:
    # Of a subtree after pruning.
    double error
    Py_ssize_t n_parameters
    size_t slope_offset  # The byte offset of its coefficients in `LinearModelFitter.slopes`.


cdef inline double estimate_error(const SubtreeError* pruned, double n) noexcept nogil:
    """Return the RMS error times M5's penalty, for total weight `n` and `v` parameters."""
    cdef double v = pruned.n_parameters
    cdef double penalty = (n + 2 * v) / (n - v) if n > v * (1 + 1e-10) else 10.0
    return sqrt(pruned.error / n) * penalty


cdef class LinearFitContext:
    """The state that all threads share. They fill `intercept` and `is_split`, by node.

    `node_terms` holds the index in `terms` of each node's split, and `leaves` each row's leaf.
    A node where `is_forced_leaf` is set becomes a leaf. If `should_prune`, so does one whose
    model's estimated error is at most its subtree's, or below `min_error`.
    """

    cdef const TableView* table
    cdef const double* y
    cdef const double* weights
    cdef const int32_t* left
    cdef const int32_t* n_rows
    cdef const int32_t* node_terms
    cdef const uint8_t* is_forced_leaf
    cdef const uint8_t* cancel_flag
    cdef const Term* terms
    cdef int32_t* node_start
    cdef int32_t* row_order
    cdef double* node_intercept
    cdef uint8_t* node_is_split
    cdef Py_ssize_t n_terms, depth
    cdef double max_slope, min_error
    cdef bint should_prune
    cdef object keep_alive
    cdef readonly object start  # By node: the index of its first row in `order`.
    cdef readonly object order
    cdef readonly object intercept
    cdef readonly object is_split

    def __cinit__(
        self, Table table, y, weights, tree, leaves, terms, node_terms, is_forced_leaf, cancel_flag,
        *, max_slope, min_error, should_prune,
    ):
        self.keep_alive = table, y, weights, tree, terms, node_terms, is_forced_leaf, cancel_flag
        self.table, self.y = &table.view, <double*>get_data_pointer(y)
        self.weights = <double*>get_data_pointer(weights)
        self.terms = <Term*>get_data_pointer(terms)
        self.left = <int32_t*>get_data_pointer(tree.left)
        self.n_rows = <int32_t*>get_data_pointer(tree.n_node_samples)
        self.node_terms = <int32_t*>get_data_pointer(node_terms)
        self.is_forced_leaf = <uint8_t*>get_data_pointer(is_forced_leaf)
        self.cancel_flag = <uint8_t*>get_data_pointer(cancel_flag)
        self.n_terms, self.depth = len(terms), tree.max_depth
        self.max_slope, self.min_error, self.should_prune = max_slope, min_error, should_prune
        self.start, self.order = np.zeros(tree.node_count, np.int32), np.empty(len(y), np.int32)
        self.intercept, self.is_split = np.empty(tree.node_count), np.zeros(tree.node_count, bool)
        self.node_start = <int32_t*>get_data_pointer(self.start)
        self.row_order = <int32_t*>get_data_pointer(self.order)
        self.node_intercept = <double*>get_data_pointer(self.intercept)
        self.node_is_split = <uint8_t*>get_data_pointer(self.is_split)
        cursor_array = np.zeros(tree.node_count, np.int32)
        cdef int32_t* cursors = <int32_t*>get_data_pointer(cursor_array)
        cdef const Py_ssize_t* row_leaves = <Py_ssize_t*>get_data_pointer(leaves)
        cdef int32_t row, node, child, n_nodes = tree.node_count
        with nogil:
            for node in range(n_nodes):
                child = self.left[node]
                if child >= 0:
                    self.node_start[child] = self.node_start[node]
                    self.node_start[child + 1] = self.node_start[node] + self.n_rows[child]
                cursors[node] = self.node_start[node]
            for row in range(self.table.n_rows):
                self.row_order[cursors[row_leaves[row]]] = row
                cursors[row_leaves[row]] += 1


cdef class Subtree:
    """A fitted subtree. `slopes` lists the coefficients of the nodes that remain."""

    cdef SubtreeError pruned
    cdef double weight
    cdef object moments, is_term_used
    cdef readonly object slopes


@cython.final
cdef class LinearModelFitter:
    """One thread's scratch. A fitted subtree stays on a stack until its sibling is fitted."""

    cdef LinearFitContext context
    cdef Py_ssize_t width, stack_size, n_moments
    cdef list arrays
    cdef ByteBuffer slopes  # Of Slope.
    cdef SubtreeError* errors  # By stacked subtree.
    cdef uint8_t* is_term_used  # By stacked subtree and term.
    cdef Moments* moments  # By stacked subtree that is not below a tile root.
    cdef int32_t* path
    cdef int32_t* eligible
    cdef double* tile  # The rows of the current tile root, from `tile_start` on.
    cdef double* tile_weights
    cdef Py_ssize_t tile_start
    cdef double* subtile  # A subset of the tile's rows and columns.
    cdef Moments subtile_moments
    cdef Regression fit

    cdef void* allocate(self, Py_ssize_t count, Py_ssize_t size) except NULL:
        self.arrays.append(np.empty(count * size + 1, np.uint8))
        return get_data_pointer(self.arrays[len(self.arrays) - 1])

    cdef int allocate_moments(self, Moments* moments, Py_ssize_t width) except -1:
        moments.means = <double*>self.allocate(width + count_packed(width), 8)
        moments.width, moments.products = width, moments.means + width
        return 0

    def __cinit__(self, LinearFitContext context):
        cdef Py_ssize_t i, width = context.n_terms + 1, max_stack_size = context.depth + 3
        self.context, self.width, self.arrays = context, width, []
        self.errors = <SubtreeError*>self.allocate(max_stack_size, sizeof(SubtreeError))
        self.is_term_used = <uint8_t*>self.allocate(max_stack_size, width)
        self.moments = <Moments*>self.allocate(max_stack_size, sizeof(Moments))
        for i in range(max_stack_size):
            self.moments[i].means = NULL
        self.path = <int32_t*>self.allocate(2 * max_stack_size, 4)
        self.eligible = <int32_t*>self.allocate(width, 4)
        self.tile = <double*>self.allocate((TILE_ROWS + 3) * width, 8)
        self.tile_weights = <double*>self.allocate(TILE_ROWS, 8)
        self.subtile = <double*>self.allocate((TILE_ROWS + 3) * TILE_ROWS, 8)
        self.allocate_moments(&self.subtile_moments, TILE_ROWS)
        self.fit.matrix = <double*>self.allocate(count_packed(width) + 4 * width, 8)
        self.fit.pivots = self.fit.matrix + count_packed(width)
        self.fit.scales, self.fit.slopes = self.fit.pivots + width, self.fit.pivots + 2 * width
        self.fit.squared_slopes = self.fit.pivots + 3 * width
        self.fit.columns = <int32_t*>self.allocate(width, 4)

    def __dealloc__(self):
        free_buffers(&self.slopes, 1)

    cdef Moments* push_moments(self) except NULL nogil:
        cdef Moments* moments = &self.moments[self.n_moments]
        if moments.means == NULL:
            with gil:
                self.allocate_moments(moments, self.width)
        self.n_moments += 1
        return moments

    cdef void merge_top_moments(self) noexcept nogil:
        self.n_moments -= 1
        cdef Moments* top = &self.moments[self.n_moments]
        merge_moments(top - 1, top, self.fit.pivots)

    cdef void read_rows(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef const TableView* table = self.context.table
        cdef const int32_t* rows = self.context.row_order + start
        cdef Py_ssize_t i, j, width = self.width
        cdef const Term* term
        cdef double x
        # Prefetch the rows that probably form the next tile.
        for i in range(count, min(2 * count, table.n_rows - start)):
            prefetch(self.context.y + rows[i])
            if table.layout == MATRIX:
                prefetch(table.columns[0].data + rows[i] * table.stored.stride)
                prefetch(table.columns[table.n_features - 1].data + rows[i] * table.stored.stride)
        for j in range(width - 1):
            term = &self.context.terms[j]
            for i in range(count):
                x = min(max(get_value(table, rows[i], term.feature), term.low), term.high)
                self.tile[i * width + j] = term.scale * (x - term.origin)
        for i in range(count):
            self.tile[i * width + width - 1] = self.context.y[rows[i]]
            self.tile_weights[i] = self.context.weights[rows[i]] if self.context.weights else 1.0
        self.tile_start = start

    cdef int push_tile_moments(self, Py_ssize_t count) except -1 nogil:
        compute_moments(self.tile, self.tile_weights, count, self.push_moments(), self.fit.pivots)
        return 0

    cdef int push_leaf_moments(self, int32_t leaf) except -1 nogil:
        cdef Py_ssize_t count, n_done = 0, n_rows = self.context.n_rows[leaf]
        while n_done == 0 or n_done < n_rows and not is_cancelled(self.context.cancel_flag):
            count = min(n_rows - n_done, <Py_ssize_t>TILE_ROWS)
            self.read_rows(self.context.node_start[leaf] + n_done, count)
            self.push_tile_moments(count)
            if n_done:
                self.merge_top_moments()
            n_done += count
        return 0

    cdef void compute_subtile_moments(self, int32_t node, Py_ssize_t n_eligible) noexcept nogil:
        """Below a tile root a node has fewer splits than rows, so its terms fit in `subtile`."""
        cdef Py_ssize_t i, j, first = self.context.node_start[node] - self.tile_start
        cdef const double* row
        self.eligible[n_eligible] = <int32_t>self.width - 1
        self.subtile_moments.width = n_eligible + 1
        for i in range(self.context.n_rows[node]):
            row = self.tile + (first + i) * self.width
            for j in range(n_eligible + 1):
                self.subtile[i * (n_eligible + 1) + j] = row[self.eligible[j]]
        compute_moments(
            self.subtile, self.tile_weights + first, self.context.n_rows[node],
            &self.subtile_moments, self.fit.pivots,
        )

    cdef Py_ssize_t list_eligible(self, int32_t node) noexcept nogil:
        """Replace the children of `node` by it on the stack, and list its eligible terms."""
        cdef Py_ssize_t j, n_eligible = 0, width = self.width
        cdef uint8_t* is_term_used = self.is_term_used + self.stack_size * width
        cdef int32_t* eligible = self.eligible
        if self.context.left[node] < 0:
            for j in range(width):
                is_term_used[j] = False
            self.stack_size += 1
            return 0
        self.stack_size -= 1
        is_term_used -= 2 * width
        is_term_used[self.context.node_terms[node]] = True
        for j in range(width):
            is_term_used[j] |= is_term_used[width + j]
            eligible[n_eligible] = <int32_t>j
            n_eligible += is_term_used[j]
        return n_eligible

    cdef int fit_node(self, int32_t node, bint is_in_tile) except -1 nogil:
        """Fit the model of `node`, whose children are fitted, and decide whether to prune it."""
        cdef Py_ssize_t j, n_eligible = self.list_eligible(node)
        cdef const Moments* moments = &self.subtile_moments
        cdef Regression* fit = &self.fit
        cdef bint is_better
        if is_in_tile:
            self.compute_subtile_moments(node, n_eligible)
        else:
            moments = &self.moments[self.n_moments - 1]
        for j in range(n_eligible):
            fit.columns[j] = <int32_t>j if is_in_tile else self.eligible[j]
        fit.n_slopes = n_eligible
        fit_regression(fit, moments, self.context.max_slope, self.context.cancel_flag)
        self.context.node_intercept[node] = fit.intercept
        cdef SubtreeError* pruned = &self.errors[self.stack_size - 1]
        cdef SubtreeError as_leaf = SubtreeError(fit.error, fit.n_slopes + 1, self.slopes.size)
        cdef double error = estimate_error(&as_leaf, moments.weight), squared_total = 1e-300
        if self.context.left[node] >= 0:
            as_leaf.slope_offset = pruned.slope_offset
            pruned.error += pruned[1].error
            pruned.n_parameters += pruned[1].n_parameters + 1
            is_better = (
                error <= estimate_error(pruned, moments.weight) or error < self.context.min_error
            )
            self.context.node_is_split[node] = not (
                self.context.is_forced_leaf[node] or self.context.should_prune and is_better
            )
        if not self.context.node_is_split[node]:
            pruned[0], self.slopes.size = as_leaf, as_leaf.slope_offset
        cdef Slope* slopes = <Slope*>append_bytes(&self.slopes, fit.n_slopes * sizeof(Slope))
        cdef double explained = moments.products[count_packed(moments.width) - 1] - fit.error
        for j in range(fit.n_slopes):
            squared_total += fit.squared_slopes[j]
        for j in range(fit.n_slopes):
            slopes[j] = Slope(
                node, self.eligible[fit.columns[j]] if is_in_tile else fit.columns[j],
                fit.slopes[j], explained * (fit.squared_slopes[j] / squared_total),
            )
        return 0

    cdef int fit_in_postorder(self, int32_t root) except -1 nogil:
        cdef const int32_t* left = self.context.left
        cdef const int32_t* n_rows = self.context.n_rows
        cdef int32_t node, tile_root = -1
        cdef Py_ssize_t path_size = 1
        self.path[0] = root  # A node is stored as itself until it is entered, then as ~node.
        while path_size and not is_cancelled(self.context.cancel_flag):
            node = self.path[path_size - 1]
            if node >= 0:
                self.path[path_size - 1] = ~node
                if tile_root < 0 and n_rows[node] <= TILE_ROWS:
                    tile_root = node
                    self.read_rows(self.context.node_start[node], n_rows[node])
                if left[node] >= 0:
                    self.path[path_size], self.path[path_size + 1] = left[node] + 1, left[node]
                    path_size += 2
                continue
            node, path_size = ~node, path_size - 1
            if node == tile_root:
                self.push_tile_moments(n_rows[node])
                tile_root = -1
            elif tile_root < 0 and left[node] < 0:
                self.push_leaf_moments(node)
            elif tile_root < 0:
                self.merge_top_moments()
            self.fit_node(node, tile_root >= 0)
        return 0

    cdef int push_subtree(self, Subtree subtree) except -1:
        cdef Moments* moments = self.push_moments()
        moments.weight = subtree.weight
        memcpy(moments.means, get_data_pointer(subtree.moments), subtree.moments.nbytes)
        cdef uint8_t* is_term_used = self.is_term_used + self.stack_size * self.width
        memcpy(is_term_used, get_data_pointer(subtree.is_term_used), self.width)
        self.errors[self.stack_size] = subtree.pruned
        self.stack_size += 1
        cdef size_t n_bytes = subtree.slopes.nbytes
        memcpy(append_bytes(&self.slopes, n_bytes), get_data_pointer(subtree.slopes), n_bytes)
        return 0

    cdef Subtree build_result(self):
        if is_cancelled(self.context.cancel_flag):
            raise InterruptedError("The fit was cancelled.")
        cdef Subtree subtree = Subtree.__new__(Subtree)
        subtree.pruned, subtree.weight = self.errors[0], self.moments[0].weight
        subtree.moments = np.empty(self.width + count_packed(self.width))
        memcpy(get_data_pointer(subtree.moments), self.moments[0].means, subtree.moments.nbytes)
        subtree.is_term_used = self.is_term_used[:self.width]
        subtree.slopes = np.empty(self.slopes.size // sizeof(Slope), SLOPE)
        memcpy(get_data_pointer(subtree.slopes), self.slopes.data, self.slopes.size)
        return subtree


def fit_subtree(LinearFitContext context, int32_t node, list children):
    """Return the fitted subtree of `node`. `children` holds both children's, or is empty.

    The result is the same either way, unless the node `is_single_tile`.
    """
    cdef LinearModelFitter fitter = LinearModelFitter(context)
    for child in children:
        fitter.push_subtree(child)
    with nogil:
        if fitter.stack_size:
            fitter.merge_top_moments()
            fitter.fit_node(node, False)
        else:
            fitter.fit_in_postorder(node)
    return fitter.build_result()


def is_single_tile(LinearFitContext context, int32_t node):
    return context.left[node] < 0 or context.n_rows[node] <= TILE_ROWS
