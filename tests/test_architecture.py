"""Imports of compiled modules follow import-linter's layers too; public names are documented."""

import inspect
import re
import tomllib
from pathlib import Path

import pytest

import sapwood

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "sapwood"
CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]
# From the lowest to the highest.
PACKAGES = [name for name in reversed(CONTRACTS["contracts"][0]["layers"]) if name[0] == "_"]


def test_manual_lists_the_packages_in_layer_order():
    manual = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    assert re.findall(r"^\| `(_\w+)` \|", manual, re.MULTILINE) == PACKAGES
    assert set(PACKAGES) == {path.parent.name for path in SOURCE.glob("*/__init__.py")}


@pytest.mark.parametrize("package", PACKAGES)
def test_python_and_cython_files_import_only_lower_layers(package):
    imported = {
        name
        for path in (SOURCE / package).rglob("*.p[xy]*")
        if path.suffix != ".pyc"
        for name in re.findall(
            r"^\s*(?:from|c?import) sapwood\.(\w+)", path.read_text("utf-8"), re.M
        )
    }
    assert imported <= set(PACKAGES[: PACKAGES.index(package) + 1])


@pytest.mark.parametrize("name", sapwood.__all__)
def test_every_public_name_has_a_docstring(name):
    public = getattr(sapwood, name)
    members = inspect.getmembers_static(public) if inspect.isclass(public) else []
    own = [
        (member, inspect.getdoc(getattr(public, member)))
        for member, value in members
        if not member.startswith("_") and (callable(value) or isinstance(value, property))
    ]
    assert inspect.getdoc(public)
    assert [member for member, doc in own if not doc] == []


@pytest.mark.parametrize("name", [*sapwood.__all__, "distributed", "impurity"])
def test_every_public_callable_has_a_signature(name):
    public = getattr(sapwood, name)
    members = [
        getattr(public, member, None) for member in dir(public) if not member.startswith("_")
    ]
    for function in filter(inspect.isroutine, [public, *members]):
        if str(getattr(function, "__module__", "")).startswith("sapwood"):
            assert isinstance(inspect.signature(function), inspect.Signature)
