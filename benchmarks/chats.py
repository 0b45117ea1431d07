"""CPU time for model calls with whole histories: `python chats.py PLAYER N` prints one JSON line, as ours.py does.

N conversations are played, after one that warms up, and the unit is a model call. The model is another process, on
loopback, which refuses a request that lacks an earlier tool result. `recorded` is 0 if the conversations were made up.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import chat_scripts
from chat_scripts import Script
from openai import AsyncOpenAI
from peers import RESULT, timed

from callboard.actors import Agent, Conversation, Model, Price, Tool, hosted
from callboard.runtime import Journal, effect, live

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")

SCHEMA: dict[str, Any] = {"type": "object"}
MOST_TURNS = 50
Answer = Callable[[str], Awaitable[str]]  # takes the user's next message, and keeps the history


class Stage(NamedTuple):
    """What all conversations of a process share."""

    url: str
    client: AsyncOpenAI
    tools: list[str]
    results: deque[str]  # that the tools have yet to give
    journal: Journal

    async def tool(self, *_: Any, **__: Any) -> str:
        return self.results.popleft()


Opener = Callable[[str, str], Answer]  # starts a conversation, given the model's name and the instructions


def sdk(stage: Stage) -> Opener:
    tools: Any = [
        {"type": "function", "function": {"name": name, "description": name, "parameters": SCHEMA}}
        for name in stage.tools
    ]

    def start(model: str, instructions: str) -> Answer:
        history: list[Any] = [{"role": "system", "content": instructions}]

        async def answer(text: str) -> str:
            history.append({"role": "user", "content": text})
            while True:
                completion = await stage.client.chat.completions.create(model=model, messages=history, tools=tools)
                history.append((reply := completion.choices[0].message).to_dict())
                if not reply.tool_calls:
                    return reply.content or ""
                for call in reply.tool_calls:
                    history.append({"role": "tool", "tool_call_id": call.id, "content": await stage.tool()})

        return answer

    return start


def agents_sdk(stage: Stage) -> Opener:
    import agents  # type: ignore[import-not-found]

    tools = [agents.FunctionTool(name, name, SCHEMA, stage.tool, strict_json_schema=False) for name in stage.tools]

    def start(model: str, instructions: str) -> Answer:
        served = agents.OpenAIChatCompletionsModel(model, stage.client)
        agent, history = agents.Agent("agent", instructions=instructions, model=served, tools=tools), list[Any]()

        async def answer(text: str) -> str:
            run = await agents.Runner.run(agent, [*history, {"role": "user", "content": text}], max_turns=MOST_TURNS)
            history[:] = run.to_input_list()
            return str(run.final_output)

        return answer

    return start


def pydantic_ai(stage: Stage) -> Opener:
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=stage.client)
    tools = [pydantic_ai.Tool.from_schema(stage.tool, name, name, SCHEMA) for name in stage.tools]

    def start(model: str, instructions: str) -> Answer:
        agent = pydantic_ai.Agent(OpenAIChatModel(model, provider=provider), instructions=instructions, tools=tools)
        history: list[Any] = []

        async def answer(text: str) -> str:
            run = await agent.run(text, message_history=history)
            history[:] = run.all_messages()
            return run.output

        return answer

    return start


def callboard(stage: Stage, journaled: bool = False) -> Opener:
    """Each message is a run, and each tool an effect."""

    @effect
    async def look_up(arguments: dict[str, Any]) -> str:
        return await stage.tool()

    tools = [Tool(name, name, SCHEMA, look_up) for name in stage.tools]
    journal = stage.journal if journaled else None

    def start(model: str, instructions: str) -> Answer:
        served = Model(f"openai:{model}", base_url=stage.url, api_key="none", price=Price(1, 1))
        agent = Agent("agent", served, instructions=instructions, tools=tools, max_turns=MOST_TURNS)
        conversation = Conversation(keep="all")

        async def answer(text: str) -> str:
            nonlocal conversation
            outcome = (await live(agent, text, conversation, journal=journal)).result
            conversation = outcome.conversation
            return str(outcome.answer)

        return answer

    return start


def hosted_messages(stage: Stage) -> Opener:
    """Each message is a run."""
    unhosted = pydantic_ai(stage)

    def start(model: str, instructions: str) -> Answer:
        main = hosted(unhosted(model, instructions))

        async def answer(text: str) -> str:
            return str((await live(main, text, journal=stage.journal)).result)

        return answer

    return start


async def converse(start: Opener, model: str, instructions: str, said: list[str]) -> list[str]:
    answer = start(model, instructions)
    return [await answer(text) for text in said]


Player = Callable[[str, str, list[str]], Awaitable[list[str]]]  # as `converse`, of one framework


def by_message(framework: Callable[[Stage], Opener]) -> Callable[[Stage], Player]:
    return lambda stage: partial(converse, framework(stage))


def hosted_chats(stage: Stage) -> Player:
    """Each conversation is a run."""
    main = hosted(partial(converse, pydantic_ai(stage)))

    async def play(model: str, instructions: str, said: list[str]) -> list[str]:
        return list((await live(main, model, instructions, said, journal=stage.journal)).result)

    return play


PLAYERS: dict[str, Callable[[Stage], Player]] = {
    "sdk": by_message(sdk),
    "agents-sdk": by_message(agents_sdk),
    "pydantic-ai": by_message(pydantic_ai),
    "callboard": by_message(callboard),
    "callboard-journal": by_message(partial(callboard, journaled=True)),
    "hosted-messages": by_message(hosted_messages),
    "hosted-chats": hosted_chats,
}


@contextmanager
def model_server(n: int) -> Iterator[str]:
    with subprocess.Popen([sys.executable, chat_scripts.__file__, str(n)], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


async def play_all(name: str, scripts: list[Script], url: str, journal: Journal) -> None:
    async def play(number: int, script: Script) -> None:
        stage.results.extend(script.texts("tool"))
        answers = await player(f"script-{number}", script.instructions, script.texts("user"))
        expected = [reply["content"] for reply in script.replies if not reply.get("tool_calls")]
        assert [it.strip() for it in answers] == [it.strip() for it in expected]
        assert not stage.results, "a tool was not called"

    tools = sorted({call["function"]["name"] for script in scripts for call in script.calls})
    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        player = PLAYERS[name](stage := Stage(url, client, tools, deque(), journal))
        await play(0, scripts[0])
        with timed(sum(len(script.replies) for script in scripts[1:])):
            for number, script in enumerate(scripts[1:], 1):
                await play(number, script)


def main(name: str, n: int) -> None:
    with (
        model_server(n + 1) as url,
        tempfile.TemporaryDirectory() as folder,
        Journal(f"{folder}/runs.db").kept_open() as journal,
    ):
        asyncio.run(play_all(name, chat_scripts.scripts(n + 1), url, journal))
    print(json.dumps(RESULT | {"recorded": int(chat_scripts.RECORDED.exists())}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
