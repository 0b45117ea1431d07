"""What else the frameworks offer. Each function uses one feature, and knows nothing of Callboard."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock, patch

import agents
import pydantic_ai
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from agents.tracing.provider import DefaultTraceProvider
from autogen_agentchat import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.messages import BaseChatMessage
from autogen_core import AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler
from autogen_core.models import UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from fastmcp.client.transports import StdioTransport
from google import genai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt
from openai import AsyncOpenAI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from support import mcp_server
from support.model_server import KEY

from .shop import TASK, look_up

THREAD = {"configurable": {"thread_id": "1"}}


@dataclass(frozen=True)
class Places:
    model: str
    mcp: str
    folder: Path


class Order(BaseModel):
    id: str
    late: bool


# Pydantic AI


def pydantic_agent(at, **options):
    return pydantic_ai.Agent(OpenAIResponsesModel("gpt-4.1", provider=OpenAIProvider(f"{at.model}/v1", KEY)), **options)


async def pydantic_ai_typed_output(at):
    return (await pydantic_agent(at, output_type=pydantic_ai.NativeOutput(Order)).run(TASK)).output.model_dump()


async def pydantic_ai_text_stream(at):
    async with pydantic_agent(at, tools=[look_up]).run_stream(TASK) as result:
        return "".join([text async for text in result.stream_text(delta=True)])


async def pydantic_ai_deferred_approval(at):
    tool = pydantic_ai.Tool(look_up, requires_approval=True)
    agent = pydantic_agent(at, tools=[tool], output_type=[str, pydantic_ai.DeferredToolRequests])
    first = await agent.run(TASK)
    results = pydantic_ai.DeferredToolResults(approvals={it.tool_call_id: True for it in first.output.approvals})
    return (await agent.run(message_history=first.all_messages(), deferred_tool_results=results)).output


async def pydantic_ai_tracing(at):
    with patch.dict(os.environ, OTEL_SDK_DISABLED="false"):  # for this provider, whose spans stay in memory
        provider, spans = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    tracing = Instrumentation(InstrumentationSettings(tracer_provider=provider))
    await pydantic_agent(at, name="desk", tools=[look_up], capabilities=[tracing]).run(TASK)
    return [span.name for span in spans.get_finished_spans()]


async def pydantic_ai_mcp_over_http(at):
    return (await pydantic_agent(at, toolsets=[MCPToolset(at.mcp)]).run(TASK)).output


async def pydantic_ai_mcp_over_stdio(at):
    transport = StdioTransport(sys.executable, [mcp_server.__file__], keep_alive=False)
    return (await pydantic_agent(at, toolsets=[MCPToolset(transport)]).run(TASK)).output


# The OpenAI Agents SDK


def openai_agent(at, name="desk", **options):
    client = AsyncOpenAI(base_url=f"{at.model}/v1", api_key=KEY)
    return agents.Agent(name, model=agents.OpenAIResponsesModel("gpt-4.1", client), **options)


async def two_turns(at, session):
    try:
        for text in (TASK, "Thank you."):
            await agents.Runner.run(openai_agent(at), text, session=session)
        return [item["role"] for item in await session.get_items()]
    finally:
        session.close()


async def openai_agents_session_in_memory(at):
    return await two_turns(at, agents.SQLiteSession("1"))


async def openai_agents_session_in_a_file(at):
    return await two_turns(at, agents.SQLiteSession("1", at.folder / "sessions.db"))


async def openai_agents_interruption(at):
    agent = openai_agent(at, tools=[agents.function_tool(look_up, needs_approval=True)])
    first = await agents.Runner.run(agent, TASK)
    state, (asked,) = first.to_state(), first.interruptions
    state.approve(asked)
    return (await agents.Runner.run(agent, state)).final_output


async def openai_agents_guardrail(at):
    @agents.input_guardrail
    async def is_late(context, agent, given):
        order = (await agents.Runner.run(openai_agent(at, "guard", output_type=Order), given)).final_output
        return agents.GuardrailFunctionOutput(order.id, tripwire_triggered=False)

    result = await agents.Runner.run(openai_agent(at, input_guardrails=[is_late]), TASK)
    return [result.final_output, result.input_guardrail_results[0].output.output_info]


async def openai_agents_tracing(at):
    """With a provider of its own, which has no exporter."""
    usual, provider, spans = agents.tracing.get_trace_provider(), DefaultTraceProvider(), Mock()
    provider.set_processors([spans])
    provider.set_disabled(False)
    agents.set_trace_provider(provider)
    try:
        await agents.Runner.run(openai_agent(at, tools=[agents.function_tool(look_up)]), TASK)
    finally:
        agents.set_trace_provider(usual)
    return [call.args[0].span_data.type for call in spans.on_span_end.mock_calls]


async def openai_agents_mcp_over_http(at):
    async with MCPServerStreamableHttp({"url": at.mcp}) as server:
        return (await agents.Runner.run(openai_agent(at, mcp_servers=[server]), TASK)).final_output


async def openai_agents_mcp_over_stdio(at):
    async with MCPServerStdio({"command": sys.executable, "args": [mcp_server.__file__]}) as server:
        return (await agents.Runner.run(openai_agent(at, mcp_servers=[server]), TASK)).final_output


# LangGraph


def chat_model(at):
    return ChatOpenAI(model="gpt-4.1", base_url=f"{at.model}/v1", api_key=KEY)


async def interrupted(at, saver):
    def look_up(order: str) -> str:
        """Finds an order, if a person agrees."""
        return f"look_up {order} is {interrupt('May I?')}"

    agent = create_agent(chat_model(at), [look_up], checkpointer=saver)
    (asked,) = (await agent.ainvoke({"messages": TASK}, THREAD))["__interrupt__"]
    answer = (await agent.ainvoke(Command(resume="done"), THREAD))["messages"][-1].content
    return [asked.value, answer, len([state async for state in agent.aget_state_history(THREAD)])]


async def langgraph_interrupt_in_memory(at):
    return await interrupted(at, InMemorySaver())


async def langgraph_interrupt_in_sqlite(at):
    async with AsyncSqliteSaver.from_conn_string(str(at.folder / "checkpoints.db")) as saver:
        return await interrupted(at, saver)


async def langgraph_functional_api(at):
    @task
    async def ask(text):
        return (await chat_model(at).ainvoke(text)).content

    @entrypoint(checkpointer=InMemorySaver())
    async def both(texts):
        return await asyncio.gather(*map(ask, texts))

    return await both.ainvoke([TASK, "Thank you."], THREAD)


async def events_of(at, tool):
    events = create_agent(chat_model(at), [tool]).astream_events({"messages": TASK}, version="v2")
    return sorted([f"{event['event']} {event['name']}" async for event in events])


async def langgraph_events_with_an_async_tool(at):
    async def look_up(order: str) -> str:
        """Finds an order."""
        return f"look_up {order} is done"

    return await events_of(at, look_up)


async def langgraph_events_with_a_sync_tool(at):
    return await events_of(at, look_up)


# AutoGen


def autogen_client(at):
    info = {
        "family": "unknown",
        "function_calling": True,
        "vision": False,
        "json_output": True,
        "structured_output": True,
    }
    return OpenAIChatCompletionClient(
        model="gpt-4.1-2025-04-14", base_url=f"{at.model}/v1", api_key=KEY, model_info=info
    )


def autogen_agents(at):
    return [AssistantAgent(name, autogen_client(at), tools=[look_up]) for name in ("front", "billing", "depot")]


async def talk(team):
    messages = (await team.run(task=TASK)).messages
    return [f"{it.source}: {it.content}" for it in messages if isinstance(it, BaseChatMessage)]


async def autogen_round_robin_and_saved_state(at):
    first, second = (teams.RoundRobinGroupChat(autogen_agents(at), max_turns=2) for _ in range(2))
    said = await talk(first)
    await second.load_state(await first.save_state())
    return said + await talk(second)


async def autogen_selector(at):
    options = {"selector_prompt": "Who speaks next?", "allow_repeated_speaker": True}
    end = MaxMessageTermination(3)
    return await talk(
        teams.SelectorGroupChat(autogen_agents(at), autogen_client(at), termination_condition=end, **options)
    )


async def autogen_graph_flow(at):
    front, *others = members = autogen_agents(at)
    graph = teams.DiGraphBuilder().add_node(front)
    for other in others:
        graph.add_node(other).add_edge(front, other)
    return sorted(await talk(teams.GraphFlow(members, graph.build())))


async def autogen_core_runtime(at):
    class Clerk(RoutedAgent):
        @message_handler
        async def on_order(self, message: Order, ctx: MessageContext) -> Order:
            reply = await autogen_client(at).create([UserMessage(content=message.id, source="user")])
            return Order(id=f"{self.id.key}: {reply.content}", late=False)

    runtime = SingleThreadedAgentRuntime()
    await Clerk.register(runtime, "clerk", lambda: Clerk("A clerk."))
    runtime.start()
    sent = (runtime.send_message(Order(id=id, late=True), AgentId("clerk", id)) for id in ("A17", "B2"))
    replies = await asyncio.gather(*sent)
    await runtime.stop_when_idle()
    return [reply.id for reply in replies]


# Google's own client


def gemini_chat(at):
    client = genai.Client(api_key=KEY, http_options={"base_url": at.model})
    return client, client.aio.chats.create(model="gemini-3-flash-preview", config={"tools": [look_up]})


async def google_chat_with_a_tool(at):
    _client, chat = gemini_chat(at)  # it closes its connections when it is freed
    return (await chat.send_message(TASK)).text


async def google_stream_with_a_tool(at):
    _client, chat = gemini_chat(at)
    chunks = await chat.send_message_stream(TASK)
    return "".join([part.text or "" async for chunk in chunks for part in chunk.parts])
