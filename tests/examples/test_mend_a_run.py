import runpy
from pathlib import Path

import pytest

from callboard.cli import compare_batches
from callboard.runtime import Transcript, replay


@pytest.mark.slow
def test_a_bad_run_is_mended_by_a_fork_and_two_batches_show_the_gain(capsys, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mend_a_run.py"))
    example["main"](tmp_path)
    printed = capsys.readouterr().out
    assert "We have sent you 60.\nThe fork: Sorry about that. We have sent you 20.\nReally paid: [60]" in printed
    mended = Transcript.read(tmp_path / "fork.jsonl")
    assert replay(mended, example["new"], example["CLAIMS"][1]).transcript == mended
    assert compare_batches(tmp_path / "before", tmp_path / "after").verdict == "better"
    assert ["sent you 20" in (tmp_path / it).read_text() for it in ("bad.html", "fork.html")] == [False, True]
    assert "Never refund more" in (tmp_path / "batches.html").read_text()
