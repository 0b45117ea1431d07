"""The texts that `!include` names: files in or below the team file's folder."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from .._tables._problems import FileReport, TextFileError, quoted, read_text, suggestion
from .._tables._yaml import MOST_BYTES, Node
from ._kinds import Fields

MOST_INCLUDED = 4_000_000

_ONLY_BELOW = "Only a file in or below the team file's folder can be included."


def included(top: Fields) -> Iterator[Node]:
    """Each use of `!include`, in the agents' order."""
    return (node for agent in top.get("agents", ()) for key, node in agent.nodes.items() if key in agent and node.path)


def path_of(node: Node) -> str:
    """The same on every system."""
    return posixpath.normpath(str(node.value).strip().replace("\\", "/"))


def kept_as(node: Node) -> str:
    """Its name beside the environment's variables, none of which can be spelt so."""
    return f"!include {path_of(node)}"


def path_mistake(node: Node) -> str | None:
    """What can be told without the disk."""
    path = path_of(node)
    if path == "." or not path.isprintable():
        return "!include needs a path on one line, as in !include prompts/desk.md."
    if PureWindowsPath(path).anchor or path.partition("/")[0] == "..":
        return f"{_ONLY_BELOW} Put {quoted(path)} there, and give its path from that folder."
    return None


def included_texts(top: Fields, folder: Path, kept: Mapping[str, str], report: FileReport) -> dict[str, str]:
    """By `kept_as`. A file whose text is `kept` is not opened."""
    texts, size = dict[str, str](), 0
    for node in included(top):
        if (name := kept_as(node)) not in texts and not path_mistake(node):
            try:
                texts[name] = kept[name] if name in kept else _read(folder, path_of(node))
            except TextFileError as error:
                report.error(node, str(error))
        if (size := size + len(texts.get(name, ""))) > MOST_INCLUDED:
            raise report.refusal(node, f"The included texts are beyond the limit of {MOST_INCLUDED:,} characters.")
    return texts


def _read(folder: Path, path: str) -> str:
    real = Path(os.path.realpath(folder / path))
    if not real.is_relative_to(os.path.realpath(folder)):
        raise TextFileError(f"{_ONLY_BELOW} A link leads {quoted(path)} out of it. Copy the file instead.")
    if not os.path.exists(real):
        beside: list[str] = []
        with suppress(OSError):
            beside = [posixpath.join(posixpath.dirname(path), name) for name in sorted(os.listdir(real.parent))]
        hint = suggestion(path, beside, "Give its path from the team file's folder.", 0.8)
        raise TextFileError(f"There is no file {quoted(path)} to include. {hint}")
    if not real.is_file():  # a pipe would never end
        raise TextFileError(f"{quoted(path)} is not a file. Name a file of text.")
    if not (text := read_text(real, "included file", MOST_BYTES)).strip():
        raise TextFileError(f"{quoted(path)} is empty. Write its text, or remove this key.")
    return text


def text_at(fields: Fields, key: str, texts: Mapping[str, str]) -> str:
    """A key's own text, or that of the file which it includes."""
    node = fields.at(key)
    return texts.get(kept_as(node), "") if node.path else str(fields.get(key, ""))
