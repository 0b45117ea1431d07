"""Makes sure that a worker, and a batch that goes on, run the same code as the process that began the work."""

import ast
import hashlib
import os
import pickle
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ...runtime import CallboardError
from .._errors import BadInput
from .._teams._source import TeamSource

# A module stays as it was imported, whatever happens to its file. So a file is read once for each import.
_known: dict[Path, tuple[object, str, list[str]]] = {}
# Loading redirects standard output. Two threads that did so at once could leave it redirected.
_loading = threading.Lock()


def run_checked(release: tuple[str, str], code: dict[str, str], source: bytes, call: bytes, name: str = "") -> Any:
    """A worker's only entry. Every release keeps its name and its plain arguments, so that each can refuse another."""
    version, build = library()
    if (version, build) != tuple(release):
        has = f"Callboard {version}, not" if version != release[0] else "another build of Callboard"
        raise BadInput(f"{_worker(name)} has {has} {release[0]}. Install the same on every machine, and restart it.")
    try:
        with _loading:
            function, args, kwargs = pickle.loads(call)  # which builds the team
            own = team_code(pickle.loads(source))
    except (BadInput, CallboardError) as error:
        raise BadInput(f"{_worker(name)} cannot load the team. {error}") from None
    if other := differing(code, own):
        raise BadInput(f"{_worker(name)} has other code in {other}. Give it the same files, and restart it.")
    return function(*args, **kwargs)


def differing(ours: dict[str, str], theirs: dict[str, str]) -> str:
    return ", ".join(sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)))


def dask_worker() -> Any:
    """The one that runs the caller, or None."""
    try:
        return sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return None


def _worker(name: str) -> str:
    name = name or str(getattr(dask_worker(), "name", ""))
    return f"The worker{name and ' '}{name} (process {os.getpid()} on {socket.gethostname()})"


@cache
def library() -> tuple[str, str]:
    """The version, and a digest of the source, since installs from two commits can have one version."""
    from importlib.metadata import version

    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for layer in ("runtime", "actors", "patterns", "cli"):
        for text in sorted(map(_text, (root / layer).rglob("*.py"))):
            digest.update(text)
    return version("callboard"), digest.hexdigest()


def team_code(source: TeamSource) -> dict[str, str]:
    """A digest of each module that is named, and of all that it imports from the same project."""
    code: dict[str, str] = {}
    for module in source.modules():
        if file := getattr(module, "__file__", None):
            name = Path(file).stem if module.__name__ in ("__main__", "__mp_main__") else module.__name__
            _gather(name, Path(file).parents[name.count(".") + file.endswith("__init__.py")], code)
    for name in _tool_modules(source.text or ""):
        places = [os.path.dirname(os.path.abspath(source.name)), *sys.path]
        if found := PathFinder.find_spec(name.partition(".")[0], places):
            _gather(name, Path([*(found.submodule_search_locations or ()), found.origin or ""][0]).parent, code)
    return code


@lru_cache(maxsize=4)
def _tool_modules(team_file: str) -> list[str]:
    import yaml

    top = yaml.load(team_file, yaml.BaseLoader) or {}
    tools = next((value for key, value in top.items() if key.casefold() == "tools"), None)
    return [str(target).partition(":")[0] for target in tools.values()] if isinstance(tools, dict) else []


def _gather(start: str, root: Path, code: dict[str, str]) -> None:
    # Among installed packages, only its own is the project.
    within = start.partition(".")[0] if root.name in ("site-packages", "dist-packages") else None
    names, tried = [start], set[str]()
    while names:
        if (name := names.pop()) in tried or not name or within not in (None, name.partition(".")[0]):
            continue
        tried.add(name)
        names.append(name.rpartition(".")[0])
        base = root.joinpath(*name.split("."))
        if path := next((it for it in (base / "__init__.py", base.with_suffix(".py")) if it.is_file()), None):
            code[path.relative_to(root).as_posix()], imports = _read(name, path)
            names += imports


def _read(name: str, path: Path) -> tuple[str, list[str]]:
    spec = getattr(sys.modules.get(name), "__spec__", None)  # a reload makes a new one
    if spec is None or path not in _known or _known[path][0] is not spec:
        text = _text(path)
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        _known[path] = spec, hashlib.sha256(text).hexdigest(), list(_imports(text, package))
    return _known[path][1:]


def _text(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")


def _imports(text: bytes, package: str) -> Iterator[str]:
    """Read from the text, since a function may import late, and what is loaded includes scores and scripts."""
    with suppress(SyntaxError, ValueError):  # whoever imports it says so
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                above = package.rsplit(".", node.level - 1)[0] if node.level else ""
                yield from (".".join(filter(None, [above, node.module, alias.name])) for alias in node.names)
