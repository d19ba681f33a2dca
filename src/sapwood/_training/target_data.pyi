from typing import Any

import numpy as np
from numpy.typing import NDArray

class TargetData:
    y: NDArray[Any]
    def __init__(
        self,
        criterion: str,
        y: NDArray[Any],
        n_classes: int = 0,
        directions: NDArray[np.int8] | None = None,
        exponent: float = 0.5,
    ) -> None: ...
    def scale_classes(self, scales: NDArray[np.float64]) -> None: ...
