"""A model as an ONNX graph: encode the inputs, find the leaf, gather its prediction."""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._common.extras import import_extra
from sapwood._data.schema import Kind
from sapwood._describe.column import ColumnFormatter
from sapwood._describe.outputs import ClassOutput, RegressionOutput
from sapwood._describe.tree import TreeDescription
from sapwood._model.tree import LEAF

_ML = "ai.onnx.ml"
_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6


class _GraphBuilder:
    """Collects operators, and names their results so that none clashes with a column."""

    def __init__(self, reserved_names: Sequence[str]) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.reserved_names = set(reserved_names)
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result: str = attributes.pop("result", f"{operator}_{len(self.nodes)}")
        while result in self.reserved_names:
            result += "_"
        for key, item in attributes.items():
            if isinstance(item, np.ndarray):
                attributes[key] = self.onnx.numpy_helper.from_array(item)
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [result], **attributes))
        return result

    def add_constant(self, value: Any) -> str:
        return self.add_node("Constant", value=np.asarray(value))

    def add_cast(self, name: str, dtype: Any) -> str:
        tensor_type = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add_node("Cast", name, to=tensor_type)

    def declare_tensor(self, declarations: list[Any], name: str, dtype: Any, *shape: int) -> str:
        tensor_type = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        value_info = self.onnx.helper.make_tensor_value_info(name, tensor_type, ["n_rows", *shape])
        declarations.append(value_info)
        return name

    def add_output(self, name: str, by_leaf: NDArray[Any], leaves: str) -> None:
        result = self.add_node("Gather", self.add_constant(by_leaf), leaves, result=name)
        self.declare_tensor(self.outputs, result, by_leaf.dtype, *by_leaf.shape[1:])

    def build_model(self) -> Any:
        helper = self.onnx.helper
        graph = helper.make_graph(self.nodes, "sapwood", self.inputs, self.outputs)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
        options = {"opset_imports": opsets, "ir_version": 10, "producer_name": "sapwood"}
        return helper.make_model(graph, **options)


def _get_input_dtype(column: ColumnFormatter) -> Any:
    """Return the input dtype of `column`: float64 if that represents its values exactly."""
    levels = column.levels or ()
    if all(isinstance(level, int | float) and float(level) == level for level in levels):
        return np.float64
    fits_int64 = all(isinstance(level, int) and -(2**63) <= level < 2**63 for level in levels)
    return np.int64 if fits_int64 else object


def _encode_input(graph: _GraphBuilder, column: ColumnFormatter, source: str, dtype: Any) -> str:
    """Encode the input `source` as the doubles that the tree compares."""
    input_dtype = _get_input_dtype(column)
    if dtype != input_dtype:
        source = graph.add_cast(source, input_dtype)
    if column.kind is Kind.BOOLEAN or not column.levels:
        return source
    levels = list(map(str, column.levels)) if input_dtype is object else column.levels
    keys = np.array(levels, input_dtype)
    if len(set(keys.tolist())) < len(keys):
        raise ValueError(f"ONNX cannot express {column.name!r}: two levels have the same text.")
    if column.matches_as_float32:
        source = graph.add_cast(graph.add_cast(source, np.float32), np.float64)
        keys = keys.astype(np.float32).astype(np.float64)
    codes = np.arange(len(keys), dtype=np.float64)
    tensors = {"keys_tensor": keys, "values_tensor": codes, "default_tensor": np.array([nan])}
    return graph.add_node("LabelEncoder", source, domain=_ML, **tensors)


def _read_inputs(graph: _GraphBuilder, description: TreeDescription) -> str:
    """Declare the inputs, and return them as one matrix of doubles."""
    types = [_get_input_dtype(column) for column in description.columns]
    if description.schema.names is None:
        dtype = np.float64 if set(types) == {np.float64} else object
        matrix = graph.declare_tensor(graph.inputs, "X", dtype, len(types))
        if not any(column.levels for column in description.columns):
            return matrix
        types = [dtype] * len(types)
        indices = map(graph.add_constant, range(len(types)))
        sources = [graph.add_node("Gather", matrix, index, axis=1) for index in indices]
    elif "" in description.schema.names:
        raise ValueError("ONNX cannot name the column ''.")
    else:
        named = zip(description.schema.names, types, strict=True)
        sources = [graph.declare_tensor(graph.inputs, name, dtype) for name, dtype in named]
    column_shape = graph.add_constant([-1, 1])
    inputs = zip(description.columns, sources, types, strict=True)
    encoded = (_encode_input(graph, column, source, dtype) for column, source, dtype in inputs)
    columns = [graph.add_node("Reshape", values, column_shape) for values in encoded]
    return graph.add_node("Concat", *columns, axis=1)


def _find_leaves(
    graph: _GraphBuilder, description: TreeDescription, matrix: str, leaves: NDArray[np.intp]
) -> str:
    """Return each row's index into `leaves`.

    A categorical split becomes a chain of membership tests, which ends in the branch for
    missing values.
    """
    tree = description.tree
    internal = np.flatnonzero(tree.left != LEAF)
    lengths = (tree.right - tree.left)[internal]
    onnx_ids = np.zeros(tree.node_count, np.intp)
    onnx_ids[leaves], onnx_ids[internal] = np.arange(len(leaves)), np.cumsum(lengths) - lengths
    targets = list(zip(onnx_ids.tolist(), (tree.left == LEAF).tolist(), strict=True))
    tests: list[tuple[Any, ...]] = []
    members: list[float] = []
    for node in internal.tolist():
        children, feature = description.get_children(node), tree.feature.item(node)
        threshold, missing = tree.threshold.item(node), tree.missing.item(node)
        if threshold == threshold:
            low, high = targets[children[0]], targets[children[1]]
            tests.append((_BRANCH_LEQ, feature, threshold, missing == 0, *low, *high))
            continue
        branches = list(zip(children, description.get_branches(node), strict=True))
        del branches[missing]
        for child, condition in branches:
            is_last = child == branches[-1][0]
            fallback = targets[children[missing]] if is_last else (len(tests) + 1, False)
            tests.append((_BRANCH_MEMBER, feature, 0.0, False, *targets[child], *fallback))
            members += [*(condition.codes or [-1]), nan]
    tests = tests or [(_BRANCH_LEQ, 0, 0.0, False, 0, True, 0, True)]
    modes, features, splits, *fields = zip(*tests, strict=True)
    keys = "missing_value_tracks_true", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"
    result = graph.add_node(
        "TreeEnsemble",
        matrix,
        domain=_ML,
        n_targets=1,
        tree_roots=[0],
        nodes_modes=np.array(modes, np.uint8),
        nodes_featureids=features,
        nodes_splits=np.array(splits),
        membership_values=np.array(members, np.float64) if members else None,
        leaf_targetids=[0] * len(leaves),
        leaf_weights=np.arange(len(leaves), dtype=np.float64),
        **{f"nodes_{key}": list(map(int, x)) for key, x in zip(keys, fields, strict=True)},
    )
    return graph.add_node("Reshape", graph.add_cast(result, np.int64), graph.add_constant([-1]))


def _encode_labels(output: ClassOutput) -> NDArray[Any]:
    if all(isinstance(label, int | float) for label in output.labels):
        return np.array(output.labels)
    return np.array(list(map(str, output.labels)), object)


def _check_exportable(description: TreeDescription) -> None:
    description.check_single_tree("ONNX")
    if description.has_fractional_routing:
        raise ValueError("ONNX cannot express fractional rows for missing values; use to_sql.")
    if description.tree.surrogates is not None and len(description.tree.surrogates.feature):
        raise ValueError("ONNX cannot express surrogate splits; use to_sql, or missing='learn'.")
    if description.has_equations:
        raise ValueError("ONNX cannot express M5's leaf equations; use to_sql.")


def to_onnx(description: TreeDescription) -> Any:
    """Return an `onnx.ModelProto` with outputs `prediction` and, for classes, `probabilities`."""
    _check_exportable(description)
    graph = _GraphBuilder(description.schema.names or ["X"])
    leaves = np.flatnonzero(description.tree.left == LEAF)
    leaf_indices = _find_leaves(graph, description, _read_inputs(graph, description), leaves)
    for target, output in enumerate(description.outputs):
        suffix = f"_{target}" if len(description.outputs) > 1 else ""
        if isinstance(output, RegressionOutput):
            graph.add_output("prediction" + suffix, output.values[leaves], leaf_indices)
        else:
            labels = _encode_labels(output)[output.decisions[leaves]]
            graph.add_output("prediction" + suffix, labels, leaf_indices)
            graph.add_output("probabilities" + suffix, output.probabilities[leaves], leaf_indices)
    return graph.build_model()
