"""Puts a page together from its source files and its data."""

import base64
import hashlib
import html
import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ...runtime import Failure, RecordingError, Run, Transcript
from .._teams._recordings import open_recording, short_name
from ._data import page_data

# They become one script, in this order.
_SCRIPTS = (
    "dom", "values", "attachments", "run", "wording", "summary", "lanes", "timeline", "rows", "conversation", "detail",
    "panels", "grid", "difference", "main",
)  # fmt: skip
_STYLES = ("theme", "layout", "parts")

Viewable = Run[Any] | Transcript | str | os.PathLike[str]


class Page:
    """One self-contained HTML page. A notebook shows it when it is a cell's value."""

    def __init__(self, html: str) -> None:
        self.html = html

    def write(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_bytes(self.html.encode())
        except OSError as error:
            raise RecordingError(f"Cannot write the page to {path}: {error.strerror}.") from None

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the frame cannot reach the notebook, its cookies or its kernel.
        allowed = "allow-scripts" if '"blobs":{}' in self.html else "allow-scripts allow-downloads"
        return (
            f'<iframe sandbox="{allowed}" title="A Callboard run" style="width:100%;height:760px;border:0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Page of {len(self.html):,} characters; save it with .write(path)>"


def view(run: Viewable | Failure, other: Viewable | Failure | None = None) -> Page:
    """The page for a run, a transcript or a recording's path. With `other`, the two stand side by side.

    A failure from `explore` stands beside the default run, unless `other` is given.
    """
    if isinstance(run, Failure) and other is None:
        if run.transcript == run.default_transcript:
            return build(["Default run"], [run.transcript], str(run))
        return build(["Default run", "Failing run"], [run.default_transcript, run.transcript], str(run))
    sources = [run] if other is None else [run, other]
    transcripts = list(map(_transcript, sources))
    names = [short_name(source) if isinstance(source, (str, os.PathLike)) else "" for source in sources]
    return build(names, transcripts)


def _transcript(source: object) -> Transcript:
    if isinstance(source, (str, os.PathLike)):
        return open_recording(source)
    if isinstance(source, (Run, Failure)):
        return source.transcript
    if isinstance(source, Transcript):
        return source
    raise TypeError(
        f"view takes a Run, a Transcript, a path or a failure from explore, not {type(source).__name__}. "
        "Give it the run itself rather than its .result, or a report's .failure where there is one."
    )


def _labels(names: list[str]) -> list[str]:
    """Labels that tell the runs apart, from names that may be alike or empty."""
    places = ["Run"] if len(names) == 1 else ["First run", "Second run"]
    if len(set(names)) < len(names) and names[0]:
        return [f"{place} ({names[0]})" for place in places]
    return [name or place for name, place in zip(names, places, strict=True)]


def build(names: list[str], transcripts: list[Transcript], note: str = "") -> Page:
    """The page for one or two transcripts, each with its name."""
    runs = list(zip(_labels(names), transcripts, strict=True))
    script = '"use strict";\n' + "\n".join(_source(f"{name}.js") for name in _SCRIPTS)
    style = "\n".join(_source(f"{name}.css") for name in _STYLES)
    data = json.dumps(page_data(runs, note), ensure_ascii=False, separators=(",", ":"))
    # With no "<" the data cannot end its element. A lone surrogate becomes its JSON escape.
    data = data.replace("<", "\\u003c").encode(errors="backslashreplace").decode()
    parts = {"script": script, "style": style, "script_hash": _hash(script), "style_hash": _hash(style)}
    return Page(Template(_source("page.html")).substitute(parts, data=data))


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
