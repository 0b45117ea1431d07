"""Runs the code blocks of the README and the manual: those of one page in order, in a fresh process and folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import pages
from support.model_server import ModelServer

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def run_page(page, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-W", "error", pages.__file__, page]
    with ModelServer() as server:  # stands for both providers
        env = {**os.environ, **server.environ, "PATH": path}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.manual
@pytest.mark.parametrize("page", [page for page in PAGES if pages.blocks(page)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    result = run_page(page, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("block", ["```python\nassert 1 == 2\n```", "```console\n$ callboard nonsense\n```"])
def test_a_wrong_block_fails(block, tmp_path):
    (tmp_path / "page.md").write_text(block)
    assert run_page(tmp_path / "page.md", tmp_path).returncode != 0


def test_the_manual_stays_short():
    manual = [page.read_text("utf-8") for page in PAGES if page.parent.name == "docs"]
    assert len(manual) <= 21 and sum(len(text.split()) for text in manual) <= 31_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = pages.FENCE.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
