import shlex
from pathlib import Path

import pytest
from support.command import Terminal, callboard, data, folder, refusal, write  # noqa: F401
from support.model_server import ModelServer, Say, Status

from callboard.runtime import Journal, Transcript, simulate

TILL = """\
from dataclasses import dataclass
from pathlib import Path

from callboard.runtime import effect


@dataclass
class Receipt:
    cents: int


@effect
def look_up(order: str) -> str:
    return "It cost 40."


@effect(repeatable=False)
def refund(cents: int) -> Receipt:
    with Path("ledger").open("a") as file:
        file.write(f"{cents}\\n")
    return Receipt(cents)
"""
DESK = """\
from callboard.actors import Agent, tool
from till import look_up, refund

clerk = Agent("clerk", "openai:small", tools=[look_up, refund])
careful = Agent("clerk", "openai:small", tools=[look_up, refund], instructions="Pay only what it cost.")
asking = Agent("clerk", "openai:small", tools=[look_up, tool(refund, approval=True)])
"""
LOOK = Say(calls=[("look_up", {"order": "A17"})])


def pay(cents):
    return Say(calls=[("refund", {"cents": cents})])


def ledger():
    return list(map(int, Path("ledger").read_text().split()))


@pytest.fixture
def server():
    """It has served a run that paid 400, in bad.jsonl and in runs.db."""
    write({"till.py": TILL, "desk.py": DESK})
    with ModelServer([LOOK, pay(400), "Paid 400."]) as running:
        running.flags = "--base-url", running.base_url("openai")
        kept = "--record", "bad.jsonl", "--journal", "runs.db", "--run-id", "order/17"
        callboard("run", "desk:clerk", "Refund A17", *running.flags, "--price", "1000", *kept)
        running.requests.clear()
        yield running


def printed_command(result, name):
    [line] = [it for it in result.stderr.splitlines() if it.strip().startswith(f"callboard {name}")]
    return shlex.split(line)[1:]


@pytest.mark.parametrize(
    ("file", "made"), [(["bad.jsonl"], "bad"), (["runs.db", "--run-id", "order/17"], "order_17"), (["runs.db"], "run")]
)
def test_a_fork_pays_only_for_what_is_new_and_is_a_recording_like_any_other(server, file, made):
    before = Path("bad.jsonl").read_bytes(), Journal("runs.db").runs()
    server.will(pay(40), "Paid 40.")
    words = "desk:careful", "--at", "clerk:2", "--stand-in", 'refund={"cents": 40}', *server.flags
    result = callboard("fork", *file, *words)
    assert (result.stdout, ledger(), len(server.requests)) == ("Paid 40.\n", [400], 2)
    assert "3 model calls, 45 tokens, $0.0450. Paid for anew: 2 model calls, $0.0300." in " ".join(
        result.stderr.split()
    )
    assert (Path("bad.jsonl").read_bytes(), Journal("runs.db").runs()) == before
    assert data("replay", f"{made}.fork-1.jsonl", "desk:careful")["same"]
    callboard(*printed_command(result, "view"))
    assert "Paid 40." in Path("run.html").read_text()


def test_an_act_needs_to_be_allowed(server):
    server.will(pay(40), pay(40), "Paid 40.")
    words = "fork", "bad.jsonl", "desk:careful", "--at", "clerk:2", *server.flags
    [stopped] = data(*words, code=1)["forks"]
    assert "--stand-in refund=VALUE, or run it for real with --allow refund." in stopped["reason"]
    assert (stopped["stop"], ledger(), data("replay", stopped["recording"], "desk:careful")["same"]) == (
        "failed",
        [400],
        True,
    )
    [done] = data(*words, "--allow", "refund")["forks"]
    assert (done["recording"], ledger()) == ("bad.fork-2.jsonl", [400, 40])


def test_several_forks_show_how_often_the_change_mends_the_run(server):
    server.will("Paid 40.", "Paid 400.", "paid  40.", Status(401), "Paid 40.")
    words = "fork", "bad.jsonl", "desk:careful", "--at", "clerk:3", "--times", 5, "--expect", "Paid 40.", *server.flags
    report = data(*words, "--record", "try.jsonl", code=1)
    assert [it["recording"] for it in report["forks"]] == [f"try-{n}.jsonl" for n in range(1, 6)]
    assert (report["passed"], len(server.requests)) == (3, 5)
    assert 0.1 < report["interval"][0] < 0.6 < report["interval"][1] < 1
    server.will(*["Paid 40."] * 5)
    assert "5 of 5 forks passed" in callboard(*words).stdout


CHECKS = """\
from callboard.actors import Agent, Model, Price

judge = Agent("judge", Model("openai:strict", base_url=%r, price=Price(1000, 1000)), output=str)


def paid_right(answer, row, transcript, typed_answer):
    assert (row["request"], typed_answer) == ("Refund A17", answer)
    return transcript.filter("effect")[-2].data["arguments"] == {"cents": 40}
"""


def test_forks_are_scored_by_a_function_or_a_judge(server):
    write({"checks.py": CHECKS % server.flags[1]})
    words = "fork", "bad.jsonl", "desk:careful", "--at", "clerk:2", "--stand-in", 'refund={"cents": 1}', *server.flags
    server.will(pay(400), "Paid.", pay(40), "Paid.")
    lines = data(*words, "--times", 2, "--score", "checks:paid_right", code=1)["forks"]
    assert [it["score"] for it in lines] == [0, 1]
    server.will("Paid.", "yes")
    said = callboard(*words, "--score", "checks:judge", "--record", "new.jsonl").stderr
    assert "Paid for anew: 2 model calls, $0.0300" in " ".join(said.split())
    assert Transcript.read("new.judge.jsonl").turns()[0].reply == "yes"


def test_several_forks_do_an_allowed_act_once(server):
    server.will(*[pay(40), "Paid 40."] * 3)
    callboard("fork", "bad.jsonl", "desk:clerk", "--at", "clerk:2", "--times", 3, "--allow", "refund", *server.flags)
    assert (ledger(), len(server.requests)) == ([400, 40], 6)


@pytest.mark.parametrize(
    ("at", "answer", "shown"),
    [
        ("clerk:2", '{"call": "look_up", "arguments": {"order": "B2"}}', "17"),
        ("tool", "17", "17"),
        ("tool", "It was: free", "It was: free"),
    ],
)
def test_an_answer_is_typed_in(server, at, answer, shown):
    at = Transcript.read("bad.jsonl").filter(at)[0].seq if at == "tool" else at
    callboard(
        "fork", "bad.jsonl", "desk:clerk", "--at", at, "--answer", answer, "--stand-in", "look_up=17", *server.flags
    )
    assert list(server.requests[0].results.values())[-1] == shown


def test_a_reply_that_is_typed_in_stays_text(server):
    text = '{"verdict": "no: 1"}'
    result = callboard("fork", "bad.jsonl", "desk:clerk", "--at", "clerk:3", "--answer", text, *server.flags)
    assert (result.stdout, server.requests, "No turn was paid for anew." in result.stderr) == (f"{text}\n", [], True)


def test_a_new_question_waits_and_the_printed_command_answers_it(server):
    server.will(pay(40), "Paid 40.")
    words = "fork", "bad.jsonl", "desk:asking", "--at", "clerk:2", "--allow", "refund", *server.flags
    again = printed_command(callboard(*words, code=1), "fork")
    assert ledger() == [400]
    assert callboard(*(server.flags[1] if it == "URL" else it for it in again)).stdout == "Paid 40.\n"
    assert (ledger(), len(server.requests)) == ([400, 40], 2)


@pytest.mark.slow
def test_a_new_question_is_asked_at_a_terminal(server):
    server.will(pay(40), "Paid 4.")
    with Terminal(
        "fork", "bad.jsonl", "desk:asking", "--at", "clerk:2", "--allow", "refund", *server.flags
    ) as terminal:
        terminal.expect("Your answer")
        terminal.type("yes cents=4\n")
        assert (terminal.wait(), ledger()) == (0, [400, 4])


def test_the_recorded_options_hold_unless_others_are_given(server):
    words = "fork", "bad.jsonl", "desk:clerk", "--at", "clerk:3"
    assert "Give it again" in refusal(*words)
    assert data(*words, *server.flags, "--max-turns", 2, code=1)["forks"][0]["stop"] == "budget"
    [line] = data(*words, *server.flags, "--model", "openai:large", "--price", "2000")["forks"]
    assert ([it.model for it in server.requests], line["paid"]["usd"]) == (["large"], 0.03)


def test_a_team_file_is_forked_under_a_new_prompt_or_script():
    callboard("run", "team.yml", "Which?", "--script", "script.yml", "--record", "run.jsonl")
    callboard("fork", "run.jsonl", "team.yml", "--at", "con", "--record", "same.jsonl")
    assert Path("same.jsonl").read_bytes() == Path("run.jsonl").read_bytes()
    write({"team.yml": Path("team.yml").read_text().replace("Decide.", "Be bold.")})
    write({"new.yml": Path("script.yml").read_text().replace("annual", "monthly")})
    assert callboard("fork", "run.jsonl", "team.yml", "--at", "judge", "--script", "new.yml").stdout == "Go monthly.\n"
    assert "Be bold." in Transcript.read("run.fork-1.jsonl").filter("turn")[-1].data["persona"]


@pytest.mark.parametrize("options", [[], ["--max-turns", "5"]])
def test_a_run_that_python_started_is_forked(options):
    write({"echo.py": "from callboard.actors import Agent\nteam = Agent('echo', lambda view: view.task)\n"})
    exec(Path("echo.py").read_text(), names := {})
    simulate(names["team"], "Hello", record="run.jsonl")
    assert callboard("fork", "run.jsonl", "echo:team", "--at", "echo", "--answer", "Hi", *options).stdout == "Hi\n"
    assert data("replay", "run.fork-1.jsonl", "echo:team")["same"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--at", "clerk"], "took 3 turns"),
        (["--at", "1", "--score", "desk:nothing"], "nothing"),
        (["--at", "clerk:1", "--answer", '{"call": "refund"'], "is not JSON"),
        (["--at", "999"], "no event 999"),
        (["--at", "1", "--answer", "x"], "takes no answer"),
        (["--at", "1", "--record", "bad.jsonl"], "would overwrite"),
        (["--at", "1", "--record", "runs.db"], "not a transcript"),
        (["--at", "clerk:1", "--answer", '{"call": "refund", "argument": {}}'], "--answer"),
    ],
)
def test_bad_input_costs_nothing(server, words, said):
    assert said in refusal("fork", "bad.jsonl", "desk:clerk", *server.flags, *words)
    assert (server.requests, list(Path().glob("*fork*"))) == ([], [])
