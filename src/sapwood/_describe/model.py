"""Describe a whole model, member by member."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from sapwood._describe.explain import Explanation
from sapwood._describe.leaf_models import build_equations
from sapwood._describe.members import MemberDescription
from sapwood._describe.outputs import ClassOutput, ClassScorer, RegressionOutput, TreeOutput
from sapwood._describe.rules import Rules
from sapwood._describe.tree import TreeDescription
from sapwood._model.classifiers import SmoothedTreePredictor, TreeClassPredictor
from sapwood._model.member import Member
from sapwood._model.model import BaseModel


def _describe_outputs(model: BaseModel, member: Member) -> tuple[TreeOutput, ...]:
    """Return what the nodes of a member's tree predict, for each output."""
    tree, rule = member.tree, model.decision_rule
    if rule is None:
        if member.leaf_models is None:
            return tuple(map(RegressionOutput, tree.value[:, :, 0].T))
        equations = partial(build_equations, member.leaf_models, tree, model.schema)
        return (RegressionOutput(tree.value[:, 0, 0], equations),)
    predictor = (SmoothedTreePredictor if rule.is_c50 else TreeClassPredictor)(tree, rule)
    probabilities = predictor.compute_probabilities(predictor.node_values)
    decisions, outputs = predictor.select_classes(predictor.node_values), []
    for output, classes in enumerate(rule.classes):
        by_class = probabilities[:, output, : len(classes)]
        by_node = predictor.node_values if rule.is_c50 else by_class
        scorer = ClassScorer(by_node, predictor.compute_scores)
        outputs.append(ClassOutput(classes, by_class, decisions[:, output], scorer))
    return tuple(outputs)


def _join_members(sections: list[list[str]]) -> list[str]:
    if len(sections) == 1:
        return sections[0]
    return [
        line
        for trial_number, lines in enumerate(sections, 1)
        for line in (f"trial {trial_number}:", *("    " + line for line in lines))
    ]


class ModelDescription:
    """The descriptions of a model's members."""

    def __init__(self, model: BaseModel) -> None:
        self.model = model

    def _describe_tree(self, member: Member) -> TreeDescription:
        weight_unit = self.model.weight_unit
        if weight_unit is None and member is not self.model.members[0]:
            weight_unit = 1.0  # Boosting has reweighted the rows.
        outputs = _describe_outputs(self.model, member)
        return TreeDescription(
            member.tree, self.model.schema, outputs, bands=member.bands, weight_unit=weight_unit
        )

    @cached_property
    def members(self) -> list[MemberDescription]:
        return [
            MemberDescription(member, self._describe_tree(member), self.model.decision_rule)
            for member in self.model.members
        ]

    @cached_property
    def first_tree(self) -> TreeDescription:
        """The first member's tree, for the plots and exports that show a single tree."""
        first, component = self.model.members[0], None
        if len(self.model.members) > 1:
            component = "boosting"
        elif first.ruleset is not None:
            component = "a ruleset"
        elif first.bands is not None:
            component = "fuzzy thresholds"
        tree = self.members[0].description
        return tree if component is None else replace(tree, unsupported_component=component)

    def format_text(self, max_depth: int | None, digits: int | None) -> str:
        """Return each member's tree as indented text, or its rules one to a line."""
        if len(self.members) == 1:
            return self.members[0].format_text(max_depth, digits)
        sections = [member.format_text(max_depth, digits).split("\n") for member in self.members]
        return "\n".join(_join_members(sections))

    def list_rules(self) -> Rules:
        """Return the rules of all members."""
        return Rules(chain.from_iterable(member.rules for member in self.members))

    def explain_row(self, row: Any) -> Explanation:
        """Return the first member's explanation of `row`, with the lines of all members."""
        values, is_voter = self.model._row_encoder.encode(row), len(self.members) > 1
        explanations = [member.explain(values, is_voter) for member in self.members]
        lines = _join_members([list(member.lines) for member in explanations])
        return replace(explanations[0], prediction=self.model.predict_one(row), lines=tuple(lines))
