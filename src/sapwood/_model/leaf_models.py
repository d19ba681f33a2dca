"""The linear equations in a model tree's leaves, as flat, read-only arrays."""

from dataclasses import dataclass

from sapwood._model.tree import Floats, Ints, Offsets, ReadOnlyArrays


@dataclass(frozen=True, eq=False)
class Inputs(ReadOnlyArrays):
    """How each column becomes a number that is never missing: a level's rank, or its own value.

    Feature j has the `ranks` `start[j]:start[j + 1]`, by level; only a categorical one has any.
    """

    fill: Floats  # By feature: the imputed value.
    start: Offsets
    ranks: Ints

    def get_ranks(self, feature: int) -> Ints:
        """Return the rank of each level of a column."""
        return self.ranks[self.start[feature] : self.start[feature + 1]]


@dataclass(frozen=True, eq=False)
class LeafModels(ReadOnlyArrays):
    """An intercept for each node, and for a leaf the terms `start[n]:start[n + 1]`.

    A term is `slope * (clamp(x, low, high) - origin)`, where x is its feature's input. On a
    category it is an indicator of rank k or more: `origin` and `low` are k - 1, and `high` is k.
    """

    inputs: Inputs
    intercept: Floats
    start: Offsets
    feature: Ints
    slope: Floats
    low: Floats
    high: Floats
    origin: Floats
    importance: Floats  # By feature: its fraction of the variance that the model explains.
    output_bounds: Floats | None = None  # By node: the lowest and the highest prediction.
