"""What a hosted client gets is what it would have got, and a replay gives that again."""

import asyncio
import gzip
import threading
from itertools import pairwise

import httpx
import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded
from support.web import NOWHERE, Web, mocked, requests_in

from callboard.actors import hosted
from callboard.runtime import CallboardError, MissingStandIn, StandIn, effect, explore, live_sync, now, replay, simulate

EVENTS = {"content-type": "text/event-stream"}


@pytest.fixture(params=[httpx, httpx2], ids=lambda it: it.__name__)
def lib(request):
    return request.param


def everywhere(main, *args):
    """The result, which must be the same with no run, live and replayed. Gives the live run."""
    plain, run = asyncio.run(main(*args)), live_sync(main, *args)
    assert run.result == plain
    assert replay(run.transcript, main, *args).transcript.digest == run.transcript.digest
    return run


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("GET", (200, {"content-type": "application/json", "x-total-count": "7", "etag": '"a"'}, b'{"a": 1}')),
        ("GET", (200, {"content-encoding": "gzip"}, gzip.compress("größer".encode()))),
        ("GET", (200, {"content-type": "text/plain; charset=latin-1"}, "größer".encode("latin-1"))),
        ("GET", (200, {"content-type": "image/png"}, bytes(range(256)))),
        ("GET", (200, EVENTS, [b"data: gr\xc3", b"\xb6\n", b"\ndata: [DONE]\n\n"])),
        ("GET", (200, {"content-type": "application/x-ndjson"}, [b'{"a": 1}\n{"a"', b": 2}"])),
        ("HEAD", (200, {"x-total-count": "7"}, b"12345")),
        ("DELETE", (204, {}, b"")),
        ("POST", (422, {}, b"No.")),
    ],
)
def test_a_response_is_what_it_would_be_unhosted(lib, method, answer):
    @hosted
    async def main():
        async with lib.AsyncClient(verify=False) as client:
            it = await client.request(method, web.url)
        length = None if "content-encoding" in answer[1] or answer[0] == 204 else it.headers.get("content-length")
        assert it.elapsed.total_seconds() >= 0
        return it.status_code, it.text, it.content, length, *map(it.headers.get, ("x-total-count", "etag"))

    with Web(lambda _: answer) as web:
        everywhere(main)
    assert len(web.requests) == 2


def test_one_client_serves_several_runs_and_each_keeps_its_connection(lib):
    client = lib.AsyncClient(verify=False)

    @hosted
    async def main():
        return [(await client.get(web.url)).text for _ in range(3)]

    with Web(lambda _: (200, {}, b"ok")) as web:
        assert [live_sync(main).result for _ in range(2)] == [["ok"] * 3] * 2
    ports = [it.port for it in web.requests]
    assert [len(set(ports[:3])), len(set(ports[3:])), len(set(ports))] == [1, 1, 2]


def test_a_clients_limit_on_connections_holds():
    client = httpx2.AsyncClient(verify=False, limits=httpx2.Limits(max_connections=1))

    @hosted
    async def main():
        await asyncio.gather(*(client.get(web.url) for _ in range(5)))

    with Web(lambda _: (200, {}, b"ok")) as web:
        live_sync(main)
    assert len({it.port for it in web.requests}) == 1


def test_the_connections_of_clients_that_are_gone_do_not_pile_up():
    @effect
    def sockets() -> int:
        return sum(it.name.startswith("Thread") and "process_request" in it.name for it in threading.enumerate())

    @hosted
    async def main():
        for _ in range(60):
            async with httpx2.AsyncClient(verify=False) as client:
                await client.get(web.url)
        return await sockets()

    with Web(lambda _: (200, {}, b"ok")) as web:
        assert 10 < live_sync(main).result < 40


@pytest.mark.parametrize("same", [True, False])
def test_after_a_crash_in_a_search_a_stream_goes_on_or_is_lost(same):
    def answer(request):
        async def lines():
            for line in (b"data: one\n", b"data: two\n") if same or not attempts else (b"data: other\n",):
                yield line
                attempts.append(await asyncio.sleep(2))

        return httpx2.Response(200, headers=EVENTS, content=lines()) if request.url.path == "/events" else "ok"

    async def other():
        await asyncio.sleep(3)
        await mocked(None).get("/other")

    @hosted
    async def main():
        return (await asyncio.gather(mocked(None).get("/events"), other()))[0].text

    attempts = []
    run = simulate(main, stand_ins={"http": answer}, schedule="seed(0); resume(main:http:2#1)", check=False)
    assert run.result == "data: one\ndata: two\n" if same else isinstance(run.error, httpx2.RemoteProtocolError)


def test_a_stream_arrives_as_it_comes(lib):
    heard = threading.Event()

    def events():
        yield b"data: one\n\n"
        yield b"data: two\n\n" if heard.wait(10) else b"data: too late\n\n"

    @hosted
    async def main():
        async with lib.AsyncClient(verify=False) as client, client.stream("GET", web.url) as response:
            return [heard.set() or line async for line in response.aiter_lines() if line]

    with Web(lambda _: (200, EVENTS, events())) as web:
        assert live_sync(main).result == ["data: one", "data: two"]


@pytest.mark.parametrize(("last", "ending"), [(b"data: [DONE]\n\n", "result"), (b"data: more\n\n", "abandon")])
def test_hanging_up_abandons_only_a_stream_that_is_not_over(last, ending):
    over = threading.Event()

    def events():
        yield last
        over.wait(10)

    @hosted
    async def main():
        async with httpx2.AsyncClient(verify=False) as client, client.stream("GET", web.url) as response:
            line = await anext(response.aiter_lines())
        await asyncio.sleep(0.001)
        return line

    with Web(lambda _: (200, EVENTS, events())) as web:
        run = live_sync(main)
        over.set()
    assert [it.kind for it in run.transcript if it.data.get("id") == "main:http:1"][-1] == ending
    assert replay(run.transcript, main).result == last.decode().strip()


def test_a_lost_connection_and_a_timeout_are_the_clients_own_errors(lib):
    over = threading.Event()

    def events(path):
        yield b"data: one\n\n"
        if path == "/slow":
            over.wait(10)
        raise ConnectionError

    @hosted
    async def main(path):
        lines = []
        try:
            timeout = 0.2 if path == "/slow" else 10
            client = lib.AsyncClient(verify=False, timeout=timeout)
            async with client, client.stream("GET", web.url + path) as response:
                async for line in response.aiter_lines():
                    lines.append(line)
        except lib.TransportError as error:
            return lines, type(error).__name__, error.request.method

    with Web(lambda it: (200, EVENTS, events(it.path))) as web:
        assert everywhere(main, "/cut").result == (["data: one", ""], "RemoteProtocolError", "GET")
        assert everywhere(main, "/slow").result[1] == "ReadTimeout"
        over.set()
    assert everywhere(main, "/closed").result[1] == "ConnectError"


def test_a_timeout_is_on_the_runs_clock():
    @hosted
    async def main():
        with pytest.raises(httpx2.ReadTimeout):
            await mocked(None, timeout=30).get("/")
        return now()

    assert simulate(main, stand_ins={"http": StandIn("late", latency=31)}).result == pytest.approx(30)


def test_a_request_is_recorded_as_data_and_an_upload_repeats(lib):
    @hosted
    async def main():
        client = mocked(lambda _: lib.Response(200), lib)
        await client.get("/a", params={"q": "x y"})
        await client.post("/b", json={"n": 1})
        await client.post("/c", data={"n": "1"})
        await client.post("/d", files={"file": ("a.bin", b"\xff")})

    sent = requests_in(everywhere(main))
    assert sent[:3] == [
        {"method": "GET", "url": f"{NOWHERE}/a?q=x+y"},
        {"method": "POST", "url": f"{NOWHERE}/b", "body": {"n": 1}},
        {"method": "POST", "url": f"{NOWHERE}/c", "body": "n=1"},
    ]
    assert "bytes" in sent[3]["body"]


def test_a_transport_that_wraps_another_runs_in_the_kernel_and_any_other_outside(lib):
    class Retrying(lib.AsyncBaseTransport):
        def __init__(self, inner):
            self.inner = inner

        async def handle_async_request(self, request):
            while (response := await self.inner.handle_async_request(request)).status_code != 200:
                await response.aclose()
            return response

    class Own(lib.AsyncBaseTransport):
        async def handle_async_request(self, request):
            calls.append(request)
            return lib.Response(200, text="own")

    @hosted
    async def main():
        statuses = iter([503, 200])
        retrying = Retrying(lib.MockTransport(lambda _: lib.Response(next(statuses), text="inner")))
        return [(await lib.AsyncClient(transport=it).get(NOWHERE)).text for it in (retrying, Own())]

    calls = []
    run = everywhere(main)
    assert (run.result, len(requests_in(run)), len(calls)) == (["inner", "own"], 3, 2)


def test_a_method_that_another_tool_has_put_back_is_patched_again(monkeypatch):
    @hosted
    async def main():
        return (await mocked(lambda _: httpx2.Response(200, text="real")).get("/")).text

    simulate(main, stand_ins={"http": "made up"})
    transport = httpx2.MockTransport
    monkeypatch.setattr(transport, "handle_async_request", transport.handle_async_request.__wrapped__)
    assert simulate(main, stand_ins={"http": "made up"}).result == "made up"


@hosted
async def fetch():
    try:
        response = await mocked(None).get("/stock")
    except httpx2.TransportError as error:
        return type(error).__name__
    return response.status_code, response.text


async def later(request):
    await asyncio.sleep(1)
    return {"path": request.url.path}


@pytest.mark.parametrize(
    ("given", "got"),
    [
        ("three", (200, "three")),
        (later, (200, '{"path":"/stock"}')),
        (httpx.Response(404, text="No."), (404, "No.")),
        (ConnectionError, "ConnectError"),
        (TimeoutError("Slow."), "ReadTimeout"),
        (httpx2.PoolTimeout("Full."), "PoolTimeout"),
        (httpx2.ReadError, "ReadError"),
        (lambda request: httpx2.WriteError("Gone."), "WriteError"),
    ],
)
def test_a_stand_in_answers(given, got):
    for _ in range(2):
        run = simulate(fetch, stand_ins={"http": given})
        assert run.result == replay(run.transcript, fetch).result == got


def test_a_stand_ins_own_mistake_fails_the_run():
    with pytest.raises(KeyError):
        simulate(fetch, stand_ins={"http": lambda request: {}["missing"]})


def test_a_simulation_with_no_stand_in_says_what_to_give():
    with pytest.raises(MissingStandIn, match=r"stand_ins=\{'http'"):
        simulate(fetch)


def test_a_search_shows_the_client_each_fault():
    seen = set()

    async def main():
        got = await fetch()
        seen.add(got if isinstance(got, str) else got[0])

    explore(main, stand_ins={"http": "ok"}, faults=["error", "timeout"], runs=100)
    assert seen == {200, 429, 500, "ConnectError", "ReadTimeout"}


def test_a_search_finds_a_post_that_is_tried_again_after_it_has_acted():
    @hosted
    async def main():
        sent.clear()
        try:
            await mocked(None).post("/charges")
        except httpx2.TimeoutException:
            await mocked(None).post("/charges")
        assert len(sent) == 1, "Charged twice."

    sent = []
    report = explore(main, stand_ins={"http": sent.append}, faults="timeout", max_faults=1, check=False)
    assert "Charged twice." in str(report.failure.error)


def test_a_search_delays_nothing_that_stays_in_the_process():
    @hosted
    async def main():
        assert now() == 0

    assert explore(main, faults=True, runs=20).failure is None


def test_a_websocket_is_refused():
    @hosted
    async def main():
        await mocked(None).get("/", headers={"Upgrade": "websocket"})

    with pytest.raises(CallboardError, match="A WebSocket cannot be used"):
        simulate(main)


@seeded(60)
@given(st.text().map(str.encode) | st.binary(), st.lists(st.integers(0, 60), max_size=6))
def test_a_stream_is_the_same_text_however_it_is_split(data, cuts):
    edges = [0, *sorted(cuts), None]

    async def pieces():
        for start, end in pairwise(edges):
            yield data[start:end]

    @hosted
    async def main():
        return (await mocked(None).get("/")).content

    run = simulate(main, stand_ins={"http": lambda _: httpx2.Response(200, headers=EVENTS, content=pieces())})
    assert run.result == replay(run.transcript, main).result == data
