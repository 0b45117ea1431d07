import asyncio
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from attrs import frozen
from support.model_server import Say
from support.models import run

from callboard.actors import Agent, Call, MCPTools, Pattern, Scripted
from callboard.runtime import Secret, live, replay, simulate

pytestmark = pytest.mark.slow  # they start processes

COMMAND = [sys.executable, Path(__file__).parents[2] / "support" / "mcp_server.py"]
TOKEN = "shop-token-0123456789"


@contextmanager
def http_server():
    with subprocess.Popen([*COMMAND, "http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with http_server() as address:
        yield address


def clerk(shop, *calls):
    return Agent("clerk", Scripted([*calls, "Done."]), tools=[shop], max_turns=20)


def results(done):
    return [(event.data["ok"], event.data["result"]) for event in done.transcript.filter("tool")]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_servers_tools_are_an_agents_tools(transport, url):
    shop = {
        "stdio": MCPTools("shop", command=COMMAND, env={"SHOP_TOKEN": Secret(TOKEN)}),
        "http": MCPTools("shop", url=url, headers={"Authorization": f"Bearer {TOKEN}"}),
    }[transport]
    calls = [Call("add", a=0, b=0), Call("orders.find", customer="C2"), Call("token")]
    calls += [Call("refund", order="B1"), Call("add", a="one", self=2)]
    done = run(clerk(shop, *calls))
    *good, unknown, bad = results(done)
    assert good == [(True, "0"), (True, "[]"), (True, "You gave [secret].")]
    assert (unknown[0], "no order B1" in unknown[1], bad[0]) == (False, True, False)
    recording = done.transcript.to_jsonl().decode()
    assert not [word for word in (TOKEN, "127.0.0.1", "mcp_server.py") if word in recording]
    gone = MCPTools("shop", command="no-such-program")
    assert replay(done.transcript, clerk(gone, *calls), "Hello?").transcript == done.transcript


def test_a_model_calls_a_servers_tool(server, url):
    server.will(lambda seen: Say(calls=[(seen.tools[0], {"customer": "C1"})]), "Two orders.")
    shop = MCPTools("shop", url=url, only=["orders.find"], prefix="shop_")
    assert run(Agent("clerk", "anthropic:small", tools=[shop])).result.answer == "Two orders."
    assert [name[:16] for name in server.requests[0].tools] == ["shop_orders_find"]
    assert server.requests[1].results == {"id_1_0": '["A17", "A18"]'}


def test_a_server_that_exits_fails_the_call_by_name_and_is_started_again():
    done = run(clerk(MCPTools("shop", command=COMMAND, timeout=600), Call("pid"), Call("crash"), Call("pid")))
    (_, first), crashed, (_, second) = results(done)
    assert crashed[0] is False
    assert "The MCP server 'shop' went away during the call of crash" in crashed[1]
    assert first != second
    with pytest.raises(ProcessLookupError):  # no server outlives its run
        os.kill(int(second), 0)


def test_an_http_server_that_exits_fails_the_call_by_name():
    with http_server() as address:
        done = run(clerk(MCPTools("shop", url=address, timeout=600), Call("crash"), Call("pid")))
    crashed, next_call = results(done)
    assert "The MCP server 'shop' went away during the call of crash" in crashed[1]
    assert "The MCP server 'shop' cannot be reached" in next_call[1]


def test_a_call_that_hangs_times_out(url):
    shop = MCPTools("shop", url=url)

    def hang(view):
        object.__setattr__(shop, "timeout", 0.05)  # only now, so that a slow start does not count
        return Call("hang")

    ((ok, text),) = results(run(clerk(shop, hang)))
    assert (ok, text) == (
        False,
        "TimeoutError: The MCP server 'shop' did not answer the call of hang in 0.05 s (timeout=).",
    )


@pytest.mark.parametrize(
    ("command", "why"),
    [("/no/such/program", "No such file or directory"), ([sys.executable, "-c", ""], "it ended or did not speak MCP")],
)
def test_a_server_that_does_not_start_is_named(command, why):
    outcome = run(clerk(MCPTools("shop", command=command))).result
    assert outcome.reason == f"ConnectionError: The MCP server 'shop' could not be started: {why}. Check its command."


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = run(clerk(MCPTools("shop", url=f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"))).result
    assert "The MCP server 'shop' cannot be reached" in outcome.reason
    assert "127.0.0.1" not in outcome.reason


def test_a_tool_waits_for_approval_and_a_resume_connects_again(url, tmp_path):
    team = clerk(MCPTools("shop", url=url, approval=["refund"]), Call("add", a=1, b=2), Call("refund", order="A17"))

    def go(run_id, **options):
        return asyncio.run(live(team, "Refund", journal=tmp_path / "runs.db", run_id=run_id, **options))

    for run_id, allowed in ("yes", True), ("no", False):
        (asked,) = go(run_id).questions
        done = go(run_id, answers={asked.id: allowed})
        assert ("refund" in asked.text, [ok for ok, _ in results(done)]) == (True, [True, allowed])
        assert ("shop.refund" in [event.data["name"] for event in done.transcript.filter("effect")]) == allowed


def test_a_simulation_can_record_a_servers_answers(url):
    team = clerk(MCPTools("shop", url=url), Call("add", a=1, b=2), Call("add", a=3, b=4))
    assert results(simulate(team, "Add", reuse=[], record_missing=True)) == [(True, "3"), (True, "7")]


def test_a_misspelt_tool_is_an_error_not_a_missing_guard(url):
    outcome = run(clerk(MCPTools("shop", url=url, approval=["refunds"]))).result
    assert "has no tool 'refunds'. It has: add, " in outcome.reason


def test_the_sandbox_holds_for_a_servers_tools(url):
    @frozen
    class Sandbox(Pattern):
        member: Agent

        async def run(self, task, context):
            return await context.ask(context.spawn(self.member, allow=["add"]), task)

    done = run(Sandbox(clerk(MCPTools("shop", url=url), Call("refund", order="A17"), Call("add", a=1, b=2))))
    assert [ok for ok, _ in results(done)] == [False, True]
    assert [event.data["name"] for event in done.transcript.filter("effect")] == ["mcp_tools", "shop.add"]


def test_a_simulation_takes_stand_ins_for_the_server():
    team = clerk(MCPTools("shop", command="no-such-program"), Call("add", a=1, b=2))
    stand_ins = {"mcp_tools": [{"name": "add"}], "shop.add": lambda a, b: a + b}
    assert results(simulate(team, "Add", stand_ins=stand_ins)) == [(True, "3")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either command"),
        ({"command": "x", "url": "http://127.0.0.1"}, "not both"),
        ({"url": "shop.sock"}, "http://"),
        ({"command": "x", "headers": {"a": "b"}}, "headers with a url"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MCPTools("shop", **options)
