import pickle
import runpy
import shlex
import sys
import threading
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest
from support.command import DEBATE, callboard, data, folder, refusal, write  # noqa: F401
from support.model_server import ModelServer, Status

from callboard.actors import Budget
from callboard.cli._batch._routing import choose_all
from callboard.cli._stored import RunSettings
from callboard.cli._teams._program import TeamProgram
from callboard.cli._teams._search import Expecting, search
from callboard.cli._teams._source import TeamSource

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "keyword_routes.py"
BANKING = ROOT.parent / "shared" / "data" / "routing" / "banking77-test.csv"

DESK = """
agents:
  - {id: desk, orchestration: {mode: specialization, specialists: {billing: a, outage: b}}}
  - id: a
  - id: b
"""
TABLE = "request,route\nA refund,billing\nIt is down,outage\nAn invoice,billing\n"
RACE = """
import asyncio
from callboard.actors import Agent
from callboard.patterns import Router

async def first(request):
    said = []
    await asyncio.gather(*(Agent(name, lambda view: said.append(view.agent) or "ok")(request) for name in "ab"))
    return said[0]

desk = Router(Agent("desk", lambda view: "ab"[len(view.task) % 2]), routes={"a": str.upper, "b": str.lower})
"""


class Pickling(Executor):
    """Gives a job only what a worker would get."""

    def submit(self, function, /, *args):
        function, args = pickle.loads(pickle.dumps((function, args)))
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(*args))))
        return future


def test_check_draws_the_team_and_counts_its_turns():
    assert callboard("check", "team.yml").stdout.splitlines() == [
        "judge  (Debate; rounds 1)",
        "├─ participant: pro",
        "├─ participant: con",
        "└─ moderator: judge",
        "",
        "It takes 3 turns, if every agent answers at once and none fails.",
        "With tool loops and re-asks up to each agent's max_turns: 30 at most.",
        "team.yml is valid.",
    ]


def test_check_takes_python_teams_and_does_not_count_what_it_cannot():
    write({"mine.py": RACE})
    result = data("check", "mine:desk")
    assert [(it["place"], it["name"]) for it in result["team"]["members"][1:]] == [("a", "upper"), ("b", "lower")]
    assert result["turns"] == {"fewest": 1, "most": 1, "with_loops": 10}
    assert "cannot be counted" in callboard("check", "mine:first").stdout
    assert "clerk  (tools: book, pay (needs approval))" in callboard("check", "shop:clerk").stdout


@pytest.mark.parametrize(("usd", "shown"), [("1.5", "$1.50"), ("2", "$2.00"), ("0.005", "$0.005")])
def test_check_shows_a_cap_as_money(usd, shown):
    write({"team.yml": f"agents: [{{id: a, budget: {{usd: {usd}}}}}]"})
    assert f"a  (at most {shown})" in callboard("check", "team.yml").stdout


def test_check_reports_every_mistake_with_its_line():
    write({"team.yml": DEBATE.replace("rounds", "ruonds").replace("[pro,", "[por,")})
    text = refusal("check", "team.yml")
    assert "Did you mean 'rounds'?" in text and "Did you mean 'pro'?" in text
    result = data("check", "team.yml", code=2)
    assert not result["ok"] and [problem["line"] for problem in result["problems"]] == [6, 6]


def test_check_needs_no_key_and_runs_none_of_the_files_code():
    model = "{provider: groq, modelId: any, apiKey: '${UNSET_KEY}'}"
    team = f"tools: {{f: 'trap:f'}}\nagents: [{{id: a, model: {model}, tools: {{allow: [f, lost]}}}}]"
    write({"trap.py": "open('ran', 'w').close()", "team.yml": team})
    result = data("check", "team.yml")
    assert result["team"]["notes"] == ["tools: f"] and not Path("ran").exists()
    assert ["'lost'" in warning["message"] for warning in result["warnings"]] == [True]


def test_routes_reports_misroutes_against_a_pass_mark():
    write({"team.yml": DESK, "table.csv": TABLE, "script.yml": "desk: [billing, billing, billing]"})
    words = "routes", "team.yml", "table.csv", "--script", "script.yml"
    text = callboard(*words, code=1).stdout
    assert "It is down\n    expected outage, got billing" in text and "2 of 3 routed as intended (66.7%)" in text
    result = data(*words, "--min-accuracy", "60%")
    assert result["passed"] and result["confusions"] == [{"expected": "outage", "chosen": "billing", "count": 1}]
    stopped = data(*words, "--min-accuracy", "0", "--max-turns", "1", code=1)
    assert (stopped["checked"], stopped["accuracy"], stopped["passed"]) == (1, 1, False)
    assert "0.9 or 90%" in refusal(*words, "--min-accuracy", "90")


def test_routes_refuses_a_bad_table_or_team_before_it_asks():
    write({"desk.yml": DESK, "table.csv": TABLE + "Hm,biling\n", "desk-script.yml": "desk: []"})
    assert "table.csv:5" in refusal("routes", "desk.yml", "table.csv", "--script", "desk-script.yml")
    write({"table.csv": "Frage,route\nHm,billing\n"})
    assert "give --request-column" in refusal("routes", "desk.yml", "table.csv", "--script", "desk-script.yml")
    assert "judge is not a router" in refusal("routes", "team.yml", "table.csv", "--script", "script.yml")


def test_routes_asks_a_model_several_at_a_time_and_gives_up_on_a_broken_one():
    pytest.importorskip("openai")
    write({"team.yml": DESK, "table.csv": TABLE, "long.csv": TABLE + "More,billing\n" * 100})
    together = threading.Barrier(3, timeout=60)

    def answer(seen):
        together.wait()
        return "outage" if "It is down" in seen.text else "billing"

    with ModelServer([answer] * 3, default=lambda seen: Status(401)) as server:
        model = "--model", "openai:any", "--base-url", server.base_url("openai"), "--price", "1"
        result = data("routes", "team.yml", "table.csv", *model)
        assert (result["correct"], result["usage"]["model_calls"]) == (3, 3)
        assert "401" in data("routes", "team.yml", "long.csv", *model, code=1)["stopped"]
        assert len(server.requests) < 25


def test_the_choices_and_the_cap_are_the_same_on_workers():
    write({"mine.py": RACE})
    program, rows = TeamProgram(TeamSource("mine:desk"), RunSettings()), [("x" * n, "a") for n in range(1, 251)]
    results, why = choose_all(program, rows)
    assert [it.chosen for it in results] == ["b", "a"] * 125 and not why
    assert choose_all(program, rows, executor=Pickling()) == (results, why)
    for executor in None, Pickling():
        results, why = choose_all(program, rows, budget=Budget(turns=210), at_once=1, executor=executor)
        assert len(results) == 210 and "budget" in why


def test_the_keyword_example(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "4 of 5 routed as intended" in capsys.readouterr().out


@pytest.mark.skipif(not BANKING.exists(), reason="needs ../shared/data/routing")
def test_routes_reads_banking77_as_it_is():
    words = "routes", f"{EXAMPLE}:for_table", BANKING, "--max-turns", "40"
    try:
        result = data(*words, env={"TABLE": str(BANKING)}, code=1)
    finally:
        sys.modules.pop("keyword_routes", None)
    assert (result["total"], result["checked"]) == (3080, 40)


def test_explore_passes_a_sound_team():
    words = "explore", "team.yml", "--script", "script.yml", "--same-answer"
    assert data(*words, "--runs", "20") == {"runs": 20, "complete": False, "failure": None}
    assert "Give --reuse" in refusal(*words, "--run-id", "A")
    assert "calls no model" in refusal("explore", "team.yml", "--model", "openai:any")


def test_explore_finds_the_reply_that_breaks_a_team_and_repeats_it():
    write({"script.yml": "pro: [a]\ncon: [b]\njudge: [{one_of: [Fine., {raise: Down.}]}]"})
    words = "explore", "team.yml", "--script", "script.yml", "--runs", "30"
    text = callboard(*words, "--record", "bad.jsonl", code=1).stdout
    assert "stop is failed, not done" in text and "judge's reply 1 was alternative 2" in text
    schedule = shlex.split(text.partition("--schedule ")[2].splitlines()[0])[0]
    callboard(*words, "--schedule", schedule, "--record", "again.jsonl", code=1)
    assert Path("again.jsonl").read_bytes() == Path("bad.jsonl").read_bytes()
    assert "Down." in callboard("show", "bad.jsonl").stdout
    callboard(*words, "--allow", "failed")
    assert "schedule" in refusal(*words, "--schedule", "nonsense")


def test_explore_finds_an_answer_that_depends_on_the_order():
    write({"mine.py": RACE})
    callboard("explore", "mine:first", "--runs", "10")
    failure = data("explore", "mine:first", "--same-answer", code=1)["failure"]
    assert "'b', but by default 'a'" in failure["error"]
    callboard("explore", "mine:first", "--same-answer", "--schedule", failure["schedule"], code=1)
    main = Expecting(TeamProgram(TeamSource("mine:first"), RunSettings()), ("done",))
    spread = search(main, RunSettings("A request."), None, same_answer=True, executor=Pickling(), runs=100)
    assert spread.failure.schedule == failure["schedule"]


TOLD_ONCE = """
from callboard.actors import Actor, on, settle, spawn

class Log(Actor):
    def __init__(self, lines):
        self.lines = lines

    @on
    def write(self, line: str):
        self.lines.append(line)

async def team(request):
    spawn(Log, lines := [], on_failure="stop").tell(request)
    await settle()
    assert len(lines) < 2
    return "".join(lines)
"""


def test_explore_injects_the_faults_of_a_network_only_by_name():
    write({"mine.py": TOLD_ONCE})
    words = "explore", "mine:team", "--runs", "100", "--fault", "all"
    callboard(*words)
    failure = data(*words, "--fault", "duplicate", code=1)["failure"]
    assert failure["departures"] == ["str was sent to log twice"]
    callboard(*words, "--schedule", failure["schedule"], code=1)
    callboard(*words, "--schedule", "seed(0); partition(main>main/log:str#1, 1 main/log)")


def test_explore_takes_its_answers_from_a_recording_and_runs_no_effect():
    assert "give it as --reuse" in refusal("explore", "shop:clerk")
    callboard("run", "shop:clerk", "A room.", "--journal", "runs.db", code=1)
    callboard("answer", "runs.db", "shop:clerk", "yes")
    assert data("explore", "shop:clerk", "--reuse", "runs.db", "--runs", "10")["failure"] is None
    assert "Leave those out" in refusal("explore", "shop:clerk", "Other.", "--reuse", "runs.db")
    assert Path("booked.txt").read_text() == "A\n"


def test_explore_refuses_an_approval_as_well_as_giving_it():
    source = (
        "from callboard.runtime import question\nasync def team(request):\n    assert await question('May I?', bool)"
    )
    write({"mine.py": source})
    assert "May I?" in data("explore", "mine:team", code=1)["failure"]["departures"][0]


def test_what_init_writes_passes_and_is_never_overwritten():
    text = callboard("init", "my team").stdout
    for line in text.splitlines():
        if line.startswith("  callboard"):
            callboard(*shlex.split(line)[1:])
    tests = [test for name, test in runpy.run_path("my team/test_team.py").items() if name.startswith("test_")]
    assert len([test() for test in tests]) == 2
    assert "Nothing was written" in refusal("init")
    assert Path("team.yml").read_text() == DEBATE and not Path("test_team.py").exists()
    assert "Cannot write" in refusal("init", "team.yml")
    assert len(data("init", "other")["files"]) == 3


def test_explore_names_the_effect_that_it_cannot_run():
    said = " ".join(refusal("explore", "shop:clerk", "A room.").split())
    assert "clerk called the effect book, and explore runs none." in said
