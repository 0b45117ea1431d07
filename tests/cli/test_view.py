"""The viewer's call, its command and the size of its pages. test_view_page.py drives the page itself."""

import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import scenes

from callboard.actors import Agent, Scripted
from callboard.cli import view
from callboard.cli._main import main
from callboard.patterns import Debate
from callboard.runtime import RecordingError, simulate


def data_of(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html, re.S)[1])


def command(*arguments):
    return CliRunner().invoke(main, ["view", *arguments])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.desk().transcript.write("a.jsonl")
    return tmp_path


def test_the_command_and_the_call_write_the_same_page(folder):
    result = command("a.jsonl", "-o", "a.html")
    assert (result.exit_code, result.stdout.split()[:2]) == (0, ["Wrote", "a.html"])
    view(folder / "a.jsonl").write("b.html")
    assert (folder / "a.html").read_bytes() == (folder / "b.html").read_bytes()
    assert str(folder) not in (folder / "b.html").read_text("utf-8")


def test_two_files_of_one_name_are_told_apart(folder):
    (folder / "new").mkdir()
    scenes.desk("Other words.").transcript.write("new/a.jsonl")
    assert command("a.jsonl", "new/a.jsonl").exit_code == 0
    data = data_of((folder / "run.html").read_text("utf-8"))
    assert [run["label"] for run in data["runs"]] == ["First run (a.jsonl)", "Second run (a.jsonl)"]
    assert data["difference"] == scenes.desk().transcript.diff(scenes.desk("Other words.").transcript).seq


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.jsonl"], "Cannot read"),
        (["notes.txt"], "not a Callboard transcript"),
        (["a.jsonl", "notes.txt"], "notes.txt is not"),
        (["a.jsonl", "-o", "./a.jsonl"], "would overwrite"),
        (["a.jsonl", "-o", "nowhere/run.html"], "Cannot write the page"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(folder, arguments, words):
    (folder / "notes.txt").write_text("Buy milk.\n")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    result = command(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_a_cut_off_file_is_shown_with_a_warning(folder):
    (folder / "cut.jsonl").write_bytes((folder / "a.jsonl").read_bytes()[:-20])
    result = command("cut.jsonl")
    assert result.exit_code == 0
    assert "Warning: cut.jsonl is cut off" in result.stderr


def test_the_call_says_what_it_takes():
    with pytest.raises(TypeError, match="not Outcome.*rather than its .result"):
        view(scenes.desk().result)
    with pytest.raises(RecordingError, match="kept only its digest"):
        view(simulate(lambda: 1, record="digest"))


def test_importing_the_package_imports_none_of_the_library():
    code = "import sys, callboard.cli; print([name for name in sys.modules if name.startswith('callboard.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['callboard.cli']"


def test_a_long_conversation_grows_its_page_in_a_line():
    def size(rounds):
        speakers = [Agent(name, Scripted([f"{name} {n} " * 40 for n in range(rounds)])) for name in ("pro", "con")]
        run = simulate(Debate(speakers, moderator=Agent("judge", Scripted(["Done."])), rounds=rounds), "Go on.")
        return len(json.dumps(data_of(view(run).html)))

    assert size(160) < 4.4 * size(40)


def test_a_small_file_that_stands_for_a_vast_value_gives_a_small_page():
    assert len(view(scenes.vast(), scenes.vast(last=1)).html) < 400_000


def test_the_costs_are_the_outcomes_own():
    run = scenes.desk()
    costs = {row["agent"]: row for row in data_of(view(run).html)["runs"][0]["costs"]}
    assert {name: (row["turns"], row["output_tokens"], row["usd"]) for name, row in costs.items()} == {
        name: (usage.turns, usage.output_tokens, float(usage.usd)) for name, usage in run.result.usage.agents
    }
