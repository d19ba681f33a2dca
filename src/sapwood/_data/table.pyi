from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

DTYPES: dict[np.dtype[Any], int]

class Table:
    data: Any
    n_levels: NDArray[np.int32]
    n_rows: int
    n_features: int
    is_sparse: bool
    def __init__(self, data: Any, n_levels: ArrayLike | None = None) -> None: ...
    def get_column(self, feature: int) -> NDArray[Any]: ...
    def to_row_layout(self) -> Table: ...
    def copy(self) -> Table: ...
    def take(self, rows: NDArray[Any] | slice) -> Table: ...
