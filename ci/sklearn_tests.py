"""Run the installed scikit-learn's own tree tests on sapwood's classes.

A test may fail only if a table in docs/scikit-learn.md names it. Arguments go to pytest.
"""

import os
import re
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from functools import partialmethod
from pathlib import Path

import pytest
import sklearn.ensemble  # Imported before patching, so that its forests keep their own trees.
import sklearn.tree

from sapwood import CARTClassifier, CARTRegressor
from sapwood._data.read import encode_with_schema
from sapwood._data.schema import Feature, Schema
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.outputs import make_leaf_index_output
from sapwood._model.paths import build_path_matrix
from sapwood._model.tree import Tree

DOCS_PATH = Path(__file__).resolve().parents[1] / "docs" / "scikit-learn.md"
MODULES = ["sklearn.tree.tests.test_tree", "sklearn.tree.tests.test_monotonic_tree"]


class InstanceCounter:
    """Counts instances, to identify the tests that never create a sapwood estimator."""

    n_instances = 0

    def __new__(cls, *_, **__):
        InstanceCounter.n_instances += 1
        return super().__new__(cls)


class DecisionTreeClassifier(InstanceCounter, CARTClassifier):
    pass


class DecisionTreeRegressor(InstanceCounter, CARTRegressor):
    pass


class ExtraTreeClassifier(DecisionTreeClassifier):
    __init__ = partialmethod(CARTClassifier.__init__, splitter="random", max_features="sqrt")


class ExtraTreeRegressor(DecisionTreeRegressor):
    __init__ = partialmethod(CARTRegressor.__init__, splitter="random", max_features=1.0)


def find_leaves(tree, X):
    table = encode_with_schema(X, Schema((Feature(),) * tree.n_features), "Tree")
    return make_leaf_index_output(TreePredictor(tree)).compute(table, 1)


class ExpectedFailurePlugin:
    """A pytest plugin that marks the tests named in `expected_failures` as xfail."""

    def __init__(self, expected_failures):
        self.expected_failures = expected_failures
        self.n_xfailed = Counter()
        self.n_passed = Counter()

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not re.search("RandomForest|ExtraTrees", item.name)]
        for item in items:
            for name in self.expected_failures & {item.name, item.originalname}:
                item.add_marker(pytest.mark.xfail(reason=name))

    def pytest_runtest_setup(self):
        InstanceCounter.n_instances = 0

    def pytest_runtest_logreport(self, report):
        if report.skipped and hasattr(report, "wasxfail"):
            self.n_xfailed[report.wasxfail] += 1
        elif report.passed and report.when == "call":
            self.n_passed[InstanceCounter.n_instances > 0] += 1

    def pytest_terminal_summary(self, terminalreporter):
        write = terminalreporter.write_line
        write(
            f"scikit-learn {sklearn.__version__}: {self.n_passed[True]} pass on sapwood's classes, "
            f"{self.n_xfailed.total()} fail as listed, and {self.n_passed[False]} never use them."
        )
        # Not a failure, because the tests change with each release of scikit-learn.
        if unused := sorted(self.expected_failures - set(self.n_xfailed)):
            write(f"Listed, but did not fail: {', '.join(unused)}")


def main():
    os.environ.setdefault("SKLEARN_SEED", "0")
    for cls in DecisionTreeClassifier, DecisionTreeRegressor:
        for replacement in cls, *cls.__subclasses__():
            setattr(sklearn.tree, replacement.__name__, replacement)
    # Many training tests call `tree_.apply`, but sapwood's `tree_` holds only arrays.
    Tree.apply = find_leaves
    Tree.decision_path = lambda tree, X: build_path_matrix(tree, find_leaves(tree, X))
    rows = re.findall(r"(?m)^\|.*", DOCS_PATH.read_text(encoding="utf-8"))
    plugin = ExpectedFailurePlugin(set(re.findall(r"`(test_[^`]+)`", "\n".join(rows))))
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        return pytest.main(["-q", "--tb=short", "--pyargs", *MODULES, *sys.argv[1:]], [plugin])


if __name__ == "__main__":
    sys.exit(main())
