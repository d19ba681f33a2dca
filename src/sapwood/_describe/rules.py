"""A tree as if-then rules."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from sapwood._describe.condition import OR_MISSING, Condition, find_unlisted_codes
from sapwood._describe.equation import Equation
from sapwood._describe.outputs import format_percentage, format_prediction
from sapwood._describe.tree import TreeDescription, format_count

Proviso = tuple[Condition, ...]
type _Branch = tuple[Condition, tuple[Proviso, ...]]


class Rule(NamedTuple):
    """One if-then rule. `str` formats it.

    Attributes
    ----------
    conditions : tuple of Condition
        All must be met. There is at most one for each column.
    prediction : object
        A class, a number or an equation; a list of them for several targets.
    n_rows : float
        The training rows that the rule covers.
    support : float
        Their fraction of the training weight.
    confidence : float or None
        The probability of the class; the lowest, for several targets. None for a number.
    leaf : int or None
        The rule's node in the tree.
    provisos : tuple of tuple of Condition
        One condition of each must also be met. They arise only where surrogates route a
        level that a split never saw.
    weight : float or None
        The weight of the covered rows, if ID3, C4.5 or C5.0 had sample weights or boosting.
    """

    conditions: tuple[Condition, ...]
    prediction: Any
    n_rows: float
    support: float
    confidence: float | None
    leaf: int | None = None
    provisos: tuple[Proviso, ...] = ()
    weight: float | None = None

    def _format_premise(self, formatter: Callable[[Condition], str]) -> str:
        parts = list(map(formatter, self.conditions))
        if len(parts) > 1 or self.provisos:
            parts = [f"({text})" if text.endswith(OR_MISSING) else text for text in parts]
            parts += [f"({' or '.join(map(formatter, proviso))})" for proviso in self.provisos]
        return " and ".join(parts) or "true"

    def __str__(self) -> str:
        return self._format_rule(str)

    def format(self, digits: int | None = None) -> str:
        """Format the rule, with thresholds rounded to `digits` if that is given."""
        return self._format_rule(lambda condition: condition.format(digits))

    def _format_rule(self, formatter: Callable[[Condition], str]) -> str:
        size, support = format_count(self.n_rows, self.weight), format_percentage(self.support)
        statistics = f"{size}, support {support}"
        if self.confidence is not None:
            statistics += f", confidence {format_percentage(self.confidence)}"
        premise = self._format_premise(formatter)
        return f"if {premise} then {format_prediction(self.prediction)}  [{statistics}]"


class Rules(tuple[Rule, ...]):
    """A sequence of rules, which prints one to a line."""

    def __repr__(self) -> str:
        formatter = cache(str)  # Adjacent rules share most of their conditions.
        return "\n".join(rule._format_rule(formatter) for rule in self)

    def to_frame(self, backend: Any = "pandas") -> Any:
        """Return a frame with one row for each rule.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"

        Returns
        -------
        frame
            With the columns `rule`, `prediction`, `n_rows`, `support`, `confidence` and `leaf`,
            and `weight` if a rule has one.
        """
        import narwhals as nw  # Its import takes longer than loading a model.

        predictions = [rule.prediction for rule in self]
        if any(isinstance(prediction, Equation) for prediction in predictions):
            predictions = list(map(str, predictions))
        formatter = cache(str)
        premises = [rule._format_premise(formatter) for rule in self]
        data = {"rule": premises, "prediction": predictions}
        for field in ("n_rows", "support", "confidence", "leaf"):
            data[field] = [getattr(rule, field) for rule in self]
        if any(rule.weight is not None for rule in self):
            data["weight"] = [rule.n_rows if rule.weight is None else rule.weight for rule in self]
        return nw.from_dict(data, backend=backend).to_native()


def merge_conditions(conditions: Iterable[Condition], into: Iterable[Condition] = ()) -> Proviso:
    """Return the conditions of `into`, then `conditions`, with those on one column merged."""
    by_column = {condition.column: condition for condition in into}
    for condition in conditions:
        previous = by_column.get(condition.column)
        by_column[condition.column] = condition if previous is None else previous.merge(condition)
    return tuple(by_column.values())


def _iterate_branches(description: TreeDescription, node: int) -> Iterator[_Branch]:
    """Yield each branch's condition and provisos, for a row without missing values."""
    tree, branches = description.tree, description.get_branches(node)
    unseen_levels = None if tree.surrogates is None else description.unseen_levels.get(node)
    surrogates = description.get_surrogates(node) if unseen_levels else []
    for branch, condition in enumerate(branches):
        if not (unseen_levels and surrogates):
            yield condition, ()
            continue
        # For each surrogate: an earlier test selects the branch, or this one does not exclude it.
        earlier_tests, provisos = [condition], []
        for test in surrogates:
            undecided_codes = find_unlisted_codes(test)
            is_last = not undecided_codes or test is surrogates[-1]
            allowed = test[branch]
            if not is_last or tree.missing[node] == branch:
                allowed = _add_levels(allowed, undecided_codes)
            provisos.append((*earlier_tests, allowed))
            if is_last:
                break
            earlier_tests.append(test[branch])
        yield _add_levels(condition, unseen_levels), tuple(provisos)


def _add_levels(condition: Condition, codes: Iterable[int]) -> Condition:
    if condition.codes is None:
        return condition
    return condition._replace(codes=tuple(sorted((*condition.codes, *codes))))


def build_rules(description: TreeDescription) -> Rules:
    """Return one rule for each leaf, from the first branch to the last."""
    rules, confidences = [], [output.confidences for output in description.class_outputs]
    stack: list[tuple[int, Proviso, tuple[Proviso, ...]]] = [(0, (), ())]
    while stack:
        node, conditions, provisos = stack.pop()
        if children := description.get_children(node):
            branches = list(zip(children, _iterate_branches(description, node), strict=True))
            for child, (condition, added) in reversed(branches):
                stack.append((child, merge_conditions([condition], conditions), provisos + added))
        else:
            confidence = min((by_node[node] for by_node in confidences), default=None)
            statistics = description.counts[node], description.get_fraction(node), confidence
            prediction, weight = description.get_prediction(node), description.display_weights[node]
            rules.append(Rule(conditions, prediction, *statistics, node, provisos, weight))
    return Rules(rules)
