"""Effects that note their runs in `deps`, for the tests of live runs."""

import asyncio

from callboard.runtime import current_effect, effect, question


class Crash(BaseException):
    """Raised in a body, it stops the run where it is."""


def did(what):
    current_effect().deps.append(what)


@effect
async def refund(order: str, cents: int = 4000) -> str:
    did(f"refund {order}")
    return f"refunded {order}"


@effect(model_call=True)
async def model(prompt: str) -> str:
    did(f"model {prompt}")
    return prompt.upper()


@effect
async def hang() -> str:
    did("hang")
    try:
        await asyncio.Event().wait()
    finally:
        did("hang ended")


async def shop(order):
    return await refund(order) if await question(f"Refund {order}?", bool) else "refused"


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)
