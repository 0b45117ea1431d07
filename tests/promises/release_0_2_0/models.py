"""Programs that call real models, whose server the environment names."""

from promises.release_0_1_0.models import look_up, refund

from callboard.actors import Agent, Model, Price, tool

from .hosting import buyer
from .teams import PHOTO, scan

MODELS = {
    "responses": "openai-responses:gpt-6-luna",
    "anthropic": "anthropic:claude-sonnet-5-5",
    "gemini": "google:gemini-3.8-flash",
}


async def researches(model: str, stream: bool):
    """With listed prices if it streams."""
    price = None if stream else Price(2, 8, cache_read=0.5, cache_write=3, cache_write_1h=4, search=0.01)
    policy = Model(model, stream=stream, price=price, effort="low", cache=True, native_tools=[{"kind": "web_search"}])
    return await Agent("clerk", policy, tools=[look_up, scan])(["Can I return A17?", PHOTO])


async def refunds(model: str):
    clerk = Agent("clerk", Model(model, effort="low"), tools=[look_up, tool(refund, approval=True)])
    return (await clerk(["Refund A17.", PHOTO])).answer


# By name, `main` and its arguments.
WAYS = {"whole": False, "streamed": True}
RUNS = {
    **{f"{name}-{way}": (researches, model, WAYS[way]) for name, model in MODELS.items() for way in WAYS},
    **{f"hosted-{way}": (buyer, WAYS[way]) for way in WAYS},
}
