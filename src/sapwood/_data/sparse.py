"""Validate and convert SciPy sparse matrices without modifying the input."""

from typing import Any

import numpy as np

from sapwood._data.column import convert_to_table_dtype, make_dtype_error


def _check_compressed_matrix(X: Any) -> None:
    """Check a compressed matrix. SciPy's `check_format` mutates it; its kernels do not check."""
    n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        n_major, n_minor = n_major // X.blocksize[0], n_minor // X.blocksize[1]
    starts, indices = X.indptr, X.indices
    if not (
        starts.shape == (n_major + 1,)
        and indices.ndim == 1
        and X.data.ndim == (3 if X.format == "bsr" else 1)
        and starts.dtype.kind in "iu"
        and indices.dtype.kind in "iu"
        and starts[0] == 0
        and starts[-1] <= min(len(indices), len(X.data))
        and (starts[1:] >= starts[:-1]).all()
    ):
        raise ValueError("X is a sparse matrix whose indptr does not fit its shape and data.")
    indices = indices[: starts[-1]]
    if len(indices) and not (indices.min() >= 0 and indices.max() < n_minor):
        raise ValueError("X is a sparse matrix with indices outside its shape.")


def convert_to_canonical(X: Any, layout: str) -> Any:
    """Return X as "csc" or "csr", sorted and without duplicates, sharing memory if possible."""
    from scipy import sparse

    if X.dtype.kind not in "biuf" or X.dtype.itemsize > 8:
        raise make_dtype_error(X.dtype, "X")
    if X.format == "coo":
        X = sparse.coo_array((X.data, X.coords), X.shape)  # The constructor checks the indices.
    elif X.format not in ("csr", "csc", "bsr"):
        X = X.tocsr()
    if X.format != "coo":
        _check_compressed_matrix(X)
    X = X.asformat(layout)
    # A new matrix neither trusts nor sets the caller's flags, and normalizes the index dtypes.
    n_stored = X.indptr[-1]
    array_type = sparse.csc_array if layout == "csc" else sparse.csr_array
    data = convert_to_table_dtype(np.asarray(X.data[:n_stored]))
    X = array_type((data, X.indices[:n_stored], X.indptr), X.shape)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
