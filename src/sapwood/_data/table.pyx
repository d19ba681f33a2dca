"""`Table`, the input of all kernels. It references the caller's arrays without a copy."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from sapwood._common.memory cimport allocate, get_data_pointer

import numpy as np

# Keyed by dtype, so that only native byte order matches.
DTYPES = {
    np.dtype(name): code
    for name, code in [
        ("float32", FLOAT32), ("float64", FLOAT64), ("bool", UINT8),
        ("int8", INT8), ("int16", INT16), ("int32", INT32), ("int64", INT64),
        ("uint8", UINT8), ("uint16", UINT16), ("uint32", UINT32), ("uint64", UINT64),
    ]
}


cdef ColumnView make_column_view(object array) except *:
    """Return a view of the first axis of `array`, which the caller must keep alive."""
    return ColumnView(<const char*>get_data_pointer(array), array.strides[0], DTYPES[array.dtype])


cdef class Table:
    """Numbers by row and feature, with NaN for a missing value.

    `data` is a 2-D array, a list of 1-D arrays, or a CSC or CSR matrix in canonical format;
    arrays are aligned and have one of `DTYPES`. A categorical value is its level code.
    `n_levels` is the level count of each unordered categorical feature, and 0 for the others.
    """

    def __cinit__(self, data, n_levels=None):
        cdef Py_ssize_t feature, column_stride
        cdef TableView* view = &self.view
        self.data = data
        if isinstance(data, list):
            view.layout = COLUMNS
            view.n_rows, view.n_features = len(data[0]), len(data)
            view.columns = <ColumnView*>allocate(view.n_features * sizeof(ColumnView))
            for feature in range(view.n_features):
                if data[feature].shape != (view.n_rows,):
                    raise ValueError("The columns of X differ in length.")
                view.columns[feature] = make_column_view(data[feature])
        elif isinstance(data, np.ndarray):
            view.layout = MATRIX
            view.n_rows, view.n_features = data.shape
            column_stride = data.strides[1]
            view.columns = <ColumnView*>allocate(view.n_features * sizeof(ColumnView))
            view.stored = make_column_view(data)
            for feature in range(view.n_features):
                view.columns[feature] = view.stored
                view.columns[feature].data += feature * column_stride
        else:
            view.layout = SPARSE_COLUMNS if data.format == "csc" else SPARSE_ROWS
            view.n_rows, view.n_features = data.shape
            indices = np.ascontiguousarray(data.indices, np.int32)
            starts = np.ascontiguousarray(data.indptr, np.int64)
            self.index_arrays = indices, starts
            view.stored = make_column_view(data.data)
            view.indices = <const int32_t*>get_data_pointer(indices)
            view.starts = <const int64_t*>get_data_pointer(starts)
        if n_levels is None:
            self.n_levels = np.zeros(view.n_features, np.int32)
        else:
            self.n_levels = np.array(n_levels, np.int32).reshape(view.n_features)
        view.n_levels = <const int32_t*>get_data_pointer(self.n_levels)

    def __dealloc__(self):
        free(self.view.columns)

    @property
    def n_rows(self):
        return self.view.n_rows

    @property
    def n_features(self):
        return self.view.n_features

    @property
    def is_sparse(self):
        return self.view.layout > COLUMNS

    def get_column(self, Py_ssize_t feature):
        """Return one feature as a dense 1-D array; a view where the table is dense."""
        if self.view.layout == COLUMNS:
            return self.data[feature]
        if self.view.layout == MATRIX:
            return self.data[:, feature]
        return self.data[:, [feature]].toarray().ravel()

    def to_row_layout(self):
        """Return the table in a layout with row access: CSC is converted to CSR."""
        return Table(self.data.tocsr()) if self.view.layout == SPARSE_COLUMNS else self

    def copy(self):
        """Return a table that shares no memory with the caller's."""
        if self.view.layout == COLUMNS:
            return Table([column.copy() for column in self.data], self.n_levels)
        return Table(self.data.copy() if self.is_sparse else self.data.copy("K"), self.n_levels)

    def take(self, rows):
        """Return a table of `rows`, which are indices, a mask or a slice."""
        if self.view.layout == COLUMNS:
            return Table([column[rows] for column in self.data], self.n_levels)
        data = self.data[rows]
        if self.is_sparse:
            data.sort_indices()
        return Table(data, self.n_levels)
