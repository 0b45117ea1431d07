import asyncio
import importlib
import shlex
import sys
from pathlib import Path

import pytest
from support.command import DEBATE, SCRIPT, callboard, data, folder, refusal, write  # noqa: F401
from support.model_server import ModelServer, Say

from callboard.runtime import Transcript, live

ASKING = """
import asyncio
from typing import Literal
from callboard.runtime import question

async def team(request):
    asked = question("How many?", int), question("Name?"), question("Which?", Literal["1", "2"])
    return list(await asyncio.gather(*asked))
"""


def record(name, script=SCRIPT, *more):
    write({"script.yml": script})
    callboard("run", "team.yml", "Monthly or annual?", "--script", "script.yml", "--record", name, *more)


def wait(run_id):
    return callboard("run", "shop:clerk", "A room.", "--journal", "runs.db", "--run-id", run_id, code=1)


def test_a_replay_needs_no_script_and_shows_the_first_difference():
    record("run.jsonl")
    Path("script.yml").unlink()
    assert "The same as the recording" in callboard("replay", "run.jsonl", "team.yml").stdout
    write({"team.yml": DEBATE.replace("Decide.", "Choose.")})
    assert "persona: 'Decide.' != 'Choose.'" in callboard("replay", "run.jsonl", "team.yml", code=1).stdout
    result = data("replay", "run.jsonl", "team.yml", code=1)
    assert not result["same"] and "Choose." in result["difference"]["new"]


def test_a_run_that_stopped_early_or_failed_replays_too():
    for more in (("--max-turns", "1"), ()):
        write({"script.yml": "pro: [a]\ncon: [b]"})
        stop = data("run", "team.yml", "Hi", "--script", "script.yml", "--record", "run.jsonl", *more, code=1)["stop"]
        assert data("replay", "run.jsonl", "team.yml")["stop"] == stop == ("budget" if more else "failed")


def test_show_tells_a_conversation_and_filters_it():
    record("run.jsonl")
    text = callboard("show", "run.jsonl").stdout
    assert text.startswith("Request\n  Monthly or annual?\n\npro  (turn 1)\n  Cheaper.\n\ncon")
    assert text.endswith("Answer\n  Go annual.\n\nIts stop is done, after 3 turns.\n")
    assert callboard("show", "run.jsonl", "--agent", "con").stdout == "con  (turn 1)\n  Riskier.\n\n"
    spawns = data("show", "run.jsonl", "--kind", "spawn", "--agent", "pro")["events"]
    assert [(event["kind"], event["actor"]) for event in spawns] == [("spawn", "main/judge/pro")]
    assert len(data("show", "run.jsonl", "--all")["events"]) == len(Transcript.read("run.jsonl"))
    assert data("show", "run.jsonl", "--kind", "tool")["events"] == []
    assert "It has: con, judge" in refusal("show", "run.jsonl", "--agent", "cno")
    assert "no kind 'trun'" in refusal("show", "run.jsonl", "--kind", "trun")


def test_a_recording_that_was_cut_off_is_shown_with_a_warning():
    record("run.jsonl")
    Path("run.jsonl").write_bytes(Path("run.jsonl").read_bytes()[:-20])
    result = callboard("show", "run.jsonl")
    assert result.stderr.startswith("Warning: run.jsonl is cut off") and "Its stop is interrupted" in result.stdout


def test_a_recording_that_lacks_a_field_is_refused():
    record("run.jsonl")
    write({"run.jsonl": Path("run.jsonl").read_text().replace('"persona"', '"p"').replace('"reason"', '"r"')})
    assert "damaged" in refusal("show", "run.jsonl") and "damaged" in refusal("diff", "run.jsonl", "run.jsonl")


@pytest.mark.parametrize("file", ["none", "team.yml", "."])
def test_what_is_no_recording_is_refused(file):
    for words in ("show", file), ("diff", file, file), ("runs", file), ("replay", file, "team.yml"):
        assert file in refusal(*words)
    assert file in refusal("resume", file, "team.yml") and file in refusal("answer", file, "team.yml", "yes")


def test_diff_shows_the_turns_that_differ_and_not_who_was_quicker():
    record("a.jsonl")
    record("slow.jsonl", SCRIPT.replace("[Cheaper.]", "{replies: [Cheaper.], latency: 5}"))
    record("b.jsonl", SCRIPT.replace("Riskier.", "Dearer."))
    assert "same in all 3 turns. So are the bytes." in callboard("diff", "a.jsonl", "a.jsonl").stdout
    assert "differ elsewhere" in callboard("diff", "a.jsonl", "slow.jsonl").stdout
    text = callboard("diff", "a.jsonl", "b.jsonl", code=1).stdout
    assert "con, turn 1\n  reply:\n  - Riskier.\n  + Dearer.\n" in text and text.endswith("2 of 3 turns differ.\n")
    assert [turn["agent"] for turn in data("diff", "a.jsonl", "b.jsonl", code=1)["turns"]] == ["con", "judge"]
    callboard("run", "team.yml", "Hi", "--script", "script.yml", "--record", "c.jsonl", "--max-turns", "2", code=1)
    text = callboard("diff", "b.jsonl", "c.jsonl", code=1).stdout
    assert "judge, turn 1, only in b.jsonl" in text and "- done\n  + budget" in text


def test_with_nobody_to_ask_it_says_how_to_go_on():
    assert "with --journal FILE" in callboard("run", "shop:clerk", "A room.", code=1).stderr


def test_a_run_waits_is_listed_and_goes_on_with_the_command_that_it_printed():
    told = wait("A 17").stderr
    listed = callboard("runs", "runs.db").stdout
    assert "A 17  waiting" in listed and 'waits for: May clerk call pay with {"euros": 40}?' in listed
    assert data("resume", "runs.db", "shop:clerk", code=1)["questions"][0]["expects"] == "bool"
    assert data("replay", "runs.db", "shop:clerk")["stop"] == "waiting"
    assert "yes or no" in refusal("answer", "runs.db", "shop:clerk", "perhaps")

    result = data(*shlex.split(told.splitlines()[-1])[1:])
    assert (result["answer"], result["usage"]["turns"]) == ("paid 40", 3)
    assert data("resume", "runs.db", "shop:clerk") == result
    assert Path("booked.txt").read_text() == "A\n"
    assert [(run["status"], run["request"]) for run in data("runs", "runs.db")["runs"]] == [("done", "A room.")]
    assert "no open question" in refusal("answer", "runs.db", "shop:clerk", "no")
    assert "was answered: yes" in callboard("show", "runs.db").stdout


def test_among_several_runs_none_is_guessed():
    wait("a"), wait("b")
    assert "It has: b (waiting), a (waiting)." in refusal("answer", "runs.db", "shop:clerk", "yes")
    assert "is of clerk" in refusal("resume", "runs.db", "shop:pay", "--run-id", "a")
    assert "'c'" in refusal("resume", "runs.db", "shop:clerk", "--run-id", "c")
    assert "other arguments" in refusal("run", "shop:clerk", "Other.", "--journal", "runs.db", "--run-id", "a")
    assert "not a transcript" in refusal("run", "shop:clerk", "Hi", "--record", "runs.db")
    assert "was not run" in data("answer", "runs.db", "shop:clerk", "No", "--run-id", "b")["answer"]
    assert [run["id"] for run in data("runs", "runs.db", "--status", "waiting")["runs"]] == ["a"]
    assert data("answer", "runs.db", "shop:clerk", "y")["run_id"] == "a"
    assert data("diff", "runs.db", "--run-id", "a", "--run-id", "b", code=1)["ending"]["a"]["answer"] == "paid 40"


def test_each_answer_reaches_its_own_question_as_its_own_type():
    write({"mine.py": ASKING})
    many, name, which = data("run", "mine:team", "Hi", "--journal", "runs.db", code=1)["questions"]
    answer = "answer", "runs.db", "mine:team"
    assert "several open questions" in refusal(*answer, "3")
    assert "takes int" in refusal(*answer, "three", "--question", many["id"])
    callboard(*answer, "2", "--question", which["id"], code=1)
    callboard(*answer, "010", "--question", name["id"], code=1)
    assert data(*answer, "3")["answer"] == [3, "010", "2"]


def test_a_run_that_python_began_is_answered_and_replayed():
    sys.path.insert(0, "")
    importlib.invalidate_caches()
    asyncio.run(live(importlib.import_module("shop").clerk, "A room.", journal="runs.db", run_id="A"))
    assert data("answer", "runs.db", "shop:clerk", "yes")["answer"] == "paid 40"
    assert data("replay", "runs.db", "shop:clerk")["same"]


def test_a_run_on_ones_own_server_is_never_resumed_on_the_providers():
    pytest.importorskip("openai")
    write({"team.yml": "agents: [{id: a, tools: {allow: [pay]}}]\napproval: {requireApproval: [{tool: pay}]}"})
    with ModelServer([Say(calls=[("pay", {"euros": 1})]), "Paid."]) as server:
        tools, url = ("--tools", "shop"), ("--base-url", server.base_url("openai"))
        words = "run", "team.yml", "Hi", "--model", "openai:any", "--price", "0", "--journal", "runs.db"
        assert callboard(*words, *tools, *url, code=1).stderr.endswith("--tools shop --base-url URL\n")
        assert "Give it again" in refusal("answer", "runs.db", "team.yml", "yes", *tools)
        assert data("answer", "runs.db", "team.yml", "yes", *tools, *url)["answer"] == "Paid."
        assert len(server.requests) == 2


def test_a_replay_clips_the_causes_of_a_difference_and_nothing_else():
    record("run.jsonl", SCRIPT.replace("Riskier.", "Riskier. " * 20))
    write({"team.yml": DEBATE.replace("Decide.", "Choose.")})
    where, causes = callboard("replay", "run.jsonl", "team.yml", code=1).stdout.split("What led there:\n")
    whole = data("replay", "run.jsonl", "team.yml", code=1)["difference"]["text"].split("What led there:\n")
    assert where == whole[0] and len(whole[1].splitlines()[0]) > 80
    assert causes.splitlines() == [it if len(it) <= 80 else f"{it[:77]}..." for it in whole[1].splitlines()]
