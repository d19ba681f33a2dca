"""One table in every supported dtype, memory layout and container."""

import numpy as np
import pandas as pd
from scipy import sparse


def iterate_layouts(X):
    """Yield X, which holds integers from 0 to 127 and possibly NaN, in other layouts."""
    dtypes = ["f2", "f4", "f8", "g", ">f4", ">f8", object]
    if not np.isnan(X).any():
        dtypes += ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4"]
    for dtype in dtypes:
        yield X.astype(dtype)
    for typed in X.astype("f4"), X, *([] if np.isnan(X).any() else [X.astype("i2")]):
        yield np.asfortranarray(typed)
        yield typed.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3]
        yield typed[::-1, ::-1].copy()[::-1, ::-1]
        yield np.frombuffer(b"\0" + typed.tobytes(), typed.dtype, offset=1).reshape(X.shape)
        yield sparse.csr_array(typed)
        yield sparse.csc_matrix(typed)
    yield X.tolist()
    yield np.ma.masked_array(np.nan_to_num(X), np.isnan(X))
    yield pd.DataFrame(X).astype({0: "f4", 1: "Int16"})
