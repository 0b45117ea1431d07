"""A tool loop on the plain `openai` SDK, on Responses."""

import asyncio
import json

from openai import APIConnectionError, AsyncOpenAI

from ._tools import SCHEMA, call

PROTOCOL = "openai-responses"
CUT_STREAM = APIConnectionError


def build(setup):
    client = AsyncOpenAI(base_url=f"{setup.url}/v1", api_key=setup.key)
    tools = [*setup.tools, *setup.billing_tools]
    offered = [
        {"type": "function", "name": it.__name__, "description": it.__doc__, "parameters": SCHEMA} for it in tools
    ]

    async def respond(items):
        request = {"model": "gpt-4.1", "instructions": "You handle orders.", "input": items, "tools": offered}
        if not setup.stream:
            return await client.responses.create(**request)
        async for event in await client.responses.create(**request, stream=True):
            if event.type == "response.completed":
                response = event.response
        return response

    async def desk(task: str) -> str:
        items = [{"role": "user", "content": task}]
        while True:
            response = await respond(items)
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_text
            results = await asyncio.gather(*(call(tools, it.name, json.loads(it.arguments)) for it in calls))
            items += response.output
            for it, result in zip(calls, results, strict=True):
                items.append({"type": "function_call_output", "call_id": it.call_id, "output": result})

    return desk
