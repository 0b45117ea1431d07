"""The judge of a hosted feature is the same code on asyncio's own loop."""

import asyncio
import inspect

import pytest
from mcp.server import MCPServer
from support.mcp_server import serving
from support.model_server import sensible

from callboard.actors import hosted
from callboard.runtime import CallboardError, ReplayError, live_sync, replay
from frameworks import features, model
from frameworks.processes import in_a_fork
from frameworks.shop import look_up

FRAMEWORKS = ("pydantic_ai_", "openai_agents_", "langgraph_", "autogen_", "google_")
FEATURES = [it for name, it in inspect.getmembers(features, inspect.iscoroutinefunction) if name.startswith(FRAMEWORKS)]
REFUSED = {
    features.pydantic_ai_mcp_over_stdio: "A subprocess",
    features.openai_agents_mcp_over_stdio: "A subprocess",
    features.langgraph_interrupt_in_sqlite: "A thread",
}
WORKING = [it for it in FEATURES if it not in REFUSED and it is not features.openai_agents_session_in_a_file]


def answer(seen):
    if seen.schema:
        return sensible(seen)
    return "billing" if "Who speaks next?" in seen.text else model.on_server(seen)


@pytest.fixture
def tool_calls():
    return []


@pytest.fixture
def at(server, tmp_path, tool_calls):
    server.default, shop = answer, MCPServer("shop", log_level="CRITICAL")

    @shop.tool(name="look_up")
    def noted(order: str) -> str:
        tool_calls.append(order)
        return look_up(order)

    with serving(shop.streamable_http_app()) as url:
        yield features.Places(server.url, f"{url}/mcp", tmp_path)


def main_for(feature, at):
    @hosted
    async def main():
        return await feature(at)

    return main


@pytest.mark.parametrize("feature", WORKING)
def test_it_does_as_it_does_unhosted_and_replays(feature, at, server, tool_calls):
    plain = in_a_fork(lambda: asyncio.run(feature(at)))  # which takes its unclosed sockets with it
    requests, calls = len(server.requests), len(tool_calls)

    run = live_sync(main_for(feature, at))
    assert (run.result, len(run.transcript.turns())) == (plain, requests)
    assert replay(run, main_for(feature, at)).transcript.digest == run.transcript.digest
    assert (len(server.requests), len(tool_calls)) == (2 * requests, 2 * calls)


@pytest.mark.parametrize(("feature", "what"), REFUSED.items())
def test_what_the_run_would_not_see_is_refused(feature, what, at, server):
    with pytest.raises(CallboardError, match=f"{what} cannot be used in the hosted function main"):
        live_sync(main_for(feature, at))
    assert server.requests == []


def test_a_session_in_a_file_is_warned_of_since_it_does_not_replay(at):
    main = main_for(features.openai_agents_session_in_a_file, at)
    with pytest.warns(RuntimeWarning, match="opens a database outside any effect"):
        run = live_sync(main)
    with pytest.raises(ReplayError, match="body.input"):
        replay(run, main)
