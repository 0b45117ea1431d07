"""The viewer's call, its command and the size of its pages. test_view_page.py drives the page itself."""

import asyncio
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
from callboard.runtime import Journal, RecordingError, live, simulate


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
        (["notes.txt", "-o", "a.jsonl"], "would overwrite"),
        (["a.jsonl", "--run-id", "x"], "Leave out --run-id"),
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


@pytest.fixture
def journal(folder):
    for name in ("ann", "bob"):
        asyncio.run(live(Agent("greeter", lambda view: f"Hi, {view.task}."), name, journal="runs.db", run_id=name))
    return folder / "runs.db"


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [
        ("runs.db --run-id bob", ["runs.db: bob"]),
        ("runs.db --run-id bob --run-id ann", ["runs.db: bob", "runs.db: ann"]),
        ("a.jsonl runs.db --run-id bob", ["a.jsonl", "runs.db: bob"]),
    ],
)
def test_a_journals_runs_are_chosen_by_id(journal, arguments, labels):
    before = journal.read_bytes()
    assert command(*arguments.split()).exit_code == 0
    data = data_of((journal.parent / "run.html").read_text("utf-8"))
    assert [run["label"] for run in data["runs"]] == labels
    assert ("Hi, bob." in data["values"], "Hi, ann." in data["values"]) == (True, "ann" in arguments)
    assert journal.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("runs.db", "holds 2 runs. Choose one with --run-id"),
        ("runs.db --run-id cy", "has no run 'cy'. It has: bob (done), ann (done)."),
        ("runs.db --run-id=", "is not an id"),
        ("a.jsonl runs.db --run-id ann --run-id bob", "too many --run-id"),
        ("a.jsonl -o runs.db", "would overwrite"),
    ],
)
def test_a_wrong_choice_of_run_is_named(journal, arguments, words):
    result = command(*arguments.split())
    assert result.exit_code == 2
    assert words in result.stderr


def test_a_damaged_journal_is_called_damaged(journal):
    journal.write_bytes(journal.read_bytes()[:200])
    result = command("runs.db", "--run-id", "ann")
    assert (result.exit_code, "damaged" in result.stderr) == (2, True)


def test_a_journal_with_one_run_needs_no_id(journal):
    Journal(journal).delete("ann")
    assert "Hi, bob." in view(journal).html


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
