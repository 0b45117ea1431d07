"""Hosted requests across a crash and a deploy. The judge is the list of what the transport was sent."""

import asyncio
import json
import secrets
import uuid

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded
from support.web import Crash, mocked

from callboard.actors import Budget, Price, hosted, spending
from callboard.runtime import AnswerError, ResumeError, explore, live_sync, question, replay, simulate


class Shop:
    """Answers each request with its number, and dies in those that are `fatal`."""

    def __init__(self, *fatal):
        self.sent, self.fatal, self.down = [], fatal, False
        self.client = mocked(self.answer)

    def answer(self, request):
        self.sent.append(request)
        if (number := len(self.sent)) in self.fatal:
            raise Crash
        if self.down:
            return httpx2.Response(503)
        choice = {"message": {"content": f"answer {number}"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        return httpx2.Response(200, json={"id": number, "choices": [choice], "usage": usage})

    async def ask(self, task, instructions="Be brief.", model="m"):
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": task}]
        response = await self.client.post("/chat/completions", json={"model": model, "messages": messages})
        return response.raise_for_status().json()["id"]


@pytest.fixture
def go(tmp_path):
    return lambda main, **options: live_sync(main, journal=tmp_path / "runs.db", run_id="A17", **options)


def crashed(go, method, path="/orders", headers=dict, **options):
    """A run that has finished a POST, and died in the request after it."""
    shop = Shop(2)

    @hosted(**options)
    async def main():
        await shop.client.post("/first")
        response = await shop.client.request(method, path, json={"ref": str(uuid.uuid4())}, headers=headers())
        return response.status_code, response.json().get("id")

    with pytest.raises(Crash):
        go(main)
    return shop, main


@pytest.mark.parametrize(
    "request_",
    [
        {"method": "GET"},
        {"method": "PUT"},
        {"method": "DELETE"},
        {"method": "POST", "path": "/v1/embeddings"},
        {"method": "POST", "headers": lambda: {"Idempotency-Key": str(uuid.uuid4())}},
        {"method": "POST", "repeatable": lambda request: request.url.path == "/orders" or None},
    ],
)
def test_what_is_safe_is_sent_again_as_it_was(go, request_):
    shop, main = crashed(go, **request_)
    assert go(main).result == (200, 3)
    _, lost, again = shop.sent
    assert (again.content, again.headers) == (lost.content, lost.headers)


@pytest.mark.parametrize(
    ("answer", "result", "sent"),
    [(False, (200, 3), 3), (True, (200, None), 2), ({"result": {"status": 201, "body": {"id": 7}}}, (201, 7), 2)],
)
@pytest.mark.parametrize(
    "request_", [{"method": "POST"}, {"method": "PATCH"}, {"method": "GET", "repeatable": lambda _: False}]
)
def test_what_is_not_is_put_to_a_person(go, request_, answer, result, sent):
    shop, main = crashed(go, **request_)
    (asked,) = go(main).questions
    assert ("/orders" in asked.text, asked.effect, len(shop.sent)) == (True, "http", 2)
    run = go(main, answers={asked.id: answer})
    assert (run.result, len(shop.sent)) == (result, sent)
    assert replay(run.transcript, main).result == result


def test_a_report_that_is_no_response_is_refused(go):
    _, main = crashed(go, "POST")
    (asked,) = go(main).questions
    for result in ({"id": 7}, {"status": 200, "json": {"id": 7}}):
        with pytest.raises(AnswerError):
            go(main, answers={asked.id: {"result": result}})


def test_a_crash_in_a_search_sends_a_request_twice():
    @hosted
    async def main():
        sent.clear()
        await mocked(None).put("/stock")
        assert len(sent) == 1

    sent = []
    assert explore(main, stand_ins={"http": sent.append}, faults="resume", check=False).failure.schedule.count("resume")


def test_a_key_that_is_made_anew_is_refused(go):
    shop, main = crashed(go, "POST", headers=lambda: {"Idempotency-Key": secrets.token_hex()})
    with pytest.raises(ResumeError, match="idempotency_key"):
        go(main)
    assert len(shop.sent) == 2


def test_a_rule_that_gives_no_verdict_fails_the_run():
    @hosted(repeatable=lambda request: "yes")
    async def main():
        await mocked(None).get("/")

    with pytest.raises(TypeError, match="Give True, False or None"):
        simulate(main)


def test_a_lost_model_call_is_made_again_and_both_are_charged(go):
    shop = Shop(1)

    async def main():
        with spending(Budget(model_calls=5)) as account:
            return await hosted(shop.ask)("Hello"), account.usage.model_calls, account.usage.turns

    with pytest.raises(Crash):
        go(main)
    assert go(main).result == (2, 2, 1)


def waiting(work, **options):
    @hosted(**options)
    async def main():
        result = await work()
        await question("Go on?", bool)
        return result

    return main


YES = {"answers": {"main:question:1": True}}


def test_an_answer_is_lent_under_other_instructions_but_not_to_another_task(go):
    shop = Shop()

    async def changed():
        return await shop.ask("Hello", "Be kind.", "other"), await shop.ask("Bye, now")

    go(waiting(lambda: asyncio.gather(shop.ask("Hello"), shop.ask("Bye"))))
    run = go(waiting(changed), **YES)
    assert run.result == (1, 3)
    assert sum("lent" in it.data for it in run.transcript.filter("result")) == 1


def test_a_changed_act_is_refused_and_an_added_one_is_sent(go):
    shop = Shop()

    async def pay(cents, first=None):
        if first:
            await shop.client.post(first)
        return (await shop.client.post("/pay", json={"cents": cents})).json()["id"]

    go(waiting(lambda: pay(5)))
    with pytest.raises(ResumeError):
        go(waiting(lambda: pay(6)), **YES)
    assert go(waiting(lambda: pay(5, first="/log")), **YES).result == 1
    assert [it.url.path for it in shop.sent] == ["/pay", "/log"]


def test_a_retry_makes_a_refused_model_call_again_at_no_cost(go):
    shop = Shop()

    async def main():
        with spending(Budget(model_calls=1)):
            return await hosted(shop.ask)("Hello")

    shop.down = True
    with pytest.raises(httpx2.HTTPStatusError):
        go(main)
    shop.down = False
    assert go(main, retry=True).result == 2


def in_parallel(shop, kind, turns, wording=""):
    """Each task lets so many turns pass, and then makes a request that a resume cannot tell from the others'."""

    async def part(number, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        if kind == "POST":
            return (await shop.client.post("/tickets")).json()["id"]
        return await shop.ask("Hello", f"You are {number}.{wording}" if kind == "reworded" else "")

    return lambda: asyncio.gather(*(part(*it) for it in enumerate(turns)))


@seeded(15)
@given(st.sampled_from(["POST", "sampled", "reworded"]), st.permutations(range(4)), st.permutations(range(4)))
def test_parallel_calls_keep_their_answers_in_any_order(tmp_path_factory, kind, before, after):
    shop, where = Shop(), {"journal": tmp_path_factory.mktemp("run") / "runs.db", "run_id": "A17"}
    price = Price(1, 1)  # each call would look it up in a thread, and those end in any order
    live_sync(waiting(in_parallel(shop, kind, before), price=price), **where)
    run = live_sync(waiting(in_parallel(shop, kind, after, " Be kind."), price=price), **where, **YES)
    assert (run.result, len(shop.sent)) == ([place + 1 for place in before], 4)


ROLES = st.lists(st.sampled_from(["tax", "legal", "security", "sales", "press"]), min_size=2, unique=True)


@seeded(20)
@given(ROLES, ROLES, st.sampled_from(["You are the {} expert. Be kind.", "Answer for {}, and for nothing else."]))
def test_a_reworded_panel_keeps_each_answer_with_its_role(tmp_path_factory, before, after, wording):
    def panel(roles, wording):
        return waiting(lambda: asyncio.gather(*(shop.ask("Hello", wording.format(it)) for it in roles)))

    shop, where = Shop(), {"journal": tmp_path_factory.mktemp("run") / "runs.db", "run_id": "A17"}
    live_sync(panel(before, "You are the {} expert."), **where)
    for role, answer in zip(after, live_sync(panel(after, wording), **where, **YES).result, strict=True):
        assert role.encode() in shop.sent[answer - 1].content
    assert len(shop.sent) == len({*before, *after})


@pytest.mark.parametrize("kind", ["POST", "sampled"])
def test_nor_does_a_search_swap_recorded_ones(kind):
    @hosted
    async def main():
        return await in_parallel(shop, kind, [0, 0, 0])()

    shop = Shop()
    assert explore(main, reuse=live_sync(main), same_result=True, runs=30).failure is None


def test_hosted_calls_keep_their_ids_in_any_order(go):
    shop = Shop()

    @hosted
    async def order(item):
        return (await shop.client.post("/orders", json=[item, str(uuid.uuid4())])).json()["id"]

    def program(items):
        async def main():
            ids = dict(zip(items, await asyncio.gather(*map(order, items)), strict=True))
            return await question("Go on?", bool) and ids

        return main

    go(program(["pen", "ink"]))
    assert go(program(["ink", "pen"]), **YES).result == {
        json.loads(it.content)[0]: n for n, it in enumerate(shop.sent, 1)
    }
    assert len(shop.sent) == 2
