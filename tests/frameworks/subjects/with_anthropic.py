"""A tool loop on the plain `anthropic` SDK."""

import asyncio

from anthropic import APIConnectionError, AsyncAnthropic

from ._tools import SCHEMA, call

PROTOCOL = "anthropic"
CUT_STREAM = APIConnectionError


def build(setup):
    client = AsyncAnthropic(base_url=setup.url, api_key=setup.key)
    tools = [*setup.tools, *setup.billing_tools]
    offered = [{"name": tool.__name__, "description": tool.__doc__, "input_schema": SCHEMA} for tool in tools]
    request = {"model": "claude-sonnet-5", "max_tokens": 1024, "system": "You handle orders.", "tools": offered}

    async def respond(messages):
        if not setup.stream:
            return await client.messages.create(**request, messages=messages)
        async with client.messages.stream(**request, messages=messages) as stream:
            return await stream.get_final_message()

    async def desk(task: str) -> str:
        messages = [{"role": "user", "content": task}]
        while (message := await respond(messages)).stop_reason == "tool_use":
            calls = [block for block in message.content if block.type == "tool_use"]
            results = await asyncio.gather(*(call(tools, it.name, it.input) for it in calls))
            blocks = [
                {"type": "tool_result", "tool_use_id": it.id, "content": result}
                for it, result in zip(calls, results, strict=True)
            ]
            messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": blocks}]
        return message.content[0].text

    return desk
