"""The manual's code runs, and its relative links resolve."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from tests.export.engines import import_onnxruntime

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("docs/examples/*.py"))


def compile_code_blocks(page):
    """Compile the ```python blocks of `page`. Code that needs an external file is in ```py."""
    text = page.read_text(encoding="utf-8")
    # Leading newlines make traceback line numbers match the page.
    return [
        compile("\n" * text.count("\n", 0, match.start(1)) + match[1], page, "exec")
        for match in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    ]


def get_file_name(path):
    return path.name


@pytest.fixture
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.usefixtures("isolated_environment")
@pytest.mark.parametrize("page", list(filter(compile_code_blocks, PAGES)), ids=get_file_name)
def test_code_blocks_of_a_page_run_in_order(page):
    namespace = {"__name__": "__main__"}
    for block in compile_code_blocks(page):
        if "onnxruntime" in block.co_names:
            import_onnxruntime()
        exec(block, namespace)


@pytest.mark.usefixtures("isolated_environment")
@pytest.mark.parametrize("example", EXAMPLES, ids=get_file_name)
def test_example_runs_and_produces_output(example, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out or any(tmp_path.iterdir())


@pytest.mark.parametrize("page", PAGES, ids=get_file_name)
def test_relative_links_resolve_to_files(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
