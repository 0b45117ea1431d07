import runpy
import sys
from math import sqrt
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
STUDY = runpy.run_path(str(EXAMPLES / "coordination_costs.py"))
TRIALS = 25


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("orchestrator", ["Fixes (quick, revisions: 1): Totals no longer", "done after 9 turns and 12 s"]),
        ("supervisor", ["4. writer -> lead: Good news!", "stalled after 3 turns", "Best: Order A17 arrives on Friday"]),
        ("blackboard_controller", ["database  because", "network   because", "certificate has expired. (7 turns)"]),
        ("delegation", ["payroll      refused", "market wrote $40M; finance wrote $25M", "done in 9 s, for $0.12"]),
        ("coordination_costs 1", ["1 seeded trials", "0.729 ±", "27.0   25000", "outside critic"]),
    ],
)
def test_an_example_prints_what_it_shows(command, lines, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", command.split())
    runpy.run_path(str(EXAMPLES / f"{sys.argv[0]}.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert [line for line in lines if line not in out] == []


@pytest.mark.parametrize("study", STUDY["STUDIES"])
def test_the_runs_agree_with_the_closed_form(study):
    """Each figure within four standard errors, and a study's mean within three, which is about 0.1 at these trials."""
    figures = list(study(TRIALS))
    assert [it for it in figures if abs(it.accuracy - it.closed_form) > 4 * it.error] == []
    assert abs(sum(it.accuracy - it.closed_form for it in figures)) < 3 * sqrt(sum(it.error**2 for it in figures))
    for it in figures:
        if it.team == "blackboard":
            assert (it.turns, it.tokens) == (2 * it.x + 3, STUDY["board_tokens"](it.x))


def test_the_closed_forms_on_cases_small_enough_to_count():
    assert STUDY["majority"](3, 0.7) == pytest.approx(0.7**3 + 3 * 0.7**2 * 0.3)
    assert STUDY["majority"](3, 0.7, 1, 0) == pytest.approx(1 - 0.3**3)
    assert STUDY["reviewed"](0.9, 2) == pytest.approx(0.9 * 0.9 + (0.9 * 0.1 + 0.1 * 0.8) * 0.9)
