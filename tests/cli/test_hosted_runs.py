"""Hosted functions under the command: how their runs read, and scripts, replays, searches and batches of them."""

import asyncio
import json
import runpy
from pathlib import Path

import httpx
import pytest
from support.command import callboard, data, folder, refusal, write  # noqa: F401
from support.model_server import KEY, ModelServer, Say

from callboard.actors import Call, Scripted, hosted
from callboard.cli._hosted_calls import HostedCalls
from callboard.cli._render._screen import Screen
from callboard.cli._viewer._data import costs
from callboard.runtime import effect, simulate

APP = """
import httpx
from callboard.actors import Agent, hosted, tool
from callboard.patterns import Ensemble

URL, KEY = {url!r}, {key!r}
TOOLS = [{{"type": "function", "function": {{"name": it}}}} for it in ("look_up", "fetch")]
tasks = []

@hosted
async def desk(task: str):
    tasks.append(task)
    messages = [{{"role": "user", "content": task}}]
    async with httpx.AsyncClient(base_url=URL, headers={{"authorization": f"Bearer {{KEY}}"}}) as client:
        while True:
            body = {{"model": "gpt-4.1", "messages": messages, "tools": TOOLS}}
            try:
                response = (await client.post("/v1/chat/completions", json=body)).raise_for_status()
            except (httpx.ConnectError, httpx.HTTPStatusError):
                continue
            messages.append(message := response.json()["choices"][0]["message"])
            if not message.get("tool_calls"):
                return message["content"]
            for call in message["tool_calls"]:
                if call["function"]["name"] == "fetch":
                    await client.get("/orders/A17")
                messages.append({{"role": "tool", "tool_call_id": call["id"], "content": "It left on Monday."}})

async def front(task):
    return await desk(task)

boss = Agent("boss", lambda view: "Unused.", tools=[tool(desk)])
panel = Ensemble([desk, desk], Agent("chair", lambda view: " ".join(note.text for note in view.inputs)))
"""
SCRIPT = "desk: [{call: look_up}, On its way.]"


@pytest.fixture
def server():
    def reply(seen):
        return Say("On its way.", tokens=(30, 4)) if seen.results else Say(calls=[("look_up", {})], tokens=(20, 6))

    with ModelServer(default=reply) as server:
        write({"app.py": APP.format(url=server.url, key=KEY), "desk.yml": SCRIPT, "in.csv": "request\nOne\nTwo\n"})
        yield server


def test_a_live_run_is_begun_once_reads_as_a_conversation_and_replays(server):
    watched = callboard("run", "app:desk", "Where is A17?", "--record", "run.jsonl")
    assert watched.stdout == "On its way.\n" and __import__("app").tasks == ["Where is A17?"]
    for text in (watched.stderr, callboard("show", "run.jsonl").stdout):
        places = [
            "desk  (turn 1, 26 tokens",
            "desk  got from look_up\n  It left on Monday.",
            "desk  (turn 2, 34 tokens",
        ]
        assert sorted(places, key=text.index) == places and "2 turns, 2 model calls, 60 tokens" in text
    everything = callboard("show", "run.jsonl", "--all", "--agent", "desk").stdout
    assert "desk  asked gpt-4.1\n" in everything and "desk  got an answer from gpt-4.1\n  On its way." in everything
    assert "role" not in everything and "role" in callboard("show", "run.jsonl", "--all", "--json").stdout
    assert data("replay", "run.jsonl", "app:desk")["same"]
    assert data("explore", "app:desk", "--reuse", "run.jsonl", "--runs", "20", "--fault", "error")["failure"] is None
    assert len(server.requests) == 2


def test_a_request_is_one_line_and_a_result_is_told_once_however_often_it_is_sent(server):
    desk = runpy.run_path("app.py")["desk"]
    script = Scripted([Call("fetch"), httpx.Response(429), httpx.Response(500), "Lost."])
    run = simulate(desk, "Where?", stand_ins={"model": script, "http": httpx.Response(404, json={"wall": "of JSON"})})
    run.transcript.write("run.jsonl")
    text = callboard("show", "run.jsonl").stdout
    assert f"desk  got 404 from GET {server.url}/orders/A17\n" in text and "wall" not in text
    assert (text.count("got from fetch"), text.count("gave no reply")) == (1, 2)
    assert [turn.reply for turn in run.transcript.turns()] == ["call fetch {}", "Lost."]
    assert [(row["agent"], row["turns"], row["model_calls"]) for row in costs(run.transcript.events)] == [
        ("desk", 2, 4)
    ]


def chat(task):
    return {"model": "m", "stream": True, "max_tokens": 99, "messages": [{"role": "user", "content": task}]}


STREAMED = {
    "/v1/chat/completions": chat,
    "/v1/responses": lambda task: {"model": "m", "stream": True, "input": task},
    "/v1/messages": chat,
    "/v1beta/models/m:streamGenerateContent?alt=sse": lambda task: {"contents": [{"parts": [{"text": task}]}]},
}


@pytest.mark.parametrize("path", STREAMED)
def test_the_watch_follows_the_text_of_parallel_streams_and_of_no_call_of_a_tool(server, path):
    @hosted
    async def desk():
        async with httpx.AsyncClient(base_url=server.url) as client:
            await asyncio.gather(*(client.post(path, json=STREAMED[path](task)) for task in ("a", "b", "call")))

    def reply(view):
        return Call("look_up", order="A17") if view.task == "call" else f"It is {view.task} now"

    screen, texts = Screen(), set()
    for event in simulate(desk, stand_ins={"model": reply}).transcript:
        screen.follow(event)
        texts |= {(name, text.strip()) for name, text in screen.speaking.values()}
    assert {("desk", "It is a"), ("desk", "It is b")} <= texts and screen.speaking == {}
    assert all("It is a now".startswith(text) or "It is b now".startswith(text) for _, text in texts)


def test_a_users_own_effects_of_those_names_are_not_taken_for_hosted_ones():
    @effect(identity=lambda *_, **__: "7be9fe")
    async def model(protocol: str, model: str, stream: bool, body: dict) -> dict: ...

    @effect
    async def http(method: str, url: str) -> dict: ...

    @hosted
    async def main():
        await model("openai-chat", "mine", False, {})
        await http("GET", "mine")

    run, calls = simulate(main, stand_ins={model: {"status": 200}, http: {"status": 200}}), HostedCalls()
    assert {call.name for event in run.transcript if (call := calls.follow(event))} == {"hosted_seed"}
    run.transcript.write("run.jsonl")
    assert "mine" not in callboard("show", "run.jsonl").stdout
    assert "{'method': 'GET', 'url': 'mine'}" in callboard("show", "run.jsonl", "--kind", "effect").stdout


@pytest.mark.parametrize("team", ["app:desk", "app:front"])
def test_a_script_answers_in_a_run_its_replay_and_a_search(server, team):
    result = data("run", team, "Where?", "--script", "desk.yml", "--price", "1,1", "--record", "run.jsonl")
    assert (result["answer"], result["usage"]["turns"]) == ("On its way.", 2) and result["usage"]["usd"] > 0
    assert data("replay", "run.jsonl", team)["same"]
    assert data("explore", team, "--script", "desk.yml", "--runs", "10", "--fault", "error")["failure"] is None
    failure = data("explore", team, "--script", "desk.yml", "--fault", "cut_off", code=1)["failure"]
    callboard("explore", team, "--script", "desk.yml", "--schedule", failure["schedule"], code=1)
    assert server.requests == []


def test_members_of_one_name_share_a_script_and_are_told_apart(server):
    write({"desk.yml": "desk: [Fine.]"})
    assert data("run", "app:panel", "Well?", "--script", "desk.yml", "--record", "run.jsonl")["answer"] == "Fine. Fine."
    events = data("show", "run.jsonl", "--kind", "effect")["events"]
    assert {event["agent"] for event in events} == {"desk", "desk_2"} and server.requests == []


def test_a_script_answers_one_that_is_only_a_tool(server):
    write({"boss.yml": "boss: [{call: desk, arguments: {task: Where}}, Done.]\ndesk: [On its way.]"})
    assert "On its way." in callboard("run", "app:boss", "Where?", "--script", "boss.yml").output
    assert server.requests == []


def test_under_a_script_no_model_is_called(server):
    write({"fetch.yml": "desk: [{call: fetch}, Done.]", "none.yml": "{}", "odd.yml": "dsek: [Done.]"})
    for words in (["--script", "fetch.yml"], ["--script", "desk.yml", "--journal", "runs.db"]):
        assert "only in a simulation" in " ".join(refusal("run", "app:desk", "Where?", *words).split())
    assert "no replies for it" in callboard("run", "app:desk", "Where?", "--script", "none.yml", code=1).stderr
    assert "'desk'" in refusal("run", "app:desk", "Where?", "--script", "odd.yml")
    assert "own client" in refusal("run", "app:desk", "Where?", "--model", "openai:any")
    assert "calls no model" in refusal("explore", "app:desk")
    assert (
        "only in a" in callboard("batch", "app:desk", "in.csv", "--out", "out", "--script", "fetch.yml", code=1).stdout
    )
    assert server.requests == []


@pytest.mark.parametrize(
    ("words", "calls"), [(["--script", "desk.yml"], 0), (["--max-usd", "1"], 4), (["--journal", "runs.db"], 4)]
)
def test_a_batchs_rows_are_counted_and_replay(server, words, calls):
    callboard("batch", "app:desk", "in.csv", "--out", "out", *words)
    rows = [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]
    assert [(row["answer"], row["usage"]["turns"]) for row in rows] == [("On its way.", 2)] * 2
    assert all(data("replay", Path("out", row["recording"]), "app:desk")["same"] for row in rows)
    assert len(server.requests) == calls


def test_a_forks_answer_by_hand_is_not_counted_as_paid_for(server):
    callboard("run", "app:desk", "Where is A17?", "--record", "run.jsonl")
    before = len(server.requests)
    said = callboard("fork", "run.jsonl", "app:desk", "--at", "desk:2", "--answer", "It is lost.")
    assert len(server.requests) == before
    assert "No turn was paid for anew." in " ".join((said.stdout + said.stderr).split())
