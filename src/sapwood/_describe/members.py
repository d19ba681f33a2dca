"""Describe one member of a model: a tree or a ruleset."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sapwood._data.table import Table
from sapwood._describe import text
from sapwood._describe.condition import Condition, make_threshold_conditions
from sapwood._describe.explain import Explanation, explain_row
from sapwood._describe.outputs import format_percentage, format_prediction
from sapwood._describe.rules import Rule, Rules, build_rules, merge_conditions
from sapwood._describe.thresholds import Threshold
from sapwood._describe.tree import TreeDescription
from sapwood._model.classifiers import make_voting_predictor
from sapwood._model.decision import DecisionRule
from sapwood._model.member import Member
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.outputs import Output
from sapwood._model.ruleset import Conditions
from sapwood._model.tree import Floats


@dataclass(frozen=True, eq=False)
class MemberDescription:
    """A member, the description of its tree, and the model's decision rule."""

    member: Member
    description: TreeDescription
    decision_rule: DecisionRule | None

    @cached_property
    def _tree_predictor(self) -> TreePredictor:
        return TreePredictor(self.member.tree)

    @cached_property
    def _vote_output(self) -> Output:
        assert self.decision_rule is not None
        return make_voting_predictor(self.member, self.decision_rule).vote_output

    def _get_label(self, class_index: int) -> Any:
        return self.description.class_outputs[0].labels[class_index]

    @cached_property
    def _thresholds(self) -> dict[tuple[int, float], Threshold]:
        """The tree's thresholds by feature and value; the rules' bounds are copies of them."""
        nodes = np.flatnonzero((features := self.member.tree.feature) >= 0).tolist()
        pairs = ((features.item(node), self.description.get_threshold(node)) for node in nodes)
        return {(feature, threshold.value): threshold for feature, threshold in pairs}

    def _make_condition(self, conditions: Conditions, index: int) -> Condition:
        column, levels = self.description.columns[conditions.feature.item(index)], conditions.levels
        if codes := levels.code[slice(*levels.start[index : index + 2])].tolist():
            return Condition(column, codes=tuple(codes))
        low, high = (
            self._thresholds.get((column.position, bound), Threshold(bound))
            for bound in (conditions.low.item(index), conditions.high.item(index))
        )
        above_low = make_threshold_conditions(column, low)[1]
        return above_low.merge(make_threshold_conditions(column, high)[0])

    @cached_property
    def rules(self) -> Rules:
        """The ruleset's rules, or else one for each leaf."""
        if (ruleset := self.member.ruleset) is None:
            return build_rules(self.description)
        rules, start = [], ruleset.start.tolist()
        total_weight, weight_unit = self.description.get_weight(0), self.description.weight_unit
        for i, cover in enumerate(ruleset.cover.tolist()):
            indices = range(*start[i : i + 2])
            conditions = (self._make_condition(ruleset.conditions, j) for j in indices)
            n_rows, weight = cover, None
            if ruleset.n_rows is not None:
                n_rows, weight = ruleset.n_rows.item(i), cover * (weight_unit or 1.0)
            statistics = n_rows, cover / total_weight, ruleset.vote.item(i) / 1000
            label = self._get_label(ruleset.label.item(i))
            rules.append(Rule(merge_conditions(conditions), label, *statistics, weight=weight))
        return Rules(rules)

    def _format_default(self) -> str:
        assert self.member.ruleset is not None
        return f"otherwise {format_prediction(self._get_label(self.member.ruleset.default))}"

    def format_text(self, max_depth: int | None, digits: int | None) -> str:
        """Format the tree or the rules as text."""
        if self.member.ruleset is None:
            return text.to_text(self.description, max_depth, digits)
        return "\n".join([*(rule.format(digits) for rule in self.rules), self._format_default()])

    def explain(self, values: Floats, is_voter: bool) -> Explanation:
        """Explain an encoded row, with `prediction` unset. If `is_voter`, append the vote."""
        if self.member.ruleset is None:
            result = explain_row(self.description, self._tree_predictor, values)
        else:
            matches = [
                str(rule)
                for rule in self.rules
                if all(part.holds(values.item(part.column.position)) for part in rule.conditions)
            ]
            result = Explanation(None, (), {}, tuple(matches or [self._format_default()]))
        if not is_voter:
            return result
        [[index, confidence]] = self._vote_output.compute_block(Table(values[None]), 0, 1).tolist()
        label = format_prediction(self._get_label(int(index)))
        vote = f"vote: {label} ({format_percentage(confidence)})"
        return replace(result, lines=(*result.lines, vote))
