"""`python screenshot.py PICTURE.png` makes the README's picture: the viewer, on a run of the support desk."""

import runpy
import sys
import tempfile
from pathlib import Path

from browser import chromium

from callboard.cli import view
from callboard.runtime import simulate


def main(picture):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "support_desk.py"))
    run = simulate(example["desk"], list(example["ROUTES"])[-1])
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        run.transcript.write(transcript := Path(folder, "support_desk.jsonl"))
        view(transcript).write(page := Path(folder, "run.html"))
        tab = browser.new_page(viewport={"width": 1360, "height": 860}, color_scheme="light")
        tab.goto(page.as_uri())
        tab.locator(".lanes .turn.slowest").nth(2).click()
        tab.mouse.move(0, 0)
        tab.screenshot(path=picture)


if __name__ == "__main__":
    main(sys.argv[1])
