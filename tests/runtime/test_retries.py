"""An effect that is unsafe to repeat is tried again only if it cannot have acted, whatever client it uses."""

import http.client
import socket
import threading
import urllib.request
from contextvars import ContextVar
from functools import partial

import httpx
import openai
import pytest

from callboard.actors import Agent, Call, Scripted, tool
from callboard.runtime import effect, live_sync, replay, simulate


def with_httpx(port):
    httpx.post(f"http://127.0.0.1:{port}", timeout=0.05, trust_env=False)


def with_urllib(port):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}", b"", timeout=0.05)


def with_http_client(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=0.05)
    try:
        connection.request("POST", "/")
        connection.getresponse()
    finally:
        connection.close()


def with_an_sdk(port):
    with openai.OpenAI(api_key="none", base_url=f"http://127.0.0.1:{port}", timeout=0.05, max_retries=0) as client:
        client.models.list()


def wrapped(port):
    try:
        with_httpx(port)
    except httpx.HTTPError:
        raise RuntimeError("The bank is down.") from None


@pytest.mark.parametrize("client", [with_httpx, with_urllib, with_http_client, with_an_sdk, wrapped])
@pytest.mark.parametrize(("bank", "attempts"), [("silent", 1), ("hangs up", 1), ("closed", 3)])
def test_only_a_request_that_never_went_out_is_sent_again(client, bank, attempts):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if bank != "closed":
            server.listen()
        if bank == "hangs up":
            threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        charge = effect(name="charge", repeatable=False, retries=2, backoff=0)(client)
        run = live_sync(charge, port := server.getsockname()[1], check=False)
    assert (run.status, len(run.transcript.filter("effect"))) == ("failed", attempts)
    assert replay(run, charge, port, check=False).transcript == run.transcript


class Busy(Exception):
    pass


@pytest.mark.parametrize(
    ("options", "error", "attempts"),
    [
        ({}, ConnectionResetError(), 3),
        ({"repeatable": False}, ValueError(), 3),
        ({"repeatable": False}, ExceptionGroup("", [ConnectionRefusedError(), BrokenPipeError()]), 1),
        ({"retry_on": Busy}, Busy(), 3),
        ({"retry_on": Busy}, ValueError(), 1),
        ({"retry_on": Busy}, TimeoutError(), 1),
        ({"retry_on": (Busy, OSError)}, TimeoutError(), 3),
        ({"retry_on": OSError, "repeatable": False}, ConnectionResetError(), 1),
    ],
)
def test_the_options_say_which_errors_are_tried_again(options, error, attempts):
    charge = effect(name="charge", retries=2, **options)(lambda: None)
    run = simulate(charge, stand_ins={charge: error}, check=False)
    assert len(run.transcript.filter("effect")) == attempts


def test_retry_on_needs_retries():
    with pytest.raises(ValueError, match="retries=2"):
        effect(retry_on=Busy)(lambda: None)


@pytest.mark.parametrize(("repeatable", "attempts"), [(True, 3), (False, 1)])
def test_a_renamed_tool_keeps_its_options_under_a_stand_in(repeatable, attempts):
    charge = effect(name="charge", retries=2, repeatable=repeatable)(lambda: None)
    agent = Agent("a", Scripted([Call("pay"), "ok"]), tools=[tool(charge, name="pay")])
    run = simulate(agent, "Pay", stand_ins={"pay": TimeoutError()})
    assert len(run.transcript.filter("effect")) == attempts


tenant = ContextVar("tenant", default="nobody")


@pytest.mark.parametrize("run", [live_sync, lambda main: simulate(main, reuse=[], record_missing=True)])
def test_a_body_sees_its_callers_context_and_cannot_change_it(run):
    @effect
    def threaded() -> str:
        return tenant.get()

    @effect
    async def awaited() -> str:
        seen = tenant.get()
        tenant.set("south")
        return seen

    async def main():
        tenant.set("north")
        return await threaded(), await awaited(), tenant.get()

    assert run(main).result == ("north",) * 3


def test_a_tool_that_calls_an_effect_of_its_own_name_replays():
    @effect
    async def pay(order: str, account: str) -> str:
        return f"{order} from {account}"

    async def loudly(order: str) -> str:
        return (await pay(order, "eu")).upper()

    for made in (tool(partial(pay, account="eu")), tool(loudly, name="pay")):
        clerk = Agent("clerk", Scripted([Call("pay", order="A"), "ok"]), tools=[made])
        for run in (live_sync(clerk, "Pay"), simulate(clerk, "Pay", stand_ins={"pay": "paid"})):
            assert replay(run, clerk, "Pay").transcript == run.transcript
