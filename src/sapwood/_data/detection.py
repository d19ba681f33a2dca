"""Detect objects of other libraries without importing those libraries."""

import sys
from typing import Any


def has_type(value: Any, module_name: str, *class_names: str) -> bool:
    """Return whether `value` is an instance of one of the named classes of a module.

    If the module is not in `sys.modules`, then no such instance exists.
    """
    if (module := sys.modules.get(module_name)) is not None:
        for class_name in class_names:
            # The class is absent while another thread is importing the module.
            if isinstance(value, getattr(module, class_name, ())):
                return True
    return False


def is_sparse(value: Any) -> bool:
    """Return whether `value` is a SciPy sparse array or matrix."""
    return has_type(value, "scipy.sparse", "sparray", "spmatrix")


def has_masked_values(value: Any) -> bool:
    """Return whether `value` is a NumPy masked array with at least one masked element."""
    return has_type(value, "numpy.ma", "MaskedArray") and sys.modules["numpy.ma"].is_masked(value)


def is_series(value: Any) -> bool:
    """Return whether `value` is one column of pandas, polars or pyarrow."""
    return (
        has_type(value, "pandas", "Series", "Index")
        or has_type(value, "pandas.api.extensions", "ExtensionArray")
        or has_type(value, "polars", "Series")
        or has_type(value, "pyarrow", "Array", "ChunkedArray")
    )
