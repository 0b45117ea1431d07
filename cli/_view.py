"""`callboard view`: writes the page that shows a run, or two side by side."""

import gc
from pathlib import Path

import click

from ._options import json_option, run_ids_option
from ._terminal import BadInput, say, say_json


@click.command()
@click.argument("file")
@click.argument("other", required=False)
@click.option("-o", "--out", metavar="PAGE", default="run.html", show_default=True, help="The page to write.")
@run_ids_option
@json_option
def view(file: str, other: str | None, out: str, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Write one HTML file that explains a run. It needs none of your code, and fetches nothing.

    FILE is a transcript or a journal. With OTHER, the two runs stand side by side, opened at their first difference.
    """
    from ._recordings import is_recording, open_recording, with_run_ids
    from ._viewer._page import build, distinct

    gc.disable()  # the events live to the end, and collecting would make reading them four times slower
    click.get_current_context().call_on_close(gc.enable)
    sources = with_run_ids(file, other, run_ids)
    if is_recording(out) or Path(out).resolve() in [Path(path).resolve() for path, _ in sources]:
        raise BadInput(f"The page would overwrite the recording {out}. Give -o another file.")
    transcripts = [open_recording(*source) for source in sources]
    names = [Path(path).name + ("" if run_id is None else f": {run_id}") for path, run_id in sources]
    build(list(zip(distinct(names), transcripts, strict=True))).write(out)
    size = Path(out).stat().st_size
    if as_json:
        say_json({"page": out, "bytes": size})
    else:
        say(f"Wrote {out} ({size / 1e3:,.0f} kB). Open it in a browser.")
