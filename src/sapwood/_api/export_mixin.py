"""The methods that describe, draw and export a model.

Each imports its module when it is called, so that loading and predicting stay fast to import.
"""

from __future__ import annotations  # `inspect.signature` must not evaluate the lazy imports.

from typing import TYPE_CHECKING, Any

from sapwood._common.parameters import check_integer, check_optional_integer

if TYPE_CHECKING:
    from sapwood._describe.explain import Explanation
    from sapwood._describe.model import ModelDescription
    from sapwood._describe.rules import Rules


def _check_format(max_depth: int | None, digits: int | None) -> None:
    check_optional_integer("max_depth", max_depth, 0)
    check_optional_integer("digits", digits, 1)


class ExportMixin:
    """Descriptions and exports, for `Model` and for the estimators that hold one."""

    def _get_description(self) -> ModelDescription:
        raise NotImplementedError

    def to_text(self, *, max_depth: int | None = None, digits: int | None = None) -> str:
        """Return each tree as indented text, one line to a node, or a ruleset's rules.

        Parameters
        ----------
        max_depth : int, optional
            Leave out the nodes below this depth.
        digits : int, optional
            Round numbers to this many significant digits, keeping their whole part. By
            default a printed threshold separates the training rows exactly as the tree does.

        Returns
        -------
        str
        """
        _check_format(max_depth, digits)
        return self._get_description().format_text(max_depth, digits)

    def rules(self) -> Rules:
        """Return an if-then rule for each leaf, or the rules of a ruleset, tree after tree.

        A complete row meets exactly one rule of a tree. It may meet several rules of a ruleset, or
        none; `to_text` also gives the default class.

        Returns
        -------
        Rules
            A sequence that prints one rule to a line, and has a method `to_frame`. Each rule
            has `conditions`, `prediction`, `n_rows`, `support`, `confidence` and `leaf`.
        """
        return self._get_description().list_rules()

    def explain(self, row: Any) -> Explanation:
        """Return the conditions that one row meets on the way to its prediction.

        Parameters
        ----------
        row : mapping or sequence
            As for `predict_one`.

        Returns
        -------
        Explanation
            It prints each condition beside the row's value, and any surrogate or fraction
            used. It has `prediction`, `steps` and `leaves`; the last two are those of the first
            tree, and empty for a ruleset.
        """
        return self._get_description().explain_row(row)

    def plot(
        self,
        ax: Any = None,
        *,
        max_depth: int | None = None,
        highlight: Any = None,
        digits: int | None = 4,
    ) -> Any:
        """Draw the tree. Needs the extra `plot`.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default a new figure, of the size that the tree needs.
        max_depth : int, optional
            The depth at which to truncate the plot; by default the deepest that is readable.
        highlight : mapping or sequence, optional
            A row, as for `predict_one`, whose path is drawn in colour.
        digits : int or None, default=4
            As for `to_text`.

        Returns
        -------
        matplotlib Axes
        """
        _check_format(max_depth, digits)
        from sapwood._describe.plot import plot_tree

        description, highlighted_nodes = self._get_description(), set()
        if highlight is not None:
            steps = description.explain_row(highlight).steps
            highlighted_nodes = {0, *(step.node for step in steps)}
        return plot_tree(description.first_tree, ax, max_depth, digits, highlighted_nodes)

    def plot_importances(self, ax: Any = None, *, max_features: int = 20) -> Any:
        """Draw the feature importances as bars, largest first. Needs the extra `plot`.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        max_features : int, default=20
            The maximum number of bars.

        Returns
        -------
        matplotlib Axes
        """
        from sapwood._describe.charts import plot_importances

        check_integer("max_features", max_features, 1)
        description = self._get_description()
        importances = description.model.feature_importances
        return plot_importances(description.first_tree.columns, importances, ax, max_features)

    def to_dot(self, *, max_depth: int | None = None, digits: int | None = None) -> str:
        """Return the tree in Graphviz's DOT language.

        Parameters
        ----------
        max_depth, digits : int, optional
            As for `to_text`.

        Returns
        -------
        str
        """
        from sapwood._describe.dot import to_dot

        _check_format(max_depth, digits)
        return to_dot(self._get_description().first_tree, max_depth, digits)

    def to_dict(self) -> dict[str, Any]:
        """Return the model, exactly, as dicts and lists that `json.dumps` accepts.

        Returns
        -------
        dict
            With `columns`, `classes` for a classifier, and a flat list of `nodes`.
        """
        from sapwood._export.dictionary import to_dict

        return to_dict(self._get_description().first_tree)

    def to_sql(self, dialect: str) -> str:
        """Return a SQL expression that agrees with `predict`. Needs the extra `sql`.

        Parameters
        ----------
        dialect : {"duckdb", "sqlite", "postgres"}

        Returns
        -------
        str
            An expression over the training columns (`x0`, `x1`, ... if they had no names).
            For several targets, one for each, separated by commas.

        Raises
        ------
        ValueError
            If the dialect cannot express the model; the message says what.
        """
        from sapwood._export.sql import to_sql

        return to_sql(self._get_description().first_tree, dialect)

    def to_onnx(self) -> Any:
        """Return an ONNX model that agrees with `predict`. Needs the extra `onnx`.

        Returns
        -------
        onnx.ModelProto
            It has one input for each named column, or else the matrix `X`. Its outputs are
            `prediction` and, for a classifier, `probabilities`.

        Raises
        ------
        ValueError
            If ONNX cannot express the model; the message says what.
        """
        from sapwood._export.onnx_graph import to_onnx

        return to_onnx(self._get_description().first_tree)
