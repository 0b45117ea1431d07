import ast
import importlib
import tomllib
from collections import Counter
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
PLUMBING.add(("runtime._core", "run_variable"))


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


SOURCES = {
    file.relative_to(ROOT).as_posix(): ast.parse(file.read_text("utf-8"))
    for layer in MAY_IMPORT
    for file in sorted((ROOT / layer).rglob("*.py"))
}
INTERNALS = "runtime/_kernel/_internals.py"
# Documented, in spite of their underscores: a named tuple's, and sys._getframe and os._exit.
DOCUMENTED = {"_fields", "_asdict", "_field_defaults", "_make", "_replace", "_getframe", "_exit"}
# Dask, concurrent.futures, Google's client and httpx have no public way to these.
FOREIGN = {"cli/_batch": {"_client", "_max_workers", "_timeout", "_send"}, "actors/_models": {"_api_client"}}
FOREIGN["actors/_hosting"] = {"_pool", "_connections", "_requests"}


def folder_of(file):
    return file.rpartition("/")[0]


def is_private(name):
    return isinstance(name, str) and name.startswith("_") and not name.startswith("__") and name != "_"


def is_own(node):
    return ast.unparse(node.value) in ("self", "cls", "super()")


def defined_in(tree):
    """The attributes that a file's classes have."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own(node):
            yield node.attr
        for line in node.body if isinstance(node, ast.ClassDef) else ():
            targets = getattr(line, "targets", [getattr(line, "target", line)])
            yield from (getattr(it, "id", None) or getattr(it, "name", "") for it in targets)


def reached_in(tree):
    """(name, whether it is the object's own) for each private attribute that a file uses."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr, is_own(node)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            yield getattr(node.args[1], "value", None), False


def trespasses(sources):
    """Types are not known here, so a name that two folders define is open to neither, but through `self`."""
    homes = {}
    for file, tree in sources.items():
        for name in defined_in(tree):
            homes.setdefault(name, set()).add(folder_of(file))
    return [
        (file, name)
        for file, tree in sources.items()
        for name, own in reached_in(tree)
        if is_private(name) and file != INTERNALS and name not in {*DOCUMENTED, *FOREIGN.get(folder_of(file), ())}
        if not (folder_of(file) in homes.get(name, ()) and (own or len(homes[name]) == 1))
    ]


def test_no_private_attribute_is_reached_across_folders():
    assert trespasses(SOURCES) == []


@pytest.mark.parametrize(
    "line",
    [
        "ref._cell.stop()",
        "transcript._source = ''",
        "getattr(effect, '_returns')",
        "class Mine(Ref):\n    def cell(self): return self._cell",
        "class Mine:\n    def __init__(self, transcript): self._jsonl = transcript._jsonl",
        "asyncio._get_running_loop()",
        "task._fut_waiter",
    ],
)
def test_the_check_sees_a_private_attribute(line):
    assert "actors/_agent/new.py" in dict(trespasses({**SOURCES, "actors/_agent/new.py": ast.parse(line)}))


def imports_of(file, tree):
    """(path, name) for each relative import, also those made late or only for types."""
    package = Path(file).parent.parts
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = "/".join([*package[: len(package) - node.level + 1], *(node.module or "").split(".")]).rstrip("/")
            for alias in node.names:
                inner = f"{module}/{alias.name}"
                yield (inner, "") if {f"{inner}.py", f"{inner}/__init__.py"} & SOURCES.keys() else (module, alias.name)


def test_no_private_name_is_imported():
    assert [(file, name) for file, it in SOURCES.items() for _, name in imports_of(file, it) if is_private(name)] == []


# A folder may use those to its left.
ROOMS = {
    "runtime": ["_values", "_transcript", "_kernel", "_effects", "_journal", "_drivers"],
    "actors": ["_actor", "_replies", "_agent", "_models", "_mcp", "_hosting"],
    "patterns": ["_parts", "_tables", "_grid", "_team_files"],
    "cli": ["_teams", "_batch", "_viewer", "_render", "_commands", "_pytest"],
}


@pytest.mark.parametrize("layer", ROOMS)
def test_arrows_point_down_inside_a_layer(layer):
    ranks = {f"{layer}/{room}": rank for rank, room in enumerate(ROOMS[layer])}

    def rank(path):
        return ranks.get("/".join(path.split("/")[:2]))

    files = [file for file in SOURCES if file.startswith(f"{layer}/") and file.count("/") > 1]
    assert {rank(file) for file in files} == set(ranks.values())
    upward = [(it, path) for it in files for path, _ in imports_of(it, SOURCES[it]) if (rank(path) or 0) > rank(it)]
    assert upward == []


@pytest.mark.parametrize("store", ["/_sqlite", "/_postgres"])
def test_only_the_journal_knows_its_stores(store):
    users = {file for file, tree in SOURCES.items() for path, _ in imports_of(file, tree) if store in path}
    assert {file for file in users if f"{store}/" not in file} == {"runtime/_journal/_journal.py"}


def test_no_two_classes_have_one_name():
    classes = (node for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(node.name.lstrip("_") for node in classes).items() if count > 1] == []
