"""A model as plain dicts and lists that round-trip through strict JSON."""

from math import inf, isfinite
from typing import Any

from sapwood._describe.column import ColumnFormatter
from sapwood._describe.condition import Condition
from sapwood._describe.equation import Equation, Term
from sapwood._describe.outputs import TreeOutput
from sapwood._describe.tree import TreeDescription
from sapwood._model.tree import ALL_BRANCHES


def _encode_value(value: Any) -> Any:
    """Return a level or class unchanged if JSON has its type, and otherwise as text."""
    is_native = isinstance(value, str | int) or (isinstance(value, float) and isfinite(value))
    return value if is_native else str(value)


def _encode_column(column: ColumnFormatter) -> dict[str, Any]:
    result: dict[str, Any] = {"name": column.name, "kind": column.kind.value}
    if column.levels is not None:
        result["levels"] = list(map(_encode_value, column.levels))
    if column.matches_as_float32:
        result["match_as"] = "float32"
    if column.time_zone is not None:
        result["time_zone"] = column.time_zone
    return result


def _encode_condition(condition: Condition) -> dict[str, Any]:
    result: dict[str, Any] = {"column": condition.column.name}
    if (levels := condition.levels) is not None:
        result["levels"] = list(map(_encode_value, levels))
    elif condition.low.value == inf:
        result["levels"] = []  # No known value.
    elif condition.low.value > -inf:
        result["above"] = condition.low.value
    elif condition.high.value < inf:
        result["at_most"] = condition.high.value
    result["missing"] = condition.missing
    return result


def _make_bounds(clamped: Term | Equation) -> dict[str, float | None]:
    low, high = (bound if isfinite(bound) else None for bound in (clamped.low, clamped.high))
    return {"low": low, "high": high}


def _encode_term(term: Term) -> dict[str, Any]:
    result: dict[str, Any]
    if isinstance(term.source, Condition):
        result = {"condition": _encode_condition(term.source)}
    else:
        result = {"column": term.source.name, "fill": term.fill}
    return result | {"slope": term.slope, **_make_bounds(term), "origin": term.origin}


def _encode_prediction(output: TreeOutput, node: int) -> Any:
    result = output.predictions[node]
    if isinstance(result, Equation):
        terms = list(map(_encode_term, result.terms))
        return {"intercept": result.intercept, "terms": terms} | _make_bounds(result)
    return _encode_value(result)


def _unwrap_single(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def to_dict(description: TreeDescription) -> dict[str, Any]:
    """Return the columns, the classes and a flat list of nodes; nesting is independent of depth."""
    description.check_single_tree("to_dict")
    nodes, classifiers = [], description.class_outputs
    for node, n_rows in enumerate(description.tree.n_node_samples.tolist()):
        entry = {"id": node, "n_rows": n_rows, "weight": description.get_weight(node)}
        predictions = [_encode_prediction(output, node) for output in description.outputs]
        entry["prediction"] = _unwrap_single(predictions)
        if classifiers:
            probabilities = [output.probabilities[node].tolist() for output in classifiers]
            entry["probabilities"] = _unwrap_single(probabilities)
        if children := description.get_children(node):
            missing = description.tree.missing.item(node)
            tests = [description.get_branches(node), *description.get_surrogates(node)]
            entry["children"] = list(children)
            entry["tests"] = [list(map(_encode_condition, test)) for test in tests]
            entry["default"] = None if missing == ALL_BRANCHES else children[missing]
        nodes.append(entry)
    result: dict[str, Any] = {"columns": list(map(_encode_column, description.columns))}
    if classifiers:
        classes = [list(map(_encode_value, output.labels)) for output in classifiers]
        result["classes"] = _unwrap_single(classes)
    return result | {"nodes": nodes}
