"""What a user of a plain SDK writes in place of a framework. Every tool here takes one order."""

import asyncio
import inspect

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


async def call(tools, name, arguments):
    (tool,) = (tool for tool in tools if tool.__name__ == name)
    return await (tool(**arguments) if inspect.iscoroutinefunction(tool) else asyncio.to_thread(tool, **arguments))
