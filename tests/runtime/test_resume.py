import asyncio
import datetime as dt
import os
import time
from typing import Literal

import anyio
import pytest
from attrs import frozen
from support.crashes import soak
from support.shop import Crash, did, model, refund, shop

from callboard.actors import Actor, Agent, Budget, Call, Conversation, Pattern, Scripted, on, spawn, tool
from callboard.runtime import (
    AnswerError,
    Remote,
    ResumeError,
    current_effect,
    decode,
    effect,
    encode,
    live_sync,
    now,
    question,
    replay,
    rng,
    simulate,
)


@pytest.fixture
def go(journal, log):
    """Starts or resumes the run, and checks that it is stored and replays to the same bytes."""

    def go(main, *args, **options):
        run = live_sync(main, *args, journal=journal, run_id="r", deps=log, **options)
        again = replay(journal.transcript("r"), main, *args, check=False)
        assert (again.transcript.to_jsonl(), again.status) == (run.transcript.to_jsonl(), run.status)
        assert (journal.run("r").status, journal.run("r").questions) == (run.status, run.questions)
        return run

    return go


YES = {"main:question:1": True}


def test_a_run_waits_is_answered_and_then_gives_its_result(go, log):
    waiting = go(shop, "A17")
    assert (waiting.status, waiting.result, waiting.questions[0].text) == ("waiting", None, "Refund A17?")
    assert go(shop, "A17") == waiting
    done = go(shop, "A17", answers={waiting.questions[0].id: True})
    assert (done.result, done.questions) == ("refunded A17", ())
    assert go(shop, "A17") == go(shop, "A17", answers=YES) == done
    assert log == ["refund A17"]
    with pytest.raises(AnswerError, match="answered already, with True"):
        go(shop, "A17", answers={"main:question:1": False})


def test_other_arguments_or_another_seed_are_refused(go):
    async def main(order):
        return rng().random(), await shop(order)

    go(main, "A", seed=5)
    with pytest.raises(ResumeError, match=r"args\[0\]: 'A' != 'B'"):
        go(main, "B")
    with pytest.raises(ResumeError, match="seed: 5 != 6"):
        go(main, "A", seed=6)
    assert go(main, "A", answers=YES).result[0] == simulate(lambda: rng().random(), seed=5).result


@frozen
class Address:
    city: str
    floor: int = 0


@pytest.mark.parametrize(
    ("expects", "wrong", "right", "value"),
    [
        (bool, "false", False, False),
        (int, True, 3, 3),
        (float, "1", 1, 1.0),
        (Literal["a", "b"], "c", "b", "b"),
        (Address, {"floor": 2}, {"city": "Oslo"}, Address("Oslo")),
        (list[Address], [1], [Address("Oslo")], [Address("Oslo")]),
    ],
)
def test_an_answer_is_checked_against_its_type(go, journal, expects, wrong, right, value):
    def main():
        return question("Well?", expects)

    waiting = go(main)
    with pytest.raises(AnswerError, match="main:question:1 takes"):
        go(main, answers={"main:question:1": wrong})
    with pytest.raises(AnswerError, match="Open: main:question:1"):
        go(main, answers={"main:question:1": right, "nope": right})
    assert journal.transcript("r") == waiting.transcript
    assert repr(go(main, answers={"main:question:1": right}).result) == repr(value)


@pytest.mark.parametrize("journal", ["sqlite"], indirect=True)  # a server has a clock of its own
def test_a_question_expires_by_the_wall_across_restarts(go, monkeypatch):
    async def main():
        try:
            return await question("Well?", bool, expires=3600)
        except TimeoutError:
            return "expired"

    asked = go(main).questions[0]
    assert go(main).questions[0].expires_at == asked.asked_at + dt.timedelta(hours=1)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    with pytest.raises(AnswerError, match="expired at"):
        go(main, answers=YES)
    assert go(main).result == "expired"


def test_timeouts_do_not_keep_a_run_but_a_sleep_does(go, log):
    async def later():
        await anyio.sleep(0.01)
        await refund("B")

    async def main():
        with anyio.fail_after(600):
            async with asyncio.timeout(600):
                await asyncio.gather(asyncio.wait_for(question("Well?", bool), 600), later())

    assert (go(main).status, log) == ("waiting", ["refund B"])


def test_the_clock_stands_still_while_the_run_waits(go, monkeypatch):
    async def main():
        async with asyncio.timeout(600):
            await question("Well?", bool)
        return now()

    go(main)
    wall, monotonic, days = time.time, time.monotonic_ns, 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: wall() + days)
    monkeypatch.setattr(time, "monotonic_ns", lambda: monotonic() + days * 10**9)
    assert go(main, answers=YES).result < 600


def test_a_waiting_run_can_be_cancelled_for_good(go, log):
    go(shop, "A")
    (remote := Remote()).cancel("Withdrawn.")
    assert go(shop, "A", remote=remote).status == "cancelled"
    assert (str(go(shop, "A").error), log) == ("Withdrawn.", [])


def crashing(**options):
    @effect(**options)
    async def pay(order: str) -> str:
        did(current_effect().key)
        if current_effect().attempt == 1:
            raise Crash
        return "paid"

    async def main():
        return await model("go"), await pay("A")

    return main


def test_an_effect_in_flight_is_tried_again_with_its_key(go, journal, log):
    with pytest.raises(Crash):
        go(crashing())
    assert journal.run("r").status == "interrupted"
    assert (go(crashing()).result, log) == (("GO", "paid"), ["model go", "r:main:pay:1", "r:main:pay:1"])


@pytest.mark.parametrize(("answer", "result", "runs"), [(False, "paid", 2), ({"result": "by hand"}, "by hand", 1)])
def test_a_person_says_what_became_of_an_unsafe_effect(go, log, answer, result, runs):
    main = crashing(repeatable=False)
    with pytest.raises(Crash):
        go(main)
    (asked,) = go(main).questions
    assert (asked.effect, asked.text[:28], len(log)) == ("pay", "pay(order='A') was in flight", 2)
    with pytest.raises(AnswerError, match="Expected `str`"):
        go(main, answers={asked.id: True})
    assert (go(main, answers={asked.id: answer}).result[1], log.count("r:main:pay:1")) == (result, runs)


def test_a_result_is_durable_before_its_caller_sees_it(go, log):
    async def main():
        result = await refund("A")
        if "seen" not in log:
            log.append("seen")
            raise SystemExit
        return result

    with pytest.raises(SystemExit):
        go(main)
    assert (go(main).result, log) == ("refunded A", ["refund A", "seen"])


def test_a_start_is_durable_before_the_body_runs(go, journal):
    peek = effect(name="peek")(lambda: [event.kind for event in journal.transcript("r")])
    assert go(peek).result == ["effect"]


async def old():
    return await model("Be brief."), await refund("A"), await question("Close it?", bool)


@effect
async def audit(order: str) -> None:
    did("audit")


async def reworded():
    return await model("Be very brief."), await refund("A"), await question("Close it?", bool)


async def slower():
    await anyio.sleep(0.01)
    return await old()


async def audited():
    await audit("A")
    return await old()


@pytest.mark.parametrize("new", [reworded, slower, audited])
@pytest.mark.parametrize("pause", [False, True])
def test_changed_code_resumes_with_one_refund(go, log, new, pause):
    seen = []
    go(old, on_event=seen.append)
    if pause:
        assert go(new, on_event=seen.append).status == "waiting"
    assert go(new, answers=YES, on_event=seen.append).result == ("BE BRIEF.", "refunded A", True)
    assert log == ["model Be brief.", "refund A", *["audit"] * (new is audited)]
    told = [(event.kind, event.data.get("id")) for event in seen]
    assert len(told) == len(set(told)) == 7 + 2 * (new is audited)


def test_code_that_is_quicker_trips_no_timeout(go, log):
    async def main(sleep):
        await anyio.sleep(sleep)
        async with asyncio.timeout(latency + 0.01):
            await refund("A")
        return await question("Well?", bool)

    latency = 600
    start, end = go(lambda: main(0.05)).transcript.events[:2]
    latency = end.time - start.time
    assert (go(lambda: main(0), answers=YES).result, log) == (True, ["refund A"])


async def other_amount():
    return await asyncio.gather(audit("B"), model("Be brief."), refund("A", 9000))


async def renamed():
    return await model("Be brief."), await effect(name="pay_back")(refund.body)("A")


async def other_question():
    return await model("Be brief."), await refund("A"), await question("Delete it?", bool)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (other_amount, "main:refund:1 .* cents: None != 9000"),
        (renamed, "the same act twice"),
        (other_question, "'Close it.' != 'Delete it.'"),
    ],
)
def test_a_change_that_matters_is_refused_before_anything_acts(go, journal, log, new, message):
    waiting = go(old)
    with pytest.raises(ResumeError, match=message):
        go(new, answers=YES)
    assert (len(log), journal.transcript("r")) == (2, waiting.transcript)
    assert go(old, answers=YES).status == "done"


def test_a_bad_deploy_leaves_the_run_waiting(go, journal):
    async def broken():
        return await model("Be brief.") + 1

    go(old)
    with pytest.raises(ResumeError, match="new code fails .* TypeError"):
        go(broken)
    assert journal.run("r").status == "waiting"


def test_mended_code_takes_a_failed_run_on(go, journal, log):
    async def main(divisor):
        return await refund("A"), 1 // divisor, await refund("B")

    for _ in range(2):
        assert go(lambda: main(0), check=False).status == "failed"
    assert journal.run("r").error.startswith("ZeroDivisionError")
    assert (go(lambda: main(1)).status, log) == ("done", ["refund A", "refund B"])


def test_a_failed_run_that_cleaned_up_is_not_taken_on(go):
    async def main(divisor):
        await refund("A")
        try:
            return 1 // divisor
        except ZeroDivisionError:
            await audit("undo")
            raise

    go(lambda: main(0), check=False)
    with pytest.raises(ResumeError, match="before it failed"):
        go(lambda: main(1))


def test_a_finished_run_gives_its_result_whatever_the_code_now_does(go, journal, log):
    async def new() -> Address:
        return Address(await refund("B"))

    go(lambda: Address("Oslo"))
    assert (live_sync(new, journal=journal, run_id="r", deps=log).result, log) == (Address("Oslo"), [])
    again = live_sync(lambda: Address("Lima"), journal=journal, run_id="r")
    assert again.result == Address("Oslo")


@frozen
class Each(Pattern):
    members: tuple

    async def run(self, task, context):
        outcomes = await context.gather([context.ask(member, task, timeout=600) for member in self.members])
        return [outcome.answer for outcome in outcomes]


@effect
async def delete(account: str) -> str:
    did(f"delete {account}")
    return "deleted"


def clerk(name, *calls):
    async def policy(view):
        await model(f"{view.persona} {view.turn}")
        return calls[view.turn - 1] if view.turn <= len(calls) else view.history[-1].text

    return lambda **options: Agent(name, policy, tools=[refund, tool(delete, approval=True)], **options)


def test_a_nested_team_acts_once_though_restarted_with_a_reworded_prompt(go, log):
    agent = clerk("clerk", Call("refund", order="A"), Call("delete", account="A"))
    (asked,) = go(Each((Each((agent(instructions="old"),)),)), "Close A").questions
    run = go(Each((Each((agent(instructions="new"),)),)), "Close A", answers={asked.id: True})
    assert run.result.answer == [["deleted"]]
    assert log == ["model old 1", "refund A", "model old 2", "delete A", "model new 3"]


def test_a_time_budget_and_a_heartbeat_do_not_keep_a_run(go):
    class Heart(Actor):
        def __init__(self):
            self.set_timer("beat", "beat", 1, repeat=True)

        @on
        def beat(self, message: str):
            pass

    def main():
        spawn(Heart)
        return clerk("clerk", Call("delete", account="A"))(budget=Budget(seconds=600))("Close A")

    assert go(main).status == "waiting"


def test_a_renamed_agent_is_refused(go, log):
    calls = Call("refund", order="A"), Call("delete", account="A")
    go(Each((clerk("clerk", *calls)(),)), "Close A")
    with pytest.raises(ResumeError, match="renamed"):
        go(Each((clerk("cashier", *calls)(),)), "Close A")
    assert len(log) == 3


def test_two_approvals_are_answered_one_at_a_time_in_reverse(go, log):
    script = Scripted([[Call("refund", order="A"), Call("delete", account="A")], "Done."])
    agent = Agent("clerk", script, tools=[tool(refund, approval=True), tool(delete, approval=True)])
    first, second = go(agent, "Close A").questions
    assert ("refund" in first.text, "delete" in second.text) == (True, True)
    assert (go(agent, "Close A", answers={second.id: False}).questions, log) == ((first,), [])
    done = go(agent, "Close A", answers={first.id: True})
    assert (done.result.answer, log, go(agent, "Close A")) == ("Done.", ["refund A"], done)


def test_a_conversation_goes_on_across_runs_as_stored_text(journal):
    script = Scripted([lambda view: f"I recall {[note.text for note in view.conversation]}"], tokens=10)
    agent, stored, outcomes = Agent("friend", script, budget=Budget(turns=2)), None, []
    for task in ("one", "two", "three"):
        earlier = stored and decode(stored, Conversation)
        outcomes.append(live_sync(agent, task, earlier, journal=journal, run_id=task).result)
        stored = encode(live_sync(agent, task, earlier, journal=journal, run_id=task).result.conversation)
    assert outcomes[1].answer == """I recall ['one', 'I recall []']"""
    assert (outcomes[1].conversation.usage.tokens, outcomes[2].stop) == (20, "budget")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork and SIGKILL.")
def test_a_killed_team_ends_right(tmp_path):
    assert soak(tmp_path, kills=6, seed=1)["kills"] == 6


@pytest.mark.parametrize("steps", [31, 32, 33, 100])
def test_unchanged_code_catches_up_in_one_start_however_long_the_run(tmp_path, steps):
    starts, done = [], []

    @effect
    async def step(number: int) -> None:
        done.append(number)

    async def main():
        starts.append(len(done))
        for number in range(steps):
            await step(number)
        return await question("Go on?", bool)

    where = {"journal": tmp_path / "runs.db", "run_id": "long"}
    live_sync(main, **where)
    assert live_sync(main, **where, answers={"main:question:1": True}).result is True
    assert (starts, done) == ([0, steps], list(range(steps)))
