"""A person approves one refund and refuses another. `explore` finds the order in which LangGraph pays both.

The bug is a real one, retold from https://github.com/langchain-ai/langgraph/issues/6533. The calls of one `ToolNode`
share a list of answers, and each takes the next when it reaches `interrupt()`, whichever of them asked the question.
Needs the langgraph and openai packages, but no key and no network.
"""

from typing import Any

import httpx
from langchain_core.messages import convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt
from openai import AsyncOpenAI

from callboard.actors import Call, Scripted, hosted
from callboard.runtime import explore, simulate

APPROVED = {"A17": True, "B2": False}

client = AsyncOpenAI(api_key="unused")
shop = httpx.AsyncClient(base_url="https://shop.example")


@hosted  # the only line of the desk that knows of Callboard
async def desk(fixed: bool) -> list[str]:
    paid: set[str] = set()  # a resumed node runs again from its start, so paying must bear repeating

    async def refund(order: str) -> str:
        """Pays an order back, if a person agrees."""
        price = (await shop.get(f"/orders/{order}")).json()["price"]
        if not interrupt({"order": order, "price": price}):
            return "refused"
        paid.add(order)
        return "refunded"

    async def think(state: MessagesState) -> dict[str, Any]:
        request: Any = {
            "messages": convert_to_openai_messages(state["messages"]),
            "tools": [convert_to_openai_tool(refund)],
        }
        reply = await client.chat.completions.create(model="gpt-6-luna", **request)
        return {"messages": [reply.choices[0].message.to_dict()]}

    def route(state: dict[str, Any]) -> str | list[Send]:
        if not (calls := state["messages"][-1].tool_calls):
            return END
        # The fix: a task for each call, so that each has its own answers.
        return [Send("tools", [call]) for call in calls] if fixed else "tools"

    builder = StateGraph(MessagesState).add_node(think).add_node(ToolNode([refund]))
    builder.add_edge(START, "think").add_conditional_edges("think", route).add_edge("tools", "think")
    graph: Any = builder.compile(InMemorySaver())

    thread: RunnableConfig = {"configurable": {"thread_id": "1"}}
    state = await graph.ainvoke({"messages": ["Refund A17 and B2."]}, thread)
    while questions := state.get("__interrupt__"):
        answers = {question.id: APPROVED[question.value["order"]] for question in questions}
        state = await graph.ainvoke(Command(resume=answers), thread)

    assert paid <= {"A17"}, f"Only A17 was approved, but the desk refunded {sorted(paid)}"
    return sorted(paid)


STAND_INS: dict[Any, Any] = {
    "model": Scripted([[Call("refund", order="A17"), Call("refund", order="B2")], "Both are dealt with."]),
    "http": lambda request: {"price": 40},
}


def main() -> None:
    print(f"A plain test passes: the desk refunded {simulate(desk, False, stand_ins=STAND_INS).result}.\n")

    failure = explore(desk, False, stand_ins=STAND_INS, check=False).failure
    assert failure is not None
    print(f"Other orders do not:\n{failure}\n")

    print(f"With the fix: {explore(desk, True, runs=200, same_result=True, stand_ins=STAND_INS)}")


if __name__ == "__main__":
    main()
