"""A LangGraph graph made by hand, on Chat Completions: a fan-out to parallel agents, between two sync nodes."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI, StreamChunkTimeoutError
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import APIConnectionError

PROTOCOL = "openai"
CUT_STREAM = APIConnectionError, StreamChunkTimeoutError


class State(TypedDict):
    task: str
    reports: Annotated[list[str], operator.add]
    answer: str


def tidy(state: State):
    return {"task": state["task"].strip()}


def join(state: State):
    return {"answer": " ".join(state["reports"])}


def branch(model, instructions, tools):
    bound = model.bind_tools(tools)

    async def think(state: MessagesState):
        return {"messages": [await bound.ainvoke([SystemMessage(instructions), *state["messages"]])]}

    loop = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
    loop.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    agent = loop.compile()

    async def report(state: State):
        return {"reports": [(await agent.ainvoke({"messages": [HumanMessage(state["task"])]}))["messages"][-1].content]}

    return report


def build(setup):
    model = ChatOpenAI(model="gpt-4.1", base_url=f"{setup.url}/v1", api_key=setup.key, stream_usage=True)

    async def desk(task: str) -> str:
        branches = {"front": branch(model, "You handle orders.", setup.tools)}
        if setup.billing_tools:
            branches["billing"] = branch(model, "You settle bills.", setup.billing_tools)
        builder = StateGraph(State).add_node(tidy).add_node(join).add_edge(START, "tidy")
        for name, node in branches.items():
            builder.add_node(name, node).add_edge("tidy", name)
        graph = builder.add_edge(list(branches), "join").compile(checkpointer=InMemorySaver())

        config = {"configurable": {"thread_id": "1"}}
        if not setup.stream:
            return (await graph.ainvoke({"task": task}, config))["answer"]
        async for _ in graph.astream({"task": task}, config, stream_mode="messages", subgraphs=True):
            pass
        return (await graph.aget_state(config)).values["answer"]

    return desk
