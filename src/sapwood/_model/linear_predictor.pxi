"""Evaluate the linear models in the leaves of a model tree."""

cdef enum:
    TILE_ROWS = 136  # An odd number of cache lines, so that columns do not evict each other.


cdef struct Term:
    double slope
    double low
    double high
    double origin
    Py_ssize_t offset  # Of its input's column in a tile.


cdef struct StepFunction:
    # A leaf's indicator terms on one categorical feature, as `count` steps in order of rank.
    Py_ssize_t start
    Py_ssize_t count
    Py_ssize_t offset


TERM = np.dtype([(name, "f8") for name in ("slope", "low", "high", "origin")] + [("offset", "p")])


@cython.final
cdef class LinearLeafPredictor:
    """Validated `LeafModels`, packed for prediction. It is thread-safe."""

    cdef object keep_alive
    cdef const Term* terms
    cdef const int64_t* start
    cdef const StepFunction* functions
    cdef const int64_t* function_start
    cdef const double* min_ranks  # By step: its lowest rank.
    cdef const double* step_values  # By step: the cumulative sum of the slopes.
    cdef const double* intercept
    cdef const double* output_bounds  # NULL if the result is not clamped.
    cdef const int32_t* input_features  # The `n_inputs` features that some model reads.
    cdef const double* fill
    cdef const int64_t* rank_start
    cdef const int32_t* ranks
    cdef Py_ssize_t n_inputs, n_features

    def __cinit__(self, models):
        features, inputs = np.unique(models.feature, return_inverse=True)
        is_step = np.diff(models.inputs.start)[models.feature] > 0
        linear = np.flatnonzero(~is_step)
        terms, start = np.empty(len(linear), TERM), linear.searchsorted(models.start).astype("i8")
        for name in "slope", "low", "high", "origin":
            terms[name] = getattr(models, name)[linear]
        terms["offset"] = inputs[linear] * TILE_ROWS
        self.keep_alive = [models, terms, start, features]
        self.terms, self.start = <Term*>get_data_pointer(terms), <int64_t*>get_data_pointer(start)
        if is_step.any():
            self.build_step_functions(models, np.flatnonzero(is_step), inputs)
        self.intercept = <double*>get_data_pointer(models.intercept)
        self.output_bounds = <double*>get_data_pointer(models.output_bounds)
        self.input_features, self.n_inputs = <int32_t*>get_data_pointer(features), len(features)
        self.fill = <double*>get_data_pointer(models.inputs.fill)
        self.n_features = len(models.inputs.fill)
        self.rank_start = <int64_t*>get_data_pointer(models.inputs.start)
        self.ranks = <int32_t*>get_data_pointer(models.inputs.ranks)

    cdef build_step_functions(self, models, steps, inputs):
        leaf = models.start.searchsorted(steps, "right") - 1
        steps = steps[np.lexsort((models.high[steps], inputs[steps], leaf))]
        starts = np.flatnonzero(np.diff(leaf, prepend=-1) | np.diff(inputs[steps], prepend=-1))
        counts = np.diff(starts, append=len(steps))
        functions = np.empty((len(starts), 3), np.intp)
        functions.T[:] = starts, counts, inputs[steps[starts]] * TILE_ROWS
        start = leaf[starts].searchsorted(np.arange(len(models.start))).astype("i8")
        min_ranks = models.high[steps]
        cdef double[::1] step_values = models.slope[steps]
        self.keep_alive += functions, start, min_ranks, step_values
        self.functions = <StepFunction*>get_data_pointer(functions)
        self.function_start = <int64_t*>get_data_pointer(start)
        self.min_ranks, self.step_values = <double*>get_data_pointer(min_ranks), &step_values[0]
        cdef Py_ssize_t step
        cdef StepFunction function
        for function in self.functions[:len(functions)]:
            for step in range(function.start + 1, function.start + function.count):
                step_values[step] += step_values[step - 1]

    cdef void read_inputs(
        self, const TableView* table, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t count,
        double* inputs,
    ) noexcept nogil:
        cdef const int32_t* ranks = self.ranks + self.rank_start[feature]
        cdef Py_ssize_t i, n_levels = self.rank_start[feature + 1] - self.rank_start[feature]
        cdef double fill = self.fill[feature]
        read_feature_values(table, feature, start, count, inputs)
        if n_levels:
            for i in range(count):
                inputs[i] = ranks[<int32_t>inputs[i]] if 0 <= inputs[i] < n_levels else fill
        else:
            for i in range(count):
                inputs[i] = inputs[i] if inputs[i] == inputs[i] else fill

    cdef inline double evaluate_step_function(
        self, StepFunction function, double rank
    ) noexcept nogil:
        cdef Py_ssize_t half
        while function.count > 1:
            half = function.count >> 1
            function.start += half if self.min_ranks[function.start + half] <= rank else 0
            function.count -= half
        return self.step_values[function.start] * (self.min_ranks[function.start] <= rank)

    cdef inline double evaluate_leaf(self, Py_ssize_t leaf, const double* inputs) noexcept nogil:
        cdef double x, total = self.intercept[leaf]
        cdef const Term* term
        cdef int64_t index
        for index in range(self.start[leaf], self.start[leaf + 1]):
            term = &self.terms[index]
            x = inputs[term.offset]
            x = x if x > term.low else term.low
            x = x if x < term.high else term.high
            total += term.slope * (x - term.origin)
        if self.functions != NULL:
            for index in range(self.function_start[leaf], self.function_start[leaf + 1]):
                total += self.evaluate_step_function(
                    self.functions[index], inputs[self.functions[index].offset]
                )
        if self.output_bounds != NULL:
            total = min(max(total, self.output_bounds[2 * leaf]), self.output_bounds[2 * leaf + 1])
        return total

    def evaluate(self, Table table, Py_ssize_t start, leaves, predictions):
        """Fill the contiguous `predictions` for the rows from `start` on, given their `leaves`."""
        if table.view.n_features != self.n_features:
            raise ValueError("table does not have the feature count of the linear models.")
        cdef const Py_ssize_t* leaf_data = <Py_ssize_t*>get_data_pointer(leaves)
        cdef double* out = <double*>get_data_pointer(predictions)
        cdef Py_ssize_t i, input_index, count, n_done = 0, n_rows = len(leaves)
        cdef double* tile = <double*>allocate(self.n_inputs * TILE_ROWS * sizeof(double))
        with nogil:
            while n_done < n_rows:
                count = min(n_rows - n_done, <Py_ssize_t>TILE_ROWS)
                for input_index in range(self.n_inputs):
                    self.read_inputs(
                        &table.view, self.input_features[input_index], start + n_done, count,
                        tile + input_index * TILE_ROWS,
                    )
                for i in range(count):
                    out[n_done + i] = self.evaluate_leaf(leaf_data[n_done + i], tile + i)
                n_done += count
        free(tile)
