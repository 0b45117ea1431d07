"""LangChain's prebuilt agent, on Chat Completions."""

from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI, StreamChunkTimeoutError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openai import APIConnectionError

PROTOCOL = "openai"
CUT_STREAM = APIConnectionError, StreamChunkTimeoutError


def transfer_to_billing(runtime: ToolRuntime) -> Command:
    """Hands the customer over to billing."""
    messages = [*runtime.state["messages"], ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)]
    return Command(goto="billing", update={"messages": messages}, graph=Command.PARENT)


def build(setup):
    model = ChatOpenAI(model="gpt-4.1", base_url=f"{setup.url}/v1", api_key=setup.key, stream_usage=True)
    if setup.billing_tools:
        both = StateGraph(MessagesState)
        front = create_agent(model, [*setup.tools, transfer_to_billing], system_prompt="You handle orders.")
        both.add_node("front", front, destinations=("billing",))
        both.add_node("billing", create_agent(model, setup.billing_tools, system_prompt="You settle bills."))
        agent = both.add_edge(START, "front").compile()
    else:
        agent = create_agent(model, setup.tools, system_prompt="You handle orders.")

    async def desk(task: str) -> str:
        given = {"messages": [{"role": "user", "content": task}]}
        if not setup.stream:
            return (await agent.ainvoke(given))["messages"][-1].content
        async for _, mode, data in agent.astream(given, stream_mode=["messages", "values"], subgraphs=True):
            if mode == "values":
                state = data
        return state["messages"][-1].content

    return desk
