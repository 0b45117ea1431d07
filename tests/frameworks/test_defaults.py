"""As in each framework's first example: no address is given, so the requests are for the provider's own."""

import agents
import pydantic_ai
import pytest
from anthropic import AsyncAnthropic
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from langchain.agents import create_agent
from openai import AsyncOpenAI

from callboard.actors import ModelError, Scripted, hosted
from callboard.runtime import replay, simulate
from frameworks.shop import TASK


async def on_pydantic_ai(task):
    return (await pydantic_ai.Agent("openai:gpt-4.1").run(task)).output


async def on_openai_agents(task):
    return (await agents.Runner.run(agents.Agent("desk"), task)).final_output


async def on_langgraph(task):
    return (await create_agent("openai:gpt-4.1").ainvoke({"messages": task}))["messages"][-1].text


async def on_autogen(task):
    agent = AssistantAgent("desk", OpenAIChatCompletionClient(model="gpt-4.1-2025-04-14"))
    return (await agent.run(task=task)).messages[-1].content


async def on_openai(task):
    return (await AsyncOpenAI().responses.create(model="gpt-4.1", input=task)).output_text


async def on_anthropic(task):
    messages = [{"role": "user", "content": task}]
    return (
        (await AsyncAnthropic().messages.create(model="claude-sonnet-5", max_tokens=99, messages=messages))
        .content[0]
        .text
    )


@pytest.mark.parametrize("desk", [on_pydantic_ai, on_openai_agents, on_langgraph, on_autogen, on_openai, on_anthropic])
def test_a_script_stands_in_and_the_run_repeats(desk, monkeypatch):
    for company in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{company}_API_KEY", "none")
        monkeypatch.delenv(f"{company}_BASE_URL", raising=False)
    busy = ModelError("Busy.", "unavailable", status=500)  # so that the client draws a time to wait
    main, script = hosted(desk), Scripted([busy, lambda view: f"You said: {view.task}"])
    first, second = (simulate(main, TASK, stand_ins={"model": script}) for _ in range(2))
    assert first.result == f"You said: {TASK}" and first.time > 0
    assert first.transcript.digest == second.transcript.digest == replay(first, main, TASK).transcript.digest
