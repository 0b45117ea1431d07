"""Hosted functions on plain httpx. The shop is a mock, since a request's URL is recorded and a port would vary."""

import asyncio
import json
import os
import random
import uuid

import httpx
from promises.release_0_1_0.cast import scene
from promises.release_0_1_0.models import act

from callboard.actors import Call, ModelError, Scripted, hosted
from callboard.runtime import question


def shop(request):
    if request.url.path == "/news":

        async def pieces():
            for word in (b"packed", b"sent"):
                yield b"data: %s\n\n" % word

        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=pieces())
    return httpx.Response(201 if request.method == "POST" else 200, json={"path": request.url.path})


async def real_shop(request):
    await act(f"{request.method} {request.url.path}")
    return shop(request)


def shop_client():
    return httpx.AsyncClient(transport=httpx.MockTransport(real_shop), base_url="https://shop.example")


async def ask(text, stream):
    url = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1/v1") + "/chat/completions"
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], "stream": stream}
    body |= {"stream_options": {"include_usage": True}} if stream else {}
    plain = httpx.AsyncClient(trust_env=False, verify=False)  # there is no TLS, and certificates are slow to load
    async with plain as client, client.stream("POST", url, json=body) as it:
        if not (stream and it.is_success):
            data = json.loads(await it.aread())
            return data["choices"][0]["message"] if it.is_success else it.status_code
        events = [json.loads(line[6:]) async for line in it.aiter_lines() if line.startswith("data: {")]
        return [choice["delta"] for event in events for choice in event["choices"]]


async def errand(stream):
    replies = [await ask(text, stream) for text in ("Is it in stock?", "Is it in stock?", "Say so.")]
    async with shop_client() as client:
        found = await asyncio.gather(client.get("/stock", params={"api_key": "not-for-the-record"}), client.get("/tax"))
        order = {"id": str(uuid.uuid4()), "lot": random.getrandbits(16)}
        placed = await client.post("/orders", json=order, headers={"Idempotency-Key": order["id"]})
        async with client.stream("GET", "/news") as news:
            lines = [line async for line in news.aiter_lines()]
    return replies, [it.json() for it in found], order, placed.status_code, lines


@hosted
async def buyer(stream: bool):
    return await errand(stream)


@hosted
async def careful_buyer(stream: bool):
    done = await errand(stream)
    if await question("Pay?", bool):
        async with shop_client() as client:
            await client.post("/payments", json=done[2])
    return "Paid."


SCRIPT = Scripted([ModelError("Slow down.", "unavailable", status=429), Call("stock", item="tea"), "It is in stock."])
SCENES = {
    f"hosted-{name}": scene(buyer, stream, stand_ins={"model": SCRIPT, "http": shop}, seed=5)
    for name, stream in {"whole": False, "streamed": True}.items()
}
