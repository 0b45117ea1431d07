import ast
import importlib
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "runtime": set(),
    "actors": {"runtime", "runtime._core"},
    "patterns": {"runtime", "actors"},
    "cli": {"runtime", "runtime._core", "actors", "patterns"},
}
# What makes a layer a library, and has no part in how a pattern works.
PLUMBING = {("runtime._core", name) for name in ("on_first_use", "Form", "check_count", "check_seconds", "advice")}


def foreign_imports(source, package):
    """(module, name) for all that a file in `package` takes from another layer."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name.startswith("callboard"))
        elif isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("callboard")):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = ".".join([*base, *filter(None, [node.module])])
            if module.split(".")[0] != package[0]:
                yield from ((module, alias.name) for alias in node.names)


def breaches(source, package):
    return [
        (module, name)
        for module, name in foreign_imports(source, package)
        if (module not in MAY_IMPORT[package[0]] and (module, name) not in PLUMBING)
        or name not in importlib.import_module(f"callboard.{module}").__all__
    ]


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_uses_only_what_the_layers_below_export(layer):
    files = sorted((ROOT / layer).rglob("*.py"))
    assert files
    found = {str(file): breaches(file.read_text("utf-8"), file.relative_to(ROOT).parent.parts) for file in files}
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "line",
    ["from ..cli import view", "from ..actors._cell import Cell", "from ..actors import _cell", "import callboard"],
)
def test_the_check_sees_a_breach(line):
    assert breaches(line, ("patterns",))


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [file.parent.relative_to(ROOT) for layer in MAY_IMPORT for file in (ROOT / layer).rglob("__init__.py")]
    assert sorted(listed) == ["callboard", *sorted(".".join(["callboard", *folder.parts]) for folder in folders)]
