"""The progress bar that `verbose=True` shows."""

import math
import threading
from typing import Any, Self

import numpy as np

# Sorting a table takes about as long as growing to this depth (bench: large, fit). A fully grown
# tree takes as long as 1.5 times the depth of a balanced one.
_DEPTH_PER_SORT = 8
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"


class Progress:
    """A bar for the length of a `with` block that sorts `n_sorts` times and grows `n_trees`.

    Work is counted in trees, and any thread may report it. `n_rows` and `max_depth` only say how
    a tree compares with a sort. Work that is skipped, as after early stopping, is added when the
    block ends.
    """

    def __init__(
        self,
        verbose: Any = False,
        n_rows: int = 2,
        max_depth: int | None = None,
        *,
        n_trees: float = 1,
        n_sorts: float = 1,
    ) -> None:
        if not isinstance(verbose, int | np.bool_ | np.integer):
            raise ValueError(
                f"The 'verbose' parameter must be True or False. Got {verbose!r} instead."
            )
        self.is_shown = bool(verbose)
        self._trees_per_sort = _DEPTH_PER_SORT / min(
            1.5 * math.log2(max(n_rows, 2)), max_depth or math.inf
        )
        self._total_trees = n_trees + n_sorts * self._trees_per_sort
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self.is_shown:
            from tqdm.auto import tqdm  # Importing it takes longer than a small fit.

            self._bar = tqdm(total=1.0, desc="Fitting", bar_format=_FORMAT, miniters=0, smoothing=0)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._bar is not None:
            if error_type is None:
                self._bar.n = 1.0
            self._bar.close()

    def advance(self, n_trees: float) -> None:
        """Report as much work as growing `n_trees`, which may be a fraction."""
        if self._bar is not None:
            with self._lock:
                self._bar.update(min(n_trees / self._total_trees, 1.0 - self._bar.n))

    def advance_sort(self, fraction: float) -> None:
        """Report a fraction of one sort."""
        self.advance(fraction * self._trees_per_sort)
