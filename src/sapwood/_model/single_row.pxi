"""Route a single row through a tree."""


def find_leaf(TreePredictor predictor not None, RowEncoder encoder not None, row):
    """Return the leaf of `row`, a mapping or a sequence, or -1 if it needs fractional routing."""
    cdef Py_ssize_t feature, n_features = encoder.n_features
    cdef int32_t branch, node = 0
    cdef TableView table_view
    if n_features != predictor.n_features:
        raise ValueError("encoder does not have the tree's feature count.")
    # The scratch is per call, because encoding can release the GIL.
    cdef double* values = <double*>allocate(n_features * (sizeof(double) + sizeof(ColumnView)))
    table_view.layout, table_view.columns = COLUMNS, <ColumnView*>(values + n_features)
    try:
        encoder.encode_into(row, values)
        for feature in range(n_features):
            table_view.columns[feature] = ColumnView(<const char*>(values + feature), 0, FLOAT64)
        while predictor.view.left[node] >= 0:
            branch = select_branch(&predictor.view, node, &table_view, 0)
            if branch == ALL_BRANCHES:
                return -1
            node = predictor.view.left[node] + branch
        return node
    finally:
        free(values)


def select_row_branch(TreePredictor predictor not None, int32_t node, Table table not None):
    """Return the branch that row 0 of `table` takes at the internal `node`, or ALL_BRANCHES."""
    if table.view.n_features != predictor.n_features or table.view.n_rows == 0:
        raise ValueError("table must have a row, and the tree's feature count.")
    if not 0 <= node < predictor.n_nodes or predictor.view.left[node] < 0:
        raise ValueError(f"Node {node} is not an internal node.")
    return select_branch(&predictor.view, node, &table.view, 0)
