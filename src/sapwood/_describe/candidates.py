"""The candidate splits of a node, as a table."""

from typing import Any, NamedTuple

from sapwood._describe.condition import Condition
from sapwood._describe.thresholds import format_number

_STATISTICS = ("impurity", "loss", "gain", "price", "split_information", "gain_ratio")


class Candidate(NamedTuple):
    """One candidate split of a node. Impurities use the model's criterion.

    Attributes
    ----------
    column : str
    threshold : float
        `x <= threshold` takes the first branch; NaN for a split of unordered levels.
    branches : tuple of Condition
    weights : tuple of float
        By branch; without weights, the number of rows. Under fractional routing or
        surrogates, rows with missing values are excluded from these, from `impurity` and `loss`.
    impurity : float
        The weighted mean of the branches' entropy, Gini index or squared error.
    loss : float
        `impurity` times the branches' weight; under squared error, the SSE.
    gain : float
        The reduction in loss, divided by the node's total weight.
    price : float
        The penalty subtracted from `gain` when columns are compared: C4.5's and C5.0's MDL
        penalty, the `level_penalty`, or M5's discount for an unbalanced split.
    split_information : float
        The entropy of the branches' weights in bits, with excluded rows as one more branch.
    gain_ratio : float
        `(gain - price) / split_information`.
    """

    column: str
    threshold: float
    branches: tuple[Condition, ...]
    weights: tuple[float, ...]
    impurity: float
    loss: float
    gain: float
    price: float
    split_information: float
    gain_ratio: float

    def format_split(self, max_levels: int | None = None) -> str:
        """Format the first condition of a binary split, or else the number of branches."""
        if len(self.branches) == 2:
            return self.branches[0].format(max_levels=max_levels)
        return f"{self.branches[0].column.label} ({len(self.branches)} branches)"


class Candidates(tuple[Candidate, ...]):
    """Candidates, best first. They print as a table, without `price` if it is 0 in all."""

    __slots__ = ()

    def __repr__(self) -> str:
        names = [n for n in _STATISTICS if n != "price" or any(split.price for split in self)]
        rows = [["split", *names]] + [
            [split.format_split(6), *(format_number(getattr(split, name), 5) for name in names)]
            for split in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
            for row in rows
        )

    def to_frame(self, backend: Any = "pandas") -> Any:
        """Return a frame with a row for each candidate: its split as text, and its statistics.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"

        Returns
        -------
        A frame of that library.
        """
        import narwhals as nw  # Its import takes longer than loading a model.

        columns: dict[str, list[Any]] = {
            "column": [split.column for split in self],
            "split": [split.format_split() for split in self],
        }
        for name in "threshold", *_STATISTICS:
            columns[name] = [getattr(split, name) for split in self]
        return nw.from_dict(columns, backend=backend).to_native()
