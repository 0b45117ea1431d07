import re
import runpy
from pathlib import Path

import pytest

from callboard.runtime import simulate


@pytest.mark.slow
def test_the_reported_bug_is_found_is_repeated_by_its_line_and_is_gone_after_the_fix(capsys, monkeypatch):
    """If a later LangGraph mends the bug, the example needs another."""
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hosted_approval.py"))
    example["main"]()
    printed = capsys.readouterr().out
    complaint = "Only A17 was approved, but the desk refunded ['A17', 'B2']"
    assert "A plain test passes: the desk refunded ['A17']." in printed
    assert f"AssertionError: {complaint}" in printed
    assert re.search(r"except that:\n  - .* before .*\nRun it", printed)  # one change of order is enough
    assert "With the fix: No failure in 200 runs" in printed

    [schedule] = re.findall(r"simulate\(desk, False, schedule='(.+)', stand_ins", printed)
    with pytest.raises(AssertionError, match=re.escape(complaint)):
        simulate(example["desk"], False, schedule=schedule, stand_ins=example["STAND_INS"])
