"""What only a real process or a terminal can show."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import COMMAND, SHOP, Terminal, callboard, data, folder, write  # noqa: F401
from support.model_server import ModelServer, Say

from callboard.cli._main import _COMMANDS

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")

NASTY = "[blink]x[/blink] :smile: \x1b]0;title\x07\x1b[31m\x9b2J \u202e\rback"
SPELLED = r"[blink]x[/blink] :smile: \x1b]0;title\x07\x1b[31m\x9b2J \u202e\rback"
SCRIPTED = "run", "team.yml", "Hi", "--script", "script.yml"


def test_help_imports_none_of_the_library():
    """That is what makes it quick."""
    code = f"""
import sys
from callboard.cli._main import main
for name in ["--help", *{list(_COMMANDS)}]:
    assert main([name, "--help"], standalone_mode=False) == 0
heavy = ("callboard.runtime", "asyncio", "attr", "rich", "yaml", "msgspec")
assert not [name for name in heavy if name in sys.modules]
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("name", _COMMANDS)
def test_every_command_has_json(name):
    assert "--json" in callboard(name, "--help").stdout


def test_a_models_text_is_only_text_in_every_command():
    write({"script.yml": json.dumps({"pro": [NASTY], "con": ["b\njudge  (turn 9)"], "judge": [NASTY]})})
    outputs = [callboard("run", "team.yml", NASTY, "--script", "script.yml", "--journal", "runs.db").output]
    write({"script.yml": "pro: [a]\ncon: [b]\njudge: [c]"})
    callboard(*SCRIPTED, "--record", "other.jsonl")
    for *words, code in [
        ("show", "runs.db", 0),
        ("show", "runs.db", "--all", 0),
        ("runs", "runs.db", 0),
        ("replay", "runs.db", "team.yml", 0),
        ("diff", "runs.db", "other.jsonl", 1),
    ]:
        outputs.append(callboard(*words, code=code, color=True).output)
    for text in outputs:
        assert "[blink]x[/blink]" in text and not re.search("[\x07\x1b\x9b\u202e\r]|^judge  .turn 9", text, re.M)
    assert data("show", "runs.db")["answer"] == NASTY


def test_a_terminal_gets_colour_and_none_of_a_models_codes():
    write({"script.yml": json.dumps({"pro": [NASTY], "con": ["b"], "judge": ["The verdict."]})})
    with Terminal(*SCRIPTED) as terminal:
        assert terminal.wait() == 0
    assert "\x1b[1;36mpro" in terminal.text and SPELLED in terminal.text and "\x1b]0" not in terminal.text
    assert terminal.text.count("The verdict.") == 1


def test_a_terminal_gets_whole_words_and_a_pipe_the_answer_as_it_is():
    answer = " ".join(["elephant"] * 12)
    write({"script.yml": json.dumps({"pro": ["a"], "con": ["b"], "judge": [answer]})})
    with Terminal(*SCRIPTED) as terminal:
        assert terminal.wait() == 0
    assert [line.count("elephant") for line in terminal.text.splitlines()[-2:]] == [9, 3]
    assert callboard(*SCRIPTED).stdout == f"{answer}\n"


def test_a_terminal_is_asked_on_the_spot_and_no_color_keeps_it_plain():
    with Terminal("run", "shop:clerk", "A room.", NO_COLOR="1") as terminal:
        for typed in ("perhaps\n", "yes\n"):
            terminal.expect("Your answer (yes or no): ")
            terminal.type(typed)
        assert terminal.wait() == 0
    assert "not 'perhaps'" in terminal.text and terminal.text.endswith("paid 40\r\n") and "\x1b" not in terminal.text
    assert terminal.text.count("May clerk call pay") == 1 and Path("booked.txt").read_text() == "A\n"


def test_a_wrong_answer_at_a_terminal_is_refused_without_the_questions_id():
    source = "from callboard.runtime import question\nasync def team(request): return await question('How many?', int)"
    write({"asking.py": source})
    with Terminal("run", "asking:team", "Hi", NO_COLOR="1") as terminal:
        for typed in ("three\n", "3\n"):
            terminal.expect("Your answer (int): ")
            terminal.type(typed)
        assert terminal.wait() == 0
    assert "\ntakes int, not 'three'" in terminal.text


def test_a_question_at_a_terminal_expires():
    source = SHOP.replace("approval=True", "approval=Approval(expires=0.01)").replace("Agent, ", "Agent, Approval, ")
    write({"shop.py": source})
    with Terminal("run", "shop:clerk", "A room.") as terminal:
        assert terminal.wait() == 0
    assert "got no answer in time" in terminal.text


@pytest.mark.parametrize("how", ["Ctrl-C", "Ctrl-D"])
def test_leaving_a_question_keeps_it_open(how):
    with Terminal("run", "shop:clerk", "A room.", "--journal", "runs.db", "--run-id", "A") as terminal:
        terminal.expect("Your answer")
        terminal.process.send_signal(signal.SIGINT) if how == "Ctrl-C" else terminal.type("\x04")
        assert terminal.wait() == 1
    assert "callboard resume runs.db shop:clerk --run-id A" in terminal.text and "Traceback" not in terminal.text
    assert data("answer", "runs.db", "shop:clerk", "yes")["answer"] == "paid 40"
    assert Path("booked.txt").read_text() == "A\n"


def test_ctrl_c_in_mid_stream_keeps_the_recording_and_the_run_resumes():
    pytest.importorskip("openai")
    with ModelServer(["Cheaper.", "Riskier.", Say(["Half a ", "\x1b]0;thought "], end="hang"), "Whole."]) as server:
        url = "--base-url", server.base_url("openai")
        model = "--model", "openai:any", "--price", "1", *url
        with Terminal("run", "team.yml", "Hi", *model, "--journal", "runs.db", "--record", "run.jsonl") as terminal:
            terminal.expect(r"Half a \x1b]0;thought")
            terminal.process.send_signal(signal.SIGINT)
            assert terminal.wait() == 1
        assert "The recording is in run.jsonl" in terminal.text and "callboard resume runs.db" in terminal.text
        assert "Traceback" not in terminal.text and terminal.text.rfind("\x1b[?25h") > terminal.text.rfind("\x1b[?25l")
        assert data("replay", "run.jsonl", "team.yml")["usage"]["turns"] == 2
        result = callboard("resume", "runs.db", "team.yml", *url)
        assert result.stdout == "Whole.\n" and "  Whole.\n" in result.stderr and len(server.requests) == 4


def test_ctrl_c_in_a_simulated_run_keeps_its_recording():
    source = """
from callboard.actors import Agent
from callboard.patterns import Pipeline
def interrupt(view): raise KeyboardInterrupt
team = Pipeline([Agent("a", lambda view: "Kept."), Agent("b", interrupt)])
"""
    write({"mine.py": source})
    assert data("run", "mine:team", "Hi", "--record", "run.jsonl", code=1)["stop"] == "interrupted"
    assert "Kept." in callboard("show", "run.jsonl").stdout


@pytest.mark.parametrize("closed", ["stdout", "stderr"])
def test_a_closed_pipe_is_no_traceback(closed):
    read, written = os.pipe()
    os.close(read)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed: written}
    result = subprocess.run([*COMMAND, *SCRIPTED], text=True, **streams)
    os.close(written)
    if closed == "stdout":
        assert result.returncode == 1 and result.stderr.endswith("Done in 3 turns.\n")
    else:  # progress that nobody reads is no reason to lose a run
        assert (result.returncode, result.stdout) == (0, "Go annual.\n")
