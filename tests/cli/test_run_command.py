import datetime
import json
import pickle
from pathlib import Path

import pytest
from support.command import DEBATE, callboard, data, folder, refusal, write  # noqa: F401
from support.model_server import KEY, ModelServer, Say, Status

from callboard.cli._stored import RunSettings, recorded_settings
from callboard.cli._teams._program import TeamProgram
from callboard.cli._teams._source import TeamSource
from callboard.runtime import RecordingError, Transcript, encode, simulate

RUN = ("run", "team.yml", "Monthly or annual?")
SCRIPTED = (*RUN, "--script", "script.yml")
SAMPLES = Path(__file__).parents[2].parent / "shared" / "teams"


@pytest.fixture
def server():
    pytest.importorskip("openai")
    with ModelServer() as server:
        yield server


def on(server, provider="openai"):
    return "--model", f"{provider}:any", "--base-url", server.base_url(provider), "--price", "1,2"


def test_the_answer_is_the_output_and_the_rest_is_progress():
    result = callboard(*SCRIPTED)
    assert result.stdout == "Go annual.\n"
    assert "pro  (turn 1)\n  Cheaper.\n" in result.stderr and result.stderr.endswith("Done in 3 turns.\n")
    assert callboard(*SCRIPTED, "--quiet").stderr == ""


def test_json_holds_the_answer_the_stop_and_the_totals():
    result = data(*SCRIPTED, "--record", "run.jsonl")
    assert (result["answer"], result["stop"]) == ("Go annual.", "done")
    assert [result["usage"][key] for key in ("turns", "model_calls", "tokens", "usd")] == [3, 0, 0, 0]
    assert result["digest"] == Transcript.read("run.jsonl").digest


def test_a_scripted_run_takes_no_wall_time_and_gives_the_same_bytes_however_the_script_was_saved():
    script = "pro: {replies: [Cheaper.], latency: 86400}\ncon: [Riskier.]\njudge: [Go annual.]\n"
    digests = set()
    for saved in (script.encode(), script.replace("\n", "\r\n").encode("utf-16"), script.encode("utf-8-sig")):
        Path("script.yml").write_bytes(saved)
        digests.add(data(*SCRIPTED, "--record", "run.jsonl")["digest"])
    assert len(digests) == 1 and Transcript.read("run.jsonl").events[-1].time == 86400
    assert data(*SCRIPTED, "--seed", "1")["digest"] not in digests


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("dash", [(), ("-",)])
def test_the_request_may_be_piped_in(encoding, dash):
    words = "run", "team.yml", *dash, "--script", "script.yml", "--record", "run.jsonl"
    callboard(*words, input="Café {{date}}\r\n${HOME}?\r\n".encode(encoding))
    assert Transcript.read("run.jsonl").turns()[0].task == "Café {{date}}\n${HOME}?"


def test_an_agent_left_out_of_the_script_fails_only_if_it_is_asked():
    write({"team.yml": "entry: judge\n" + DEBATE + "  - id: idle\n"})
    callboard(*SCRIPTED)
    write({"script.yml": "pro: [Cheaper.]\njudge: [Go annual.]\n"})
    result = data(*SCRIPTED, code=1)
    assert result["stop"] == "failed" and "con was asked, but the script has no replies" in result["reason"]


def test_a_cap_stops_the_run_and_keeps_the_work_so_far():
    result = data(*SCRIPTED, "--max-turns", "2", code=1)
    assert (result["stop"], result["usage"]["turns"]) == ("budget", 2) and result["answer"]
    assert data(*SCRIPTED, "--max-usd", "0")["stop"] == "done"  # a script is free
    priced = data(*SCRIPTED, "--price", "1000,1000")["usage"]
    assert priced["usd"] == pytest.approx(priced["tokens"] / 1000) and priced["tokens"] > 0
    capped = data(*SCRIPTED, "--price", "1000,1000", "--max-usd", priced["usd"] - 0.001, code=1)
    assert capped["stop"] == "budget" and 0 < capped["usage"]["usd"] < priced["usd"]


def test_a_price_applies_to_the_tokens_that_a_script_states():
    write(
        {"script.yml": "pro: {replies: [a], tokens: 1000}\ncon: {replies: [b], usd: 1}\njudge: {replies: [c], usd: 2}"}
    )
    usage = data(*SCRIPTED, "--price", "0,500")["usage"]
    assert (usage["model_calls"], usage["tokens"], usage["usd"]) == (3, 1000, 3.5)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_model_streams_and_its_recording_replays_with_nothing_else(server, provider, monkeypatch):
    pytest.importorskip(provider)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    server.default = lambda seen: Say("One two\nthree.")
    result = callboard(*RUN, *on(server, provider), "--max-usd", "1", "--record", "run.jsonl")
    assert "judge is speaking\n  One two\n  three.\n  (turn 1, 15 tokens, $0.000020)\n" in result.stderr
    assert result.stderr.count("One two") == 3
    assert result.stderr.endswith("Done in 3 turns, 3 model calls, 45 tokens, $0.000060.\n")
    assert all(seen.body["stream"] and KEY not in str(seen.headers) for seen in server.requests)
    recording = Path("run.jsonl").read_text()
    assert not any(private in recording for private in (KEY, "127.0.0.1", str(Path.cwd()), "team.yml"))
    monkeypatch.delenv(f"{provider.upper()}_API_KEY")
    assert data("replay", "run.jsonl", "team.yml")["same"] and len(server.requests) == 3


def test_a_script_and_a_model_share_a_team(server):
    write({"script.yml": "pro: [Cheaper.]\ncon: [Riskier.]\n"})
    server.will(Status(500, headers={"retry-after": "0"}), "By the model.")
    result = callboard(*SCRIPTED, *on(server), "--no-stream", "--max-output-tokens", "7")
    assert result.stdout == "By the model.\n" and "judge  tries again" in result.stderr
    assert "Cheaper." in server.requests[1].text and not server.requests[1].body.get("stream")
    assert 7 in server.requests[1].body.values()


def test_a_python_teams_key_does_not_follow_it_to_another_server(server):
    team = f"Agent('a', Model('openai:own', base_url='http://127.0.0.1:9/v1', api_key='{KEY}', temperature=0.25))"
    write({"mine.py": f"from callboard.actors import Agent, Model\nteam = {team}"})
    callboard("run", "mine:team", "Hi", "--base-url", server.base_url("openai"))
    (seen,) = server.requests
    assert (seen.body["model"], seen.body["temperature"]) == ("own", 0.25) and KEY not in str(seen.headers)
    write({"script.yml": "{}"})
    assert "no replies" in data("run", "mine:team", "Hi", "--script", "script.yml", code=1)["reason"]


def test_advice_names_flags(server):
    words = *RUN, "--model", "openai:unlisted", "--base-url", server.base_url("openai")
    assert "Give --price" in data(*words, "--max-usd", "1", code=1)["reason"]
    assert data(*words)["usage"]["usd"] is None
    assert "Give --model or --script" in refusal(*RUN)


def test_replies_that_are_cut_off_name_the_flag_that_cuts_them(server):
    write({"team.yml": "agents: [{id: a}]"})
    server.default = lambda seen: Say("And then", finish="length")
    told = callboard(*RUN, *on(server), code=1).stderr
    assert "its last reply was cut off" in told and "Raise --max-output-tokens" in told


def test_a_replay_takes_the_day_and_the_environment_from_the_recording(server, monkeypatch):
    write({"team.yml": "agents:\n  - id: a\n    systemPromptTemplate: '{{date}} {{who}} ${SHOP}'"})
    monkeypatch.setenv("SHOP", "Acme")
    callboard(*RUN, *on(server), "--var", "who=Ann=B", "--record", "run.jsonl")
    day = recorded_settings(Transcript.read("run.jsonl").header["args"]).variables["date"]
    assert f"{datetime.date.fromisoformat(day)} Ann=B Acme" in server.requests[0].text
    monkeypatch.delenv("SHOP")
    write({"run.jsonl": Path("run.jsonl").read_text().replace(day, "2001-02-03")})
    assert data("replay", "run.jsonl", "team.yml")["same"]


def test_the_caller_can_name_tools():
    write({"team.yml": "agents:\n  - id: a\n    tools: {allow: [book, pay]}"})
    write({"script.yml": "a: [{call: book, arguments: {room: B}}, {call: pay, arguments: {euros: 2}}, Done.]"})
    told = callboard(*SCRIPTED, "--tools", "shop").stderr
    assert "booked B" in told and "paid 2" in told and Path("booked.txt").read_text() == "B\n"
    assert "'book' is listed but was not found" in callboard(*SCRIPTED, "--tools", "shop:pay").stderr


@pytest.mark.parametrize("name", ["mine:team", "mine.py:team", "mine:make", "mine:plain", "mine:Box.team"])
def test_what_an_import_string_can_name(name):
    source = """
from callboard.actors import Agent
print("noise")
team = Agent("a", lambda view: print("more noise") or {"n": len(view.task)}, output=dict[str, int])
def make(): return team
async def plain(request): return (await team(request)).answer
class Box: team = team
"""
    write({"mine.py": source})
    result = data("run", name, "four")
    assert (result["answer"], result["usage"]["turns"]) == ({"n": 4}, 1)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("run", "none.yml", "Hi"), "There is no file none.yml"),
        (("run", ".", "Hi"), "Cannot read the team file"),
        (("run", "shop.py", "Hi"), "as in shop.py:team"),
        (("run", "none:team", "Hi"), "There is no module none"),
        (("run", "shop:clark", "Hi"), "Did you mean 'clerk'?"),
        (("run", "shop:script", "Hi"), "is of type list"),
        (("run", "shop:clerk", "Hi", "--script", "script.yml"), "'pro', which is no agent"),
        (("run", "shop:clerk", "Hi", "--entry", "a"), "for a team file"),
        (("run", "shop:pay", "Hi", "--model", "openai:any"), "need a team with agents"),
        (("run", "team.yml", " ", "--script", "script.yml"), "request is empty"),
        (("run", "team.yml", "--script", "script.yml"), "request is empty"),
        ((*RUN, "--script", "none.yml"), "Cannot read the script none.yml"),
        ((*RUN, "--script", "team.yml"), "team.yml:1:1: No agent has the id 'agents'"),
        ((*RUN, "--model", "gpt"), "openai:NAME"),
        ((*RUN, "--model", "openai:any", "--base-url", "me:hunter2@here"), "--base-url must be a URL"),
        ((*SCRIPTED, "--max-usd", "nan"), "not an amount"),
        ((*SCRIPTED, "--max-usd", "-1"), "not an amount"),
        ((*SCRIPTED, "--price", "1,2,3"), "not a price"),
        ((*SCRIPTED, "--var", "x"), "NAME=VALUE"),
        ((*SCRIPTED, "--entry", "jduge"), "Did you mean 'judge'?"),
        ((*SCRIPTED, "--run-id", "A"), "Give --journal"),
        ((*SCRIPTED, "--journal", "runs.db", "--run-id", ""), "not an id"),
        ((*SCRIPTED, "--record", "team.yml"), "would overwrite team.yml"),
        ((*SCRIPTED, "--record", "a", "--journal", "./a"), "would overwrite"),
        ((*SCRIPTED, "--record", "no/run.jsonl"), "no folder no"),
        ((*SCRIPTED, "--journal", "script.yml"), "script.yml"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(words, said):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    text = refusal(*words)
    assert said in text and "hunter2" not in text
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\nteam = x / 0", "ZeroDivisionError: division by zero (mine.py, line 2)"),
        ("def (", "SyntaxError"),
        ("import missing_package", "No module named 'missing_package' (mine.py, line 1)"),
        ("import sys; sys.exit(3)", "SystemExit"),
        ("from callboard.actors import Agent\nteam = Agent('', print)", "needs a name"),
    ],
)
def test_an_error_in_the_users_module_is_one_line(source, said):
    write({"mine.py": source})
    text = refusal("run", "mine:team", "Hi")
    assert said in text and text.count("\n") == 1


def test_an_error_in_a_run_names_its_line_and_a_traceback_can_be_had():
    write({"mine.py": "def team(request):\n    return {}[request]"})
    assert "KeyError: 'Hi' (mine.py, line 2)" in callboard("run", "mine:team", "Hi", code=1).stderr
    with pytest.raises(KeyError):
        callboard("run", "mine:team", "Hi", env={"CALLBOARD_TRACEBACK": "1"})


def test_the_settings_are_stored_as_they_always_will_be():
    stored = {"$": "RunSettings", "value": {"request": "Hi", "model": "openai:any", "max_usd": "0.5"}}
    settings = RunSettings("Hi", model="openai:any", max_usd="0.5")
    assert json.dumps(encode(settings)) == json.dumps(stored) and recorded_settings([stored]) == settings
    for value, said in (({"newer": 1}, "Upgrade"), ({"request": 1}, "damaged"), (None, "damaged")):
        with pytest.raises(RecordingError, match=said):
            recorded_settings([{"$": "RunSettings", "value": value}])


def test_a_pickled_program_needs_no_file():
    settings = RunSettings("Hi", script=Path("script.yml").read_text())
    program = TeamProgram(TeamSource.find("team.yml"), settings)
    Path("team.yml").unlink()
    assert simulate(pickle.loads(pickle.dumps(program)), settings).transcript == simulate(program, settings).transcript


def plan(*assignees):
    return {"steps": [{"task": f"Part {n}", "assignee": name} for n, name in enumerate(assignees)]}


SAMPLE_SCRIPTS = {
    "debate": {"buyer": list("abc"), "operator": list("def"), "chair": ["End."]},
    "specialization": {"front-desk": ["outage"], "responder": ["End."]},
    "meta-controller": {
        "editor": [plan("market-writer", "finance-writer"), "End."],
        "market-writer": ["a"],
        "finance-writer": ["b"],
    },
    "nested": {
        "intake": ["project"],
        "lead": [plan("schema-writer", "risk-review"), "End."],
        **{name: ["a"] for name in ("schema-writer", "optimist", "sceptic", "risk-review")},
    },
    "platform": {"organiser": [plan("scout"), "End."], "scout": ["a"]},
}


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs ../shared/teams")
@pytest.mark.parametrize("name", SAMPLE_SCRIPTS)
def test_open_astras_samples_check_run_and_replay(name):
    team, script = SAMPLES / f"{name}.yml", SAMPLE_SCRIPTS[name]
    write({"script.yml": json.dumps(script)})
    turns = data("check", team)["turns"]
    result = data("run", team, "Plan it.", "--script", "script.yml", "--record", "run.jsonl")
    assert result["answer"] == "End."
    assert turns["fewest"] <= result["usage"]["turns"] == sum(map(len, script.values())) <= turns["most"]
    assert data("replay", "run.jsonl", team)["same"]


def test_a_deadlock_names_the_commands_coroutines_as_recordings_do():
    write({"mine.py": "import asyncio\nteam = lambda request: asyncio.Future()\n", "in.csv": "request\nHi\n"})
    assert "on Program.__call__()" in data("run", "mine:team", "Hi", code=1)["reason"]
    assert "on Expecting.__call__()" in data("explore", "mine:team", code=1)["failure"]["error"]
    assert "on RowRun._main()" in data("batch", "mine:team", "in.csv", "--out", "out", code=1)["problems"][0]
