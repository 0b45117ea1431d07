"""`callboard view`: writes the page that shows a run, or two side by side."""

import gc
import warnings
from itertools import cycle
from pathlib import Path

import click

from ._options import json_option
from ._terminal import BadInput, say, say_json


@click.command()
@click.argument("file")
@click.argument("other", required=False)
@click.option("-o", "--output", metavar="PAGE", default="run.html", show_default=True, help="The page to write.")
@click.option("--run-id", "run_ids", metavar="ID", multiple=True, help="A journal's run. Give two to compare them.")
@json_option
def view(file: str, other: str | None, output: str, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Write one HTML file that explains a run. It needs none of your code, and fetches nothing.

    FILE is a transcript or a journal. With OTHER, the two runs stand side by side, opened at their first difference.
    """
    from ..runtime import RecordingError
    from ._recordings import is_recording, open_recording
    from ._viewer._page import build, distinct

    gc.disable()  # the events live to the end, and collecting would make reading them four times slower
    click.get_current_context().call_on_close(gc.enable)
    sources = _sources([file] if other is None else [file, other], run_ids)
    if is_recording(output) or Path(output).resolve() in [Path(path).resolve() for path, _ in sources]:
        raise BadInput(f"The page would overwrite the recording {output}. Give -o another file.")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            transcripts = [open_recording(*source) for source in sources]
        names = [Path(path).name + ("" if run_id is None else f": {run_id}") for path, run_id in sources]
        build(list(zip(distinct(names), transcripts, strict=True))).write(output)
    except RecordingError as error:
        raise BadInput(error) from None
    for warning in caught:
        say(f"Warning: {warning.message}", err=True)
    size = Path(output).stat().st_size
    if as_json:
        say_json({"page": output, "bytes": size})
    else:
        say(f"Wrote {output} ({size / 1e3:,.0f} kB). Open it in a browser.")


def _sources(paths: list[str], run_ids: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """Each file with its run's id. The ids go to the journals in order, and one id serves both."""
    from ._recordings import is_journal

    if len(paths) == 1 and len(run_ids) == 2:
        paths = paths * 2
    journals = [index for index, path in enumerate(paths) if is_journal(path)] or list(range(len(paths)))
    if len(run_ids) > len(journals):
        raise BadInput("There are too many --run-id options. Give one for each journal, or two for a single journal.")
    chosen = dict(zip(journals, cycle(run_ids), strict=False))
    return [(path, chosen.get(index)) for index, path in enumerate(paths)]
