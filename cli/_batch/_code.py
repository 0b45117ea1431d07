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
from functools import cache
from itertools import accumulate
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
    return {file: digest for start, root in source.modules() for file, digest in _reached(start, root).items()}


def _reached(start: str, root: Path) -> dict[str, str]:
    installed = root.name in ("site-packages", "dist-packages")  # where only its own package is the project
    code, names = {}, [start]
    for name in names:  # which grows by each file's imports
        if installed and name.partition(".")[0] != start.partition(".")[0]:
            continue
        for stem in accumulate(name.split("."), "{}/{}".format):  # importing a.b runs a too
            file = f"{stem}/__init__.py" if (root / stem / "__init__.py").is_file() else f"{stem}.py"
            if file not in code and (root / file).is_file():
                code[file], imports = _read(stem.replace("/", "."), root / file)
                names += imports
    return code


def _read(name: str, path: Path) -> tuple[str, list[str]]:
    """The module's digest, and the names that it imports."""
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
