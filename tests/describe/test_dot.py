import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from sapwood._data.schema import Feature, Kind
from tests.describe import models
from tests.describe.models import MODEL_FACTORIES, SPECIAL_STRINGS

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def render_texts(dot):
    svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    return [item.text for item in ElementTree.fromstring(svg.stdout).iterfind(".//{*}text")]


@needs_graphviz
@pytest.mark.parametrize("name", [*SPECIAL_STRINGS[:-1], "\\N", "\\l"])
def test_special_characters_are_escaped_for_graphviz(name):
    columns = {name: (Feature(Kind.CATEGORY, (name, "~")), None)}
    model = models.make_classifier(0, 1, columns, classes=(name, name))
    assert {f"{name} = {name}", name} <= set(render_texts(model.to_dot()))


@needs_graphviz
@pytest.mark.parametrize("make_model", [*MODEL_FACTORIES.values(), models.make_model_tree])
def test_every_leaf_is_drawn(make_model):
    model = make_model(0)
    counts = [text for text in render_texts(model.to_dot()) if text.endswith((" row", " rows"))]
    assert len(counts) == model.get_n_leaves() + 1


@needs_graphviz
def test_long_level_list_is_not_truncated():
    levels = tuple(f"level-{k:06}" for k in range(4000))
    model = models.make_regressor(0, 1, {"c": (Feature(Kind.CATEGORY, levels), None)})
    assert " ".join(render_texts(model.to_dot())).count("level-") == len(levels)


def test_dot_supports_depth_3000():
    model = models.make_chain(3000)
    assert model.to_dot().count(" -> ") == 6000
    assert "Cut at depth 2 of 3,000" in model.to_dot(max_depth=2)
