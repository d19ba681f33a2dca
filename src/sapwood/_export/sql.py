"""A model as one SQL expression."""

from collections import Counter, defaultdict
from functools import cache
from math import inf
from typing import Any

from sapwood._describe.condition import Condition, find_unlisted_codes
from sapwood._describe.equation import Equation, Term
from sapwood._describe.outputs import ClassOutput, TreeOutput
from sapwood._describe.tree import TreeDescription
from sapwood._export.dialects import DIALECTS, MAX_TERMS, Dialect, check_length
from sapwood._model.tree import ALL_BRANCHES

# SQLite's parser overflows at 19 nested CASEs; the rest is reserved for conditions and the query.
MAX_NESTING = 8


class _Expression(str):
    """A numeric SQL expression whose arithmetic operators build larger expressions."""

    dialect: Dialect

    @classmethod
    def create(cls, text: str, dialect: Dialect) -> _Expression:
        check_length(len(text))
        expression = cls(text)
        expression.dialect = dialect
        return expression

    def _join(self, operator: str, other: Any) -> _Expression:
        operand = other if isinstance(other, str) else self.dialect.format_float(float(other))
        return self.create(f"({self} {operator} {operand})", self.dialect)

    def __add__(self, other: Any) -> _Expression:
        return self._join("+", other)

    def __sub__(self, other: Any) -> _Expression:
        return self._join("-", other)

    def __mul__(self, other: Any) -> _Expression:
        return self._join("*", other)

    def __truediv__(self, other: Any) -> _Expression:
        return self._join("/", other)


class _SqlWriter:
    def __init__(self, description: TreeDescription, dialect: Dialect) -> None:
        self.description, self.dialect = description, dialect
        self.read_numeric = cache(dialect.read_numeric)

    def match_known(self, condition: Condition) -> str:
        """Return a predicate that a known value meets `condition`; NULL or false if missing."""
        column, low, high, _, _ = condition
        if (levels := condition.levels) is not None:
            return self.dialect.format_membership(column, levels) if levels else self.dialect.false
        if low.value > -inf:
            return f"{self.read_numeric(column)} > {self.dialect.format_float(low.value)}"
        return f"{self.read_numeric(column)} <= {self.dialect.format_float(high.value)}"

    def match_other(self, test: list[Condition], skipped: int) -> str:
        """Return a predicate that a known value takes a branch of `test` other than `skipped`."""
        others = [condition for branch, condition in enumerate(test) if branch != skipped]
        if test[0].codes is None:
            return self.match_known(others[0])
        codes = tuple(code for condition in others for code in condition.codes or ())
        return self.match_known(Condition(test[0].column, codes=codes))

    def match_condition(self, test: list[Condition], branch: int) -> str:
        """Return a predicate that is true if `test[branch]` is met, and else false or NULL."""
        if not test[branch].missing:
            return self.match_known(test[branch])
        if test[branch].codes is None:
            return f"COALESCE({self.match_known(test[branch])}, {self.dialect.true})"
        return f"NOT COALESCE({self.match_other(test, branch)}, {self.dialect.false})"

    def match_decision(self, test: list[Condition], branch: int) -> str:
        """Return a predicate that `test` selects `branch`; NULL if it cannot decide."""
        if test[0].codes is None:
            return self.match_known(test[branch])
        chosen, other = self.match_known(test[branch]), self.match_other(test, branch)
        true, false = self.dialect.true, self.dialect.false
        return f"CASE WHEN {chosen} THEN {true} WHEN {other} THEN {false} END"

    def match_branch(self, node: int, branches: list[Condition], branch: int) -> str:
        """Return a predicate that a row takes `branch` of a node without fractional routing."""
        if not (surrogates := self.description.get_surrogates(node)):
            return self.match_condition(branches, branch)
        decisions = ", ".join(self.match_decision(test, branch) for test in [branches, *surrogates])
        default = self.dialect.format_constant(self.description.tree.missing.item(node) == branch)
        return f"COALESCE({decisions}, {default})"

    def format_clamp(self, expression: str, bounds: Term | Equation) -> str:
        dialect = self.dialect
        if bounds.low > -inf:
            expression = f"{dialect.greatest}({expression}, {dialect.format_float(bounds.low)})"
        if bounds.high < inf:
            expression = f"{dialect.least}({expression}, {dialect.format_float(bounds.high)})"
        return expression

    def format_term(self, term: Term) -> str:
        format_float = self.dialect.format_float
        if isinstance(term.source, Condition):
            others = Condition(term.column, codes=find_unlisted_codes([term.source]))
            x = f"CASE WHEN {self.match_condition([term.source, others], 0)} THEN 1 ELSE 0 END"
        elif (levels := term.source.levels) is not None:
            tests = (self.dialect.format_membership(term.source, [level]) for level in levels)
            cases = " ".join(f"WHEN {test} THEN {code}" for code, test in enumerate(tests))
            x = f"CASE {cases} ELSE {format_float(term.fill)} END"
        else:
            x = f"COALESCE({self.read_numeric(term.source)}, {format_float(term.fill)})"
        x = self.format_clamp(x, term)
        if term.origin:
            x = f"({x} - {format_float(term.origin)})"
        return f"{format_float(term.slope)} * {x}"

    def format_leaf(self, prediction: Any) -> str:
        if not isinstance(prediction, Equation):
            return self.dialect.format_constant(prediction)
        if len(prediction.terms) > MAX_TERMS:
            raise ValueError(f"SQL cannot express an equation of over {MAX_TERMS} terms.")
        # In `predict`'s order, which sums each column's indicators separately and adds them last.
        addends = [self.dialect.format_float(prediction.intercept)]
        by_column = defaultdict[str, list[str]](list)
        for term in prediction.terms:
            is_indicator = isinstance(term.source, Condition)
            group = by_column[term.column.name] if is_indicator else addends
            group.append(self.format_term(term))
        addends += [f"({' + '.join(terms)})" for terms in by_column.values()]
        return self.format_clamp(" + ".join(addends), prediction)

    def format_tree(self, output: TreeOutput) -> str:
        """Format a tree in which every row reaches one leaf.

        A node's largest child needs no condition and no CASE of its own: it continues in its
        parent's, after the other children's WHENs. So nesting grows only with the logarithm of
        the size. Past MAX_NESTING, the WHENs of a subtree repeat its condition instead.
        """
        description = self.description
        if not description.get_children(0):
            return self.format_leaf(output.predictions[0])
        sizes = [1] * description.tree.node_count
        for node, parent in reversed(list(enumerate(description.tree.parent.tolist()))[1:]):
            sizes[parent] += sizes[node]
        lines = ["CASE"]
        stack: list[str | tuple[int, int, tuple[str, ...]]] = ["END", (0, 1, ())]
        while stack:
            if isinstance(item := stack.pop(), str):
                lines.append(item)
                continue
            node, nesting, guards = item
            indent = "  " * nesting
            if not (children := description.get_children(node)):
                head = f"WHEN {' AND '.join(guards)} THEN" if guards else "ELSE"
                lines.append(f"{indent}{head} {self.format_leaf(output.predictions[node])}")
                continue
            largest = max(reversed(children), key=sizes.__getitem__)
            stack.append((largest, nesting, guards))
            branches = description.get_branches(node)
            for child in reversed(children):
                if child == largest:
                    continue
                predicate = self.match_branch(node, branches, child - children.start)
                if sizes[child] == 1 or nesting == MAX_NESTING:
                    stack.append((child, nesting, (*guards, predicate)))
                else:
                    opening = f"{indent}WHEN {predicate} THEN CASE"
                    stack += [f"{indent}END", (child, nesting + 1, ()), opening]
        return "\n".join(lines)

    def format_factor(self, node: int, branches: list[Condition], branch: int) -> str:
        """Format the fraction of a row at `node` that takes `branch`."""
        description = self.description
        if description.tree.missing[node] != ALL_BRANCHES:
            return f"CASE WHEN {self.match_branch(node, branches, branch)} THEN 1 ELSE 0 END"
        cases = " ".join(
            f"WHEN {self.match_known(test[branch])} THEN 1 "
            f"WHEN {self.match_other(test, branch)} THEN 0"
            for test in [branches, *description.get_surrogates(node)]
        )
        fraction = description.get_fraction(description.get_children(node)[branch], node)
        return f"CASE {cases} ELSE {self.dialect.format_float(fraction)} END"

    def collect_paths(self) -> tuple[list[str], dict[int, tuple[int, ...]]]:
        """Return each branch's factor, and the factor indices on each leaf's path, in preorder."""
        description, factors, paths, n_steps = self.description, list[str](), {}, 0
        stack: list[tuple[int, tuple[int, ...]]] = [(0, ())]
        while stack:
            node, path = stack.pop()
            if not (children := description.get_children(node)):
                paths[node] = path
                continue
            check_length(n_steps := n_steps + (len(children) - 1) * (len(path) + 1) + 1)
            branches = description.get_branches(node)
            for branch, child in reversed(list(enumerate(children))):
                stack.append((child, (*path, len(factors))))
                factors.append(self.format_factor(node, branches, branch))
        return factors, paths

    def format_fractional_tree(self, output: ClassOutput) -> str:
        """Format a tree with fractional routing.

        Fractions are multiplied and leaves added in `predict`'s order, so that the sums are
        bit-identical and ties are broken identically.
        """
        (factors, paths), sums, n_characters, dialect = self.collect_paths(), [], 0, self.dialect
        for values in output.scorer.by_node.T.tolist():
            terms = [(path, values[leaf]) for leaf, path in paths.items() if values[leaf]]
            text = dialect.format_sum(factors, terms) if terms else dialect.format_constant(0.0)
            check_length(n_characters := n_characters + len(text))
            sums.append(_Expression.create(text, dialect))
        scores, labels = output.scorer.scores(sums), [*map(dialect.format_constant, output.labels)]
        check_length(2 * sum(map(len, scores)))
        return dialect.format_argmax(factors, scores, labels)


def to_sql(description: TreeDescription, dialect: str) -> str:
    """Return an expression for the prediction; for several targets, a list to select."""
    if not isinstance(dialect, str) or dialect.lower() not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}: {dialect!r}")
    description.check_single_tree("SQL")
    if description.has_fractional_routing and not description.class_outputs:
        raise ValueError("SQL cannot express fractional rows in a regression tree.")
    writer = _SqlWriter(description, DIALECTS[dialect.lower()]())
    if writer.dialect.ignores_case:
        names = [column.name for column in description.columns]
        counts = Counter(name.encode().lower() for name in names)
        if clashes := [name for name in names if counts[name.encode().lower()] > 1]:
            raise ValueError(f"{dialect} ignores case, so the columns {clashes} are ambiguous.")
    return ",\n".join(
        writer.format_fractional_tree(output)
        if description.has_fractional_routing and isinstance(output, ClassOutput)
        else writer.format_tree(output)
        for output in description.outputs
    )
