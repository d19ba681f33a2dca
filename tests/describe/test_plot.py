import sys

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex

from sapwood._data.schema import Feature, Kind
from tests.describe import models
from tests.describe.models import COLUMNS, MODEL_FACTORIES, make_boundary_rows

mpl.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from font")
CITIES = {"city": (Feature(Kind.CATEGORY, tuple(f"Town number {k}" for k in range(400))), None)}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def get_plot_text(ax):
    return "\n".join(text.get_text() for text in ax.texts)


def assert_readable(ax):
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert min(text.get_size() for text in ax.texts) >= 4.5


@pytest.mark.parametrize(
    "make_model",
    [
        lambda: models.make_classifier(0, 0),
        lambda: models.make_classifier(0, 2),
        lambda: MODEL_FACTORIES["surrogates"](0, n_splits=14),
        lambda: models.make_classifier(0, 59),
        lambda: MODEL_FACTORIES["fractional"](2, n_splits=5),
        lambda: models.make_regressor(0, 3, CITIES),
        lambda: models.make_model_tree(0, 2),
        lambda: models.make_model_tree(0, 14),
    ],
)
def test_every_leaf_is_drawn_and_no_text_overlaps(make_model):
    model = make_model()
    ax = model.plot()
    assert len(ax.patches) == model.get_n_leaves()
    assert "Cut" not in get_plot_text(ax)
    assert_readable(ax)


@pytest.mark.parametrize("has_axes", [False, True])
@pytest.mark.parametrize(
    "make_model",
    [
        lambda: models.make_chain(3000),
        lambda: models.make_regressor(3, 1, CITIES, max_branches=400),
    ],
)
def test_large_tree_is_truncated_with_a_note(make_model, has_axes):
    model = make_model()
    ax = model.plot(pyplot.subplots()[1] if has_axes else None)
    assert f"the tree has {model.get_n_leaves():,} leaves" in get_plot_text(ax)
    assert_readable(ax)


def test_max_depth_truncates_the_plot():
    ax = models.make_chain(5).plot(max_depth=2)
    assert (len(ax.patches), get_plot_text(ax).count("split further")) == (3, 1)


@pytest.mark.parametrize("kind", ["binary", "fractional"])
def test_the_leaves_of_a_row_are_highlighted(kind):
    model = MODEL_FACTORIES[kind](0, n_splits=4)
    is_fractional = kind == "fractional"
    row = dict.fromkeys(COLUMNS) if is_fractional else make_boundary_rows(model).to_pylist()[0]
    highlighted = [box for box in model.plot(highlight=row).patches if box.get_linewidth() > 1]
    assert len(highlighted) == len(model.explain(row).leaves)


def test_leaf_colour_follows_the_cost_sensitive_class():
    def get_leaf_colours(**options):
        patches = models.make_classifier(0, 6, **options).plot().patches
        return {to_hex(box.get_fc()) for box in patches}

    costs = np.outer([1, 1, 1], [1, 0, 1])
    assert len(get_leaf_colours(costs=costs)) == 1 < len(get_leaf_colours())


def test_importances_are_sorted_and_named():
    model = models.make_classifier(0)
    ax = model.plot_importances(max_features=6)
    ax.figure.draw_without_rendering()
    order = np.argsort(-model.feature_importances_, kind="stable")
    assert [label.get_text() for label in ax.get_yticklabels()] == [list(COLUMNS)[j] for j in order]
    assert [bar.get_width() for bar in ax.patches] == model.feature_importances_[order].tolist()


def test_cp_plot_marks_minimum_and_one_se_rows():
    model = models.make_chain(3)
    with pytest.raises(ValueError, match="no cp table"):
        model.plot_cp()
    model.cp_table_ = {
        "cp": [0.4, 0.1, 0.01],
        "n_splits": [0, 1, 3],
        "rel_error": [1, 0.6, 0.4],
        "xerror": [1, 0.65, 0.6],
        "xstd": [0.1, 0.1, 0.1],
    }
    assert model.plot_cp().get_legend_handles_labels()[1][2:] == [
        "minimum: cp = 0.01, splits = 3",
        "1-SE rule: cp = 0.1, splits = 1",
    ]
    model.cp_table_["xerror"] = [np.nan] * 3
    assert model.plot_cp().get_legend_handles_labels()[1] == ["training"]


def test_missing_extra_raises_with_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"sapwood\[plot\]"):
        models.make_chain(1).plot()
