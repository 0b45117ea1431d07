"""No key, cookie or token of a header or a URL is recorded, and the server still gets each."""

import asyncio
import base64
import json
import random
import string
from email.utils import formatdate
from urllib.parse import quote

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded
from support.web import NOWHERE, Crash, mocked, requests_in

from callboard.actors import hosted
from callboard.runtime import live_sync, replay, simulate

NAMES = ["key", "api_key", "apiKey", "access_token", "token", "sig", "X-Amz-Signature", "client_secret", "appid"]
HEADERS = ["X-API-Key", "api-key", "X-Auth-Token", "Ocp-Apim-Subscription-Key", "PRIVATE-TOKEN", "x-goog-api-key"]
PLACES = [
    *(lambda it, name=name: {"params": {name: it}} for name in NAMES),
    *(lambda it, name=name: {"headers": {name: it}} for name in HEADERS),
    lambda it: {"headers": {"Authorization": f"Bearer {it}"}},
    lambda it: {"headers": {"Cookie": f"theme=dark; session={it}"}},
    lambda it: {"auth": ("shop", it)},
    lambda it: {"url": f"http://shop:{it}@127.0.0.1:9/"},
    lambda it: {"json": {"query": "kettles", "auth": {"api_key": it}}},
    lambda it: {"json": {"callback": f"{NOWHERE}/done?access_token={quote(it, safe='')}"}},
    lambda it: {"data": {"grant_type": "client_credentials", "client_secret": it}},
]


def key_from(seed, length=32):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def echo(request):
    basic = request.headers.get("authorization", "").partition("Basic ")[2]
    said = [request.url.query.decode(), request.content.decode(), *request.headers.values(), base64.b64decode(basic)]
    return httpx2.Response(401, text=f"Refused: {said}")


def program(place, key, handler=echo):
    @hosted
    async def main():
        return (await mocked(handler).post(**{"url": "/"} | place(key))).text

    return main


@seeded(60)
@given(st.sampled_from(PLACES), st.integers().map(key_from) | st.sampled_from(["my-secret-value", "a/b+c=d&e secret"]))
def test_a_key_is_sent_and_not_recorded_and_a_replay_needs_none(place, key):
    if (" " in key and "headers" in place(key)) or ("/" in key and "url" in place(key)):
        return
    sent = []
    run = live_sync(program(place, key, lambda request: sent.append(request) or echo(request)))
    unhosted = httpx2.Client(transport=httpx2.MockTransport(echo), base_url=NOWHERE).post(**{"url": "/"} | place(key))
    assert (sent[0].url, sent[0].headers, sent[0].content) == (
        unhosted.request.url, unhosted.request.headers, unhosted.request.content,
    )  # fmt: skip
    text = run.transcript.to_jsonl().decode()
    assert key not in text and base64.b64encode(f"shop:{key}".encode()).decode() not in text
    other = key if "key" in place(key).get("params", ()) and "secret" not in key else "another-key"  # it may be an id
    assert replay(run.transcript, program(place, other)).transcript.digest == run.transcript.digest


def recorded(url):
    return requests_in(simulate(program(lambda it: {"url": it}, url), stand_ins={"http": ""}))[0]["url"][len(NOWHERE) :]


@seeded(60)
@given(
    st.sampled_from(["/services/T01/B02/{}", "/bot123456:{}/send", "/?unheard_of={}"]),
    st.integers(),
    st.integers(20, 60),
)
def test_a_key_with_no_name_becomes_a_digest(form, seed, length):
    one, other = (recorded(form.format(key_from(it, length))) for it in (seed, seed + 1))
    assert key_from(seed, length) not in one
    assert one != other
    refusing = program(
        lambda it: {"url": it}, form.format(key_from(seed, length)), lambda it: httpx2.Response(404, text=str(it.url))
    )
    assert key_from(seed, length).encode() not in live_sync(refusing).transcript.to_jsonl()


@pytest.mark.parametrize(
    "url",
    [
        "/orders/7c9e6679-7425-40de-944b-e07fc1f90ae7",
        "/blog/2026-11-05-why-kettles-are-the-best-present",
        "/repos/getOrganizationMembershipStatus?sort=internationalisation",
        "/prices?token=ETH&key=colour&max_tokens=100000000&page_token=page-2-of-17",
    ],
)
def test_what_is_no_secret_stays_readable(url):
    assert recorded(url) == url


def test_short_values_that_may_be_data_are_told_apart():
    assert recorded(f"/quote?sellToken=0x{'a1' * 20}") != recorded(f"/quote?sellToken=0x{'b2' * 20}")
    assert recorded(f"/rows?key={key_from(1)}") != recorded(f"/rows?key={key_from(2)}")
    assert len({recorded(f"/rows?key=row-{it}") for it in (1, 2)} - {"/rows?key=row-1", "/rows?key=row-2"}) == 2


def test_a_key_of_the_environment_is_blanked_wherever_it_is(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := key_from(1))
    run = simulate(program(lambda it: {"json": {"note": f"Use {it}."}}, key), stand_ins={"http": ""})
    assert requests_in(run)[0]["body"] == {"note": "Use [secret]."}


class Portal:
    """Signs in with a cookie, and redirects to a signed address."""

    def __init__(self):
        self.sent, self.dies = [], False

    def answer(self, request):
        self.sent.append((request.url.params.get("sig"), request.headers.get("cookie")))
        if request.url.path == "/file" and self.dies:
            raise Crash
        headers = {
            "location": f"/file?sig={key_from(1)}",
            "set-cookie": f"sid={key_from(2)}",
            "x-auth-token": key_from(3),
        }
        return (
            httpx2.Response(200, text="contents")
            if request.url.path == "/file"
            else httpx2.Response(302, headers=headers)
        )

    @hosted
    async def main(self):
        try:
            return (await mocked(self.answer, follow_redirects=True).get("/login")).text
        except httpx2.ConnectError as error:
            return str(error)


def test_what_a_server_gives_in_a_header_reaches_only_the_live_client():
    run = live_sync((portal := Portal()).main)
    assert portal.sent == [(None, None), (key_from(1), f"sid={key_from(2)}")]
    assert [it for it in (1, 2, 3) if key_from(it).encode() in run.transcript.to_jsonl()] == []
    assert replay(run.transcript, portal.main).result == "contents"


def test_a_blank_is_never_sent(tmp_path):
    portal, where = Portal(), {"journal": tmp_path / "runs.db", "run_id": "A17"}
    portal.dies = True
    with pytest.raises(Crash):
        live_sync(portal.main, **where)
    assert "was not sent" in live_sync(portal.main, **where).result
    assert len(portal.sent) == 2


def test_nor_is_one_stored_in_the_secrets_place():
    def settings(request):
        sent.append(request.method)
        return httpx2.Response(200, json={"key": request.headers["x-api-key"]})

    @hosted
    async def main():
        client = mocked(settings, headers={"x-api-key": key_from(1)})
        await client.put("/settings", json=(await client.get("/settings")).json())

    sent = []
    with pytest.raises(httpx2.ConnectError, match="was not sent"):
        live_sync(main)
    assert sent == ["GET"]


def test_data_that_is_only_like_a_secret_reaches_the_client_whole():
    def answer(request):
        said = [request.url.params["key"], request.headers["x-session-id"], "lm-studio", request.content.decode()]
        return httpx2.Response(201, headers={"location": f"/orders/{key_from(1)}"}, json=said)

    @hosted
    async def main():
        headers = {"x-session-id": "chat-of-the-shop", "authorization": "Bearer lm-studio"}
        response = await mocked(answer).post("/?key=PROJECT-12345", headers=headers, content="It says [secret].")
        return response.json(), response.headers["location"]

    run = live_sync(main)
    assert run.result == replay(run.transcript, main).result == asyncio.run(main())


def test_an_error_for_a_status_has_no_key_in_its_text():
    def program(key):
        @hosted
        async def main():
            moved = httpx2.Response(302, headers={"location": f"/new?sig={key_from(3)}"})
            (await mocked(lambda _: moved).get(f"/hook/{key_from(2)}", params={"api_key": key})).raise_for_status()

        return main

    run = live_sync(program("my-own"), check=False)
    assert "api_key=[secret]" in str(run.error)
    assert [it for it in ("my-own", key_from(2), key_from(3)) if it.encode() in run.transcript.to_jsonl()] == []
    assert replay(run.transcript, program("other"), check=False).transcript.digest == run.transcript.digest


@pytest.mark.parametrize("other_key", [False, True])
def test_a_link_that_repeats_a_key_can_be_followed_if_there_is_only_one(other_key):
    def pages(request):
        sent.append(request.url.params["api_key"])
        return httpx2.Response(200, json={"next": f"{request.url}&page=2"})

    @hosted
    async def main():
        client = mocked(pages)
        for key in [key_from(2)] * other_key + [key_from(1)]:
            page = (await client.get("/items", params={"api_key": key})).json()
        await client.get(page["next"])

    sent = []
    run = live_sync(main, check=False)
    assert (sent, run.status) == (([key_from(2), key_from(1)], "failed") if other_key else ([key_from(1)] * 2, "done"))
    assert key_from(1).encode() not in run.transcript.to_jsonl()


def test_a_date_to_try_again_at_is_recorded_as_seconds():
    def busy(request):
        return httpx2.Response(429, headers={"retry-after": formatdate(0, usegmt=True)})

    run = live_sync(program(lambda _: {}, "", busy))
    assert '"retry-after": "0"' in json.dumps([it.data for it in run.transcript.filter("result")])
