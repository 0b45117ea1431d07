"""Puts a page together from its source files and its data."""

import base64
import hashlib
import html
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from ...runtime import Failure, Journal, RecordingError, Run, Transcript
from .._passwords import is_url
from .._teams._recordings import open_recording, short_name
from ._data import page_data

if TYPE_CHECKING:
    from .._batch._comparison import BatchComparison
    from .._batch._report import BatchReport

# They become one script, in this order.
_SCRIPTS = (
    "dom", "values", "attachments", "run", "phrases", "wording", "summary", "lanes", "timeline", "rows", "search",
    "conversation", "fork", "detail", "panels", "grid", "difference", "main",
)  # fmt: skip
_STYLES = ("theme", "layout", "parts")

Viewable = Run[Any] | Transcript | str | os.PathLike[str]
Source = tuple[str | os.PathLike[str] | None, str | None]  # a recording's path, and the id of the run in it


class Page:
    """One self-contained HTML page. A notebook shows it when it is a cell's value.

    The notebook's frame is sandboxed, so the page cannot reach the notebook. The page names the recording's file, but
    no folder, host or password. Recorded text is shown as text, with control characters spelled out, and only a
    citation's http or https address becomes a link. Its Content Security Policy allows only its own script, styles and
    images. It needs a browser that has CSS `light-dark()`.

    Tab moves between its controls, and the arrows among bars or rows. Enter opens a bar's details, Esc closes them, and
    / goes to the search. If no row of the conversation matches, the search looks at every recorded field.
    """

    def __init__(self, html: str) -> None:
        self.html = html

    def write(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_bytes(self.html.encode())
        except OSError as error:
            raise RecordingError(f"Cannot write the page to {path}: {error.strerror}.") from None

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the frame cannot reach the notebook, its cookies or its kernel.
        allowed = "allow-scripts allow-downloads" if '"blobs":{"' in self.html else "allow-scripts"
        return (
            f'<iframe sandbox="{allowed}" title="A Callboard run" style="width:100%;height:760px;border:0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Page of {len(self.html):,} characters; save it with .write(path)>"


def view(
    run: "Viewable | Failure | BatchReport | BatchComparison", other: "Viewable | Failure | BatchReport | None" = None
) -> Page:
    """The page for a run, a transcript or a recording's path. With `other`, the two stand side by side.

    A failure from `explore` stands beside the default run, unless `other` is given. For a run in a journal, give
    `Journal(path).transcript(run_id)`. A batch's folder or report gives the batch's page, and two are compared over the
    rows that both have so far.

    Past 150,000 events, a run's page keeps the first and last 500, the flagged ones, and 500 on each side of a first
    difference. Of the rest it leaves out routine events, such as messages and chunks, and then the middle of the run.
    Totals still count every event. It also keeps at most 500 flagged events, 1,000,000 characters of one text, and
    1,000,000 changes of a grid.

    A batch's page lists up to 20,000 results in 5 MB, with 1,000 characters of each text, and holds 8 MB of runs. It
    keeps first the rows that got worse, failed or scored low. Its figures count every row.

    A run's stop is that of the outcome that main returned, or of one inside its result that stopped early, or else of
    the last team that it called. A team that main cancelled does not count. A grid that did not settle has hit its
    limit.

    Agents that have the same path, instructions, tools and model cannot be told apart, so they share a name and a cost.
    If those differ, the second is "agent (2)". A call that was cancelled or timed out is marked, since it counts at its
    reservation. So is an act that a fork only pretended. A model with no known price shows "price unknown", and never
    $0.

    A comparison of two runs ignores times, ids, the spacing and key order of JSON, and the order in which concurrent
    calls ended.
    """
    from ._batches import batch_folders, batch_page  # which builds on this file

    sources = [run] if other is None else [run, other]
    if folders := batch_folders(sources):
        return batch_page(folders)
    if isinstance(run, Failure) and other is None:
        if run.transcript == run.default_transcript:
            return build(["Default run"], [run.transcript], str(run))
        return build(["Default run", "Failing run"], [run.default_transcript, run.transcript], str(run))
    transcripts = list(map(_transcript, sources))
    paths = [source if isinstance(source, (str, os.PathLike)) else None for source in sources]
    names = ["" if path is None else short_name(path) for path in paths]
    return build(names, transcripts, sources=[(path, None) for path in paths])


def _transcript(source: object) -> Transcript:
    if isinstance(source, (str, os.PathLike)):
        return open_recording(source)
    if isinstance(source, (Run, Failure)):
        return source.transcript
    if isinstance(source, Transcript):
        return source
    raise TypeError(
        f"view takes a Run, a Transcript, a path, a batch's report or a failure from explore, "
        f"not {type(source).__name__}. "
        "Give it the run itself rather than its .result, or a report's .failure where there is one."
    )


def _labels(names: list[str]) -> list[str]:
    """Labels that tell the runs apart, from names that may be alike or empty."""
    places = ["Run"] if len(names) == 1 else ["First run", "Second run"]
    if len(set(names)) < len(names) and names[0]:
        return [f"{place} ({names[0]})" for place in places]
    return [name or place for name, place in zip(names, places, strict=True)]


def build(names: list[str], transcripts: list[Transcript], note: str = "", sources: Sequence[Source] = ()) -> Page:
    """The page for one or two transcripts, each with its name and where it came from."""
    shown = [(_file_name(path), run_id) for path, run_id in sources]
    return assemble(page_data(list(zip(_labels(names), transcripts, strict=True)), note, shown))


def _file_name(path: str | os.PathLike[str] | None) -> str | None:
    """A database has none that a command would take without its host."""
    if path is None or is_url(path.path if isinstance(path, Journal) else os.fspath(path)):
        return None
    return short_name(path)


def assemble(data: dict[str, Any], scripts: Sequence[str] = (), styles: Sequence[str] = ()) -> Page:
    """`scripts` and `styles` come after those of a run's page."""
    script = '"use strict";\n' + "\n".join(_source(f"{name}.js") for name in (*_SCRIPTS, *scripts))
    style = "\n".join(_source(f"{name}.css") for name in (*_STYLES, *styles))
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    # With no "<" the data cannot end its element. A lone surrogate becomes its JSON escape.
    text = text.replace("<", "\\u003c").encode(errors="backslashreplace").decode()
    parts = {"script": script, "style": style, "script_hash": _hash(script), "style_hash": _hash(style)}
    return Page(Template(_source("page.html")).substitute(parts, data=text))


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
