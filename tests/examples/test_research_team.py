import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "research_team.py"


def test_the_report_follows_a_rewrite_an_edit_and_a_second_draft(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    said = capsys.readouterr().out
    assert "@" not in said and "Over 2 years" in said and "has_sources: send_back" in said
    assert said.endswith("(survey-24, installs)\n")
