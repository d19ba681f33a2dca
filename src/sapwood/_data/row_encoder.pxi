"""Encode a single row without building a frame."""

cdef object empty = np.empty, ndarray = np.ndarray


cdef inline double encode_value(RowEncoder encoder, Py_ssize_t feature, value) except? -1:
    cdef FeatureReader reader = <FeatureReader>encoder.readers[feature]
    if type(value) is float and reader.accepts_any_number:
        return value
    cdef double number = reader.read(value)
    if number != number and value is not None and encoder.is_tested[feature]:
        reader.check_spelling(value)
    return number


cdef class RowEncoder:
    """Encodes single rows by the rules of `encode_with_schema`, whose parameters it shares."""

    def __cinit__(self, schema, str estimator_name, is_tested=None, readers=None):
        if readers is None:
            readers = build_feature_readers(schema)
        self.schema, self.estimator_name, self.names = schema, estimator_name, schema.names
        self.n_features = len(schema.features)
        self.readers = [<FeatureReader?>readers[feature] for feature in range(self.n_features)]
        self.is_tested = [True] * self.n_features if is_tested is None else is_tested.tolist()

    def encode(self, row):
        """Return `row`, a mapping or a sequence, as a float64 array by feature."""
        numbers = empty(self.n_features)
        self.encode_into(row, <double*>get_data_pointer(numbers))
        return numbers

    cdef int encode_into(self, row, double* out) except -1:
        """Write the `n_features` encoded values of `row` to `out`."""
        cdef Py_ssize_t feature
        cdef PyObject* value
        if type(row) is dict and self.names is not None:
            for feature in range(self.n_features):
                value = PyDict_GetItemWithError(row, self.names[feature])
                if value == NULL:
                    break
                out[feature] = encode_value(self, feature, <object>value)
            else:
                return 0
        cdef list values = self.get_values(row)
        for feature in range(self.n_features):
            out[feature] = encode_value(self, feature, values[feature])
        return 0

    cpdef list get_values(self, row):
        """Return a row's `n_features` values in the order of the features."""
        cdef list values
        cdef bint is_mapping
        if type(row) is list or type(row) is tuple:
            values = list(row)
        elif isinstance(row, ndarray) and row.ndim == 1:
            # `tolist` would turn nanoseconds into plain integers.
            values = list(row) if row.dtype.kind in "mM" else row.tolist()
        elif (labels := get_row_labels(row)) is not None:
            is_mapping = not isinstance(row, Sequence) and hasattr(row, "items")
            values = [pair[1] for pair in row.items()] if is_mapping else list(row)
            indices = match_columns(labels, self.schema, self.estimator_name, not is_mapping)
            return [values[index] for index in indices]
        elif isinstance(row, Sequence) and not isinstance(row, (str, bytes)):
            values = list(row)
        else:
            raise TypeError(
                f"A row must be a mapping or a one-dimensional sequence, got {type(row).__name__}."
            )
        if len(values) != self.n_features:
            check_column_count(len(values), self.schema, self.estimator_name)
        return values
