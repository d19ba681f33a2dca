"""`candidate_splits`."""

from numpy.typing import ArrayLike

from sapwood._algorithms.candidates import NodeCandidates, find_feature_index
from sapwood._common.parameters import check_integer
from sapwood._common.threads import Pool, get_n_threads
from sapwood._data.alignment import warn_if_misaligned
from sapwood._data.table import Table
from sapwood._describe.candidates import Candidates
from sapwood._estimators.base import BaseTreeEstimator


def candidate_splits(
    model: BaseTreeEstimator,
    X: ArrayLike,
    y: ArrayLike,
    node: int = 0,
    feature: str | int | None = None,
    sample_weight: ArrayLike | None = None,
) -> Candidates:
    """Return each column's best split at a node, or every split of one column.

    Parameters
    ----------
    model : fitted estimator
        Any of sapwood's trees. Its criterion and its limits on a branch's size apply; its
        stopping rules and random draws do not.
    X, y
        Rows as for `fit`; usually the training rows. The tree routes them to the node.
    node : int, default=0
        A node of `model.tree_`, which may be a leaf.
    feature : str or int, optional
        A column's name or position. All of its splits are listed, however small their branches.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    Candidates
        A sequence, best first, that prints as a table and has a method `to_frame`. A column
        without a split that the algorithm allows is left out.
    """
    if not isinstance(model, BaseTreeEstimator):
        raise TypeError(f"model must be one of sapwood's trees, not a {type(model).__name__}.")
    fitted_model = model._get_model()
    table = fitted_model._encode_table(X)
    warn_if_misaligned(X, y=y, sample_weight=sample_weight)
    node = check_integer("node", node, 0, fitted_model.tree.node_count - 1)
    feature_index = None if feature is None else find_feature_index(feature, fitted_model.schema)
    if table.is_sparse:
        table = Table(table.data.tocsc())
    n_values = table.n_rows * table.n_features
    with Pool(get_n_threads(model.n_jobs, n_values), n_values) as pool:
        inputs = model._make_training_inputs(table, y, sample_weight, pool)
        node_candidates = NodeCandidates(fitted_model, node, inputs, pool)
    return node_candidates.rank_candidates(feature_index)
