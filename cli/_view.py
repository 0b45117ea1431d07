"""`callboard view`: writes the page that shows a run, or two side by side."""

import gc
import os
import warnings
from pathlib import Path

import click

from ..runtime import RecordingError
from ._recordings import open_recording
from ._terminal import BadInput, say
from ._viewer._page import build, labels


@click.command()
@click.argument("file")
@click.argument("other", required=False)
@click.option("-o", "--output", metavar="PAGE", default="run.html", show_default=True, help="The page to write.")
def view(file: str, other: str | None, output: str) -> None:
    """Write one HTML file that explains a run. It needs none of your code, and fetches nothing.

    FILE is a transcript or a journal. With OTHER, the two runs stand side by side, opened at their first difference.
    """
    gc.disable()  # the events live to the end, and collecting would make reading them four times slower
    click.get_current_context().call_on_close(gc.enable)
    paths = [file] if other is None else [file, other]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            transcripts = [open_recording(path) for path in paths]
        if os.path.exists(output) and any(os.path.samefile(output, path) for path in paths):
            raise BadInput(f"The page would overwrite the recording {output}. Give -o another file.")
        build(list(zip(labels(paths), transcripts, strict=True))).write(output)
    except RecordingError as error:
        raise BadInput(error) from None
    for warning in caught:
        say(f"Warning: {warning.message}", err=True)
    say(f"Wrote {output} ({Path(output).stat().st_size / 1e3:,.0f} kB). Open it in a browser.")
