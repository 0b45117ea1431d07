import asyncio
import itertools

import anyio
import pytest
from attrs import frozen
from support.shop import hang, model, refund, shop

from callboard.actors import Agent, Call, Pattern, Scripted, tool
from callboard.runtime import (
    AnswerError,
    MissingStandIn,
    StandIn,
    Unrecordable,
    current_effect,
    effect,
    live_sync,
    question,
    replay,
    simulate,
)


async def slowly(order):
    await anyio.sleep(5)
    return order.lower()


@pytest.mark.parametrize(
    ("stand_in", "result", "time"),
    [("ok", "ok", 0), (lambda order: order * 2, "AA", 0), (StandIn("ok", 60), "ok", 60), (StandIn(slowly, 1), "a", 6)],
)
def test_a_value_a_function_or_a_latency(stand_in, result, time):
    run = simulate(shop, "A", stand_ins={"question": True, refund: stand_in})
    assert (run.result, run.time) == (result, time)
    assert replay(run.transcript, shop, "A").transcript == run.transcript


@pytest.mark.parametrize("stand_in", [ConnectionError("down"), ConnectionError])
def test_an_exception_is_retried_on_the_virtual_clock(stand_in):
    run = simulate(effect(retries=3, backoff=10)(refund.body), "A", stand_ins={"refund": stand_in}, check=False)
    assert (type(run.error), run.time) == (ConnectionError, 70)


def test_a_stand_in_can_stream_and_is_cancelled_with_its_effect():
    async def speak():
        for word in itertools.count():
            current_effect().emit(word)
            await anyio.sleep(1)

    async def main():
        heard = []
        with anyio.move_on_after(2.5):
            await hang.stream(heard.append)
        await anyio.sleep(10)
        return heard

    run = simulate(main, stand_ins={hang: speak})
    assert run.result == replay(run.transcript, main).result == [0, 1, 2]


def test_a_question_expires_on_the_virtual_clock():
    def main():
        return question("Well?", bool, expires=60)

    assert simulate(main, stand_ins={"question": StandIn(True, 60)}).result is True
    assert isinstance(simulate(main, stand_ins={"question": StandIn(True, 61)}, check=False).error, TimeoutError)
    with pytest.raises(AnswerError, match="takes bool"):
        simulate(main, stand_ins={"question": "yes"})


def price(plan: str) -> int:
    return 90


def clerk(name, function, **arguments):
    script = Scripted([Call(name, **arguments), lambda view: view.history[-1].text])
    return Agent("clerk", script, tools=[tool(function, name=name)])


@pytest.mark.parametrize(
    ("agent", "key"),
    [
        (clerk("price", price, plan="a"), "price"),
        (clerk("price", price, plan="a"), price),
        (clerk("pay_back", refund, order="a"), "pay_back"),
        (clerk("pay_back", refund, order="a"), refund),
    ],
)
def test_a_tool_is_stood_in_by_name(agent, key):
    run = simulate(agent, "Go", stand_ins={key: StandIn("7", 3)})
    assert (run.result.answer, run.time) == ("7", 3)
    assert replay(run.transcript, agent, "Go").transcript == run.transcript


def test_a_misspelt_stand_in_for_a_plain_tool_is_noticed():
    with pytest.warns(UserWarning, match="'prise' was never used, and the tool 'price' ran"):
        simulate(clerk("price", price, plan="a"), "Go", stand_ins={"prise": 7})


@pytest.mark.parametrize(
    ("stand_ins", "error", "message"),
    [
        ({"refnud": "ok"}, MissingStandIn, "'refnud' misspelt"),
        ({refund: lambda: "ok"}, MissingStandIn, "must take its arguments"),
        ({refund: object()}, Unrecordable, "stand-in for refund"),
        ({3: "ok"}, TypeError, "not 3"),
    ],
)
def test_a_wrong_stand_in_fails_the_run_even_inside_an_agent(stand_ins, error, message):
    with pytest.raises(error, match=message):
        simulate(clerk("refund", refund, order="a"), "Go", stand_ins=stand_ins)


@frozen
class Poll(Pattern):
    voters: tuple

    async def run(self, task, context):
        outcomes = await context.gather([context.ask(voter, task) for voter in self.voters])
        return {outcome.member: outcome.answer for outcome in outcomes}


def poll(names):
    return Poll(tuple(Agent(name, lambda view: model(view.task)) for name in names))


@pytest.fixture
def votes():
    answers = iter(["red", "green", "blue"])
    return simulate(poll("abc"), "Pick a colour.", stand_ins={model: StandIn(lambda prompt: next(answers), 2)})


@pytest.mark.parametrize("order", ["abc", "cba", "bca"])
def test_voters_with_one_prompt_each_get_their_own_answer_in_any_order(votes, order):
    run = simulate(poll(order), "Pick a colour.", reuse=votes.transcript)
    assert (run.result.answer, run.time) == ({"a": "red", "b": "green", "c": "blue"}, 2)


@pytest.mark.parametrize(
    ("names", "prompt", "message"),
    [
        ("abc", "Pick a shade.", "prompt: 'Pick a colour.' != 'Pick a shade.'"),
        ("d", "Pick a colour.", "caller: main/poll/a != main/poll/d"),
    ],
)
def test_a_request_with_no_recording_gives_a_diff(votes, names, prompt, message):
    with pytest.raises(MissingStandIn, match=message):
        simulate(poll(names), prompt, reuse=votes.transcript)


def test_only_what_is_missing_is_recorded(tmp_path):
    async def main(*prompts):
        return [await model(prompt) for prompt in prompts]

    log, path = [], tmp_path / "answers.jsonl"
    for prompts in ("a", "ab"):
        simulate(main, *prompts, reuse=path, record=path, record_missing=True, deps=log)
    assert (simulate(main, "b", "a", reuse=path).result, log) == (["B", "A"], ["model a", "model b"])
    with pytest.raises(MissingStandIn, match="fewer times"):
        simulate(main, "a", "a", reuse=path)


def test_a_recorded_timeout_happens_again_or_is_named():
    async def main(patience):
        with anyio.move_on_after(patience):
            await hang()
        return "gave up"

    recorded = live_sync(main, 0.002, deps=[]).transcript
    assert simulate(main, 0.002, reuse=recorded).result == "gave up"
    with pytest.raises(MissingStandIn, match="given up after"):
        simulate(main, 600, reuse=recorded)


def test_a_stand_in_goes_before_a_recording(votes):
    run = simulate(lambda: asyncio.gather(model("x")), reuse=[votes.transcript], stand_ins={model: "mine"})
    assert run.result == ["mine"]
