"""A LangGraph graph as one member of a team, recorded and then replayed without it. Needs the langgraph package."""

import asyncio
from typing import TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

from callboard.actors import Agent, External, Price, Scripted, Usage
from callboard.patterns import CritiqueRevise
from callboard.runtime import live, replay

POLICIES = {"refund": "Refunds take 5 working days.", "shipping": "Parcels leave within 48 hours."}
TASK = "Tell the customer how long a refund takes."


class State(TypedDict, total=False):
    prompt: str
    facts: list[str]
    reply: AIMessage


def said(text: str, read: int, written: int) -> AIMessage:
    return AIMessage(
        text, usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    )


def researcher(visits: list[str]) -> Agent:
    # LangChain's own offline model. Any other chat model can take its place.
    chat = GenericFakeChatModel(messages=iter([said("Not long.", 40, 3), said("It takes 5 working days.", 60, 7)]))

    def look_up(state: State) -> State:
        visits.append("look_up")
        return {"facts": [fact for topic, fact in POLICIES.items() if topic in state["prompt"]]}

    async def write(state: State) -> State:
        visits.append("write")
        return {"reply": await chat.ainvoke("\n".join([*state["facts"], state["prompt"]]))}

    graph = StateGraph(State).add_sequence([look_up, write]).add_edge(START, "look_up").compile()

    async def ask_graph(prompt: str) -> tuple[str, Usage]:
        reply = (await graph.ainvoke({"prompt": prompt}))["reply"]
        counts = reply.usage_metadata
        return reply.content, Usage(input_tokens=counts["input_tokens"], output_tokens=counts["output_tokens"])

    return Agent("researcher", External(ask_graph, price=Price(input=1, output=5)))


def main() -> None:
    visits: list[str] = []
    team = CritiqueRevise(researcher(visits), Agent("critic", Scripted(["revise: Give a figure.", "approve"])))
    run = asyncio.run(live(team, TASK))
    for turn in run.transcript.turns():
        print(f"{turn.agent:>10}: {turn.reply}")
    usage = run.result.usage.by_agent["researcher"]
    print(f"The graph ran {len(visits)} nodes, and used {usage.tokens} tokens, ${usage.usd}.")

    visits.clear()
    again = replay(run.transcript, team, TASK)
    print(f"The replay ran {len(visits)} nodes. Same bytes: {again.transcript == run.transcript}")


if __name__ == "__main__":
    main()
