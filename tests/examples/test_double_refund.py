import runpy
from pathlib import Path


def test_the_bug_passes_a_plain_test_is_found_and_is_gone_after_the_fix(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "double_refund.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "A plain test passes: A17 was refunded 1x." in printed
    assert "AssertionError: A17 was refunded 2x" in printed
    assert "except that:\n  - Lookup from email/agent reached ledger before Refund from chat/agent\nRun it" in printed
    assert "With the fix: No failure in 6 runs, which is all there are." in printed
