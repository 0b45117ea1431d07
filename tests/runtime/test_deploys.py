"""Each rule by which changed code resumes a run, and random deploys under all of them."""

import asyncio
import dataclasses
import datetime as dt
import enum
import typing
import uuid
from contextlib import suppress
from functools import partial

import attrs
import msgspec
import pydantic
import pytest
from support.deploys import soak
from support.shop import Crash, did, model, refund
from support.tables import select

from callboard.actors import Agent, Budget, Call, External, Scripted, Usage, spend, tool
from callboard.runtime import (
    RecordingError,
    Remote,
    ResumeError,
    Secret,
    current_effect,
    effect,
    live_sync,
    question,
    receive,
    rehearse,
    replay,
    simulate,
)

YES = {"main:question:1": True}


@pytest.fixture
def go(journal, log):
    """Starts or resumes the run, and checks that what is stored replays."""

    def go(main, *args, **options):
        run = live_sync(main, *args, journal=journal, run_id="r", deps=log, **options)
        assert replay(journal.transcript("r"), main, *args, check=False).transcript == run.transcript
        return run

    return go


@pytest.fixture
def refused(go, journal, log):
    """Checks that a resume is refused, with no act done and the transcript as it was."""

    def refused(main, match, **options):
        acts, before = [it for it in log if "model" not in it], journal.transcript("r")
        with pytest.raises(ResumeError, match=match) as caught:
            go(main, **options)
        assert ([it for it in log if "model" not in it], journal.transcript("r")) == (acts, before)
        return caught.value

    return refused


def steps(*parts):
    """A program of calls in a row."""

    async def main():
        return [await function(*args) for function, *args in parts]

    return main


@effect
async def audit(order: str) -> None:
    did(f"audit {order}")


ASK = question, "Go on?", bool


@pytest.mark.filterwarnings("ignore:The run has not come to")
@pytest.mark.slow
def test_random_deploys_pay_once_and_refuse_only_what_they_must(tmp_path):
    fates, faults = soak(tmp_path, [*range(60), 100_036, 101_329])  # models asked after a timer, and in mid-run
    assert faults == {}
    assert {"resumed (reached)", "resumed (left out)", "refused", "stopped on its way"} <= fates.keys()


# Matching.


def test_reordered_acts_keep_their_ids_and_a_new_one_gets_an_unused_key(go, log):
    @effect
    async def pay(order: str) -> str:
        did(current_effect().key)
        return f"paid {order}"

    go(steps((pay, "A"), (pay, "B"), ASK))
    run = go(steps((pay, "C"), (pay, "B"), (pay, "A"), ASK), answers=YES)
    assert run.result == ["paid C", "paid B", "paid A", True]
    assert log == ["r:main:pay:1", "r:main:pay:2", "r:main:pay:3"]
    assert [it.data["id"][-1] for it in run.transcript.filter("effect")] == ["3", "2", "1", "1"]


def test_an_answer_stays_with_its_question(go):
    def main(*orders):
        return steps(*((question, f"Refund {order}?", bool) for order in orders))

    go(main("A", "B"))
    go(main("A", "B"), answers={"main:question:1": False})
    assert go(main("B", "A"), answers={"main:question:2": True}).result == [True, False]


def test_a_refused_refund_is_not_paid_when_its_guard_goes(go, refused, log):
    def main(threshold):
        async def main():
            for order, cents in (("A", 100), ("B", 900)):
                if cents < threshold or await question(f"Refund {order}?", bool):
                    await refund(order, cents)

        return main

    go(main(50))
    go(main(50), answers={"main:question:1": False})
    error = refused(main(500), r"'Refund A\?'.* never left out.* would do refund\(order='A'.* Nothing was done")
    assert go(main(500), accept=error.ids).status == "waiting"
    assert (error.ids, log) == (("main:question:1",), ["refund A"])


def test_a_message_that_was_received_is_not_left_out(go, refused):
    (remote := Remote()).send("Make it 50.")
    go(steps((receive, str), ASK), remote=remote)
    refused(steps(ASK), "never left out")


def test_an_answer_of_another_type_is_not_used(go, refused):
    go(steps((question, "Well?", str), ASK))
    go(steps((question, "Well?", str), ASK), answers={"main:question:1": "no"})
    refused(steps((question, "Well?", bool), ASK), "main:question:1 no longer fits")


def payees(*names, **options):
    @attrs.frozen
    class Payee:
        name: str

        @effect(repeatable=False, **options)
        async def pay(self, cents: int, note: str = "") -> str:
            did(self.name)
            return self.name

    return steps((Payee(names[0]).pay, 5000), ASK, (Payee(names[1]).pay, 5000))


def test_an_identity_tells_objects_apart(go, refused, log):
    by_name = {"identity": lambda self, cents, note: self.name}
    go(payees("north", "south", **by_name))
    refused(payees("east", "south", **by_name), "identity: 'north' != 'east'")
    run = go(payees("south", "north", **by_name), answers=YES)
    assert (run.result, log) == (["south", True, "north"], ["north", "south"])
    again = simulate(payees("north", "south", **by_name), reuse=run)
    assert again.result == ["north", True, "south"]


def test_an_unsafe_method_is_warned_about_and_can_gain_an_identity_while_it_waits(go, log):
    with pytest.warns(UserWarning, match="pay is a method .*identity="):
        go(payees("north", "south"))
    go(payees("north", "south", identity=lambda self, *_: self.name), answers=YES)
    assert log == ["north", "south"]


def order_class(kind, new):
    fields = {"id": str, **({"gift": bool, "tags": list} if new else {})}
    factories = {"attrs": attrs.Factory, "dataclass": dataclasses.field, "msgspec": msgspec.field}
    made = factories.get(kind, pydantic.Field)
    defaults = {"gift": False, "tags": made(list) if kind == "attrs" else made(default_factory=list)} if new else {}
    if kind == "tuple":
        cls = typing.NamedTuple("Order", list(fields.items()))
        cls.__new__.__defaults__, cls._field_defaults = ((False, []), {"gift": False, "tags": []}) if new else ((), {})
        return cls
    base = {"pydantic": pydantic.BaseModel, "msgspec": msgspec.Struct}.get(kind, object)
    cls = type(base)("Order", (base,), {"__annotations__": fields, "__module__": __name__, **defaults})
    return {"attrs": attrs.define, "dataclass": dataclasses.dataclass}.get(kind, lambda it: it)(cls)


@pytest.mark.parametrize("kind", ["attrs", "dataclass", "msgspec", "pydantic", "tuple"])
def test_a_new_field_is_no_change_while_it_has_its_default(go, journal, log, kind):
    @effect
    async def reserve(orders: dict, express: bool = False) -> None:
        did("reserve")

    async def main(order):
        await reserve({"first": [(order,)]}, *[False] * hasattr(order, "gift"))
        return await question("Ship?", bool)

    async def giving(order):
        return await main(type(order)(id="A", gift=True))

    go(main, order_class(kind, False)(id="A"))
    order = order_class(kind, True)(id="A")
    with pytest.raises(ResumeError, match="gift: None != True"):
        go(giving, order)
    assert (go(main, order, answers=YES).result, log) == (True, ["reserve"])


@attrs.define
class Ticket:
    title: str
    id: uuid.UUID = attrs.Factory(uuid.uuid4)


def test_a_generated_default_is_kept_for_a_tool_and_a_change_elsewhere(go, refused, journal, log):
    @effect
    async def file(ticket: Ticket) -> str:
        did(str(ticket.id))
        if len(log) == 1:
            raise Crash
        return "filed"

    agent = Agent("a", Scripted([Call("file", ticket={"title": "Late"}), "ok"]), tools=[file])
    with pytest.raises(Crash):
        go(agent, "Go")
    assert (go(agent, "Go").result.answer, len(log), len(set(log))) == ("ok", 2, 1)

    async def main():
        return await file(Ticket("Late")), await question("Go on?", bool)

    journal.delete("r")
    live_sync(main, journal=journal, run_id="r", deps=log)
    refused(main, "ticket.id: UUID")


def test_an_identity_that_a_call_has_gained_holds_from_then_on(go, log):
    def paying(names, **options):
        class Account:
            def __init__(self, name):
                self.name = name

            @effect(**options)
            async def pay(self, cents: int) -> None:
                did(self.name)

        return steps((Account(names[0]).pay, 100), ASK, (Account(names[1]).pay, 100))

    go(paying("ab"))
    go(paying("ab", identity=lambda self, cents: self.name))
    go(paying("ba", identity=lambda self, cents: self.name), answers=YES)
    assert log == ["a", "b"]


def test_an_approval_holds_for_one_identity(go, refused, log):
    @effect(identity=lambda cents, to: to)
    async def pay(cents: int, to: str) -> None:
        did(f"{cents} to {to}")

    def clerk(to):
        return Agent("a", Scripted([Call("pay", cents=5), "ok"]), tools=[tool(partial(pay, to=to), approval=True)])

    yes = {go(steps((clerk("savings"), "Pay"))).questions[0].id: True}
    refused(steps((clerk("checking"), "Pay")), "identity: 'savings' != 'checking'", answers=yes)
    go(steps((clerk("savings"), "Pay")), answers=yes)
    assert log == ["5 to savings"]


def by_card_or_bank(**options):
    @effect(backoff=0.001, **options)
    async def card() -> str:
        if current_effect().attempt == 1:
            raise TimeoutError
        return did("card") or "card"

    async def pay():
        with suppress(TimeoutError):
            return [await card()]

    async def before_asking():
        return await pay() or await refund("A"), await question("Go on?", bool)

    async def after_asking():
        paid, _ = await pay(), await question("Go on?", bool)
        return paid or await refund("A")

    return before_asking, after_asking


@pytest.mark.parametrize("options", [{}, {"retries": 1, "repeatable": False}, {"retries": 1, "retry_on": KeyError}])
def test_an_attempt_that_worked_is_not_left_out(go, refused, options):
    go(by_card_or_bank(retries=1)[1])
    refused(by_card_or_bank(**options)[1], r"card\(\) as main:card:1 at attempt 2.*retries", answers=YES)


def test_a_new_attempt_is_a_new_act(go, refused):
    go(by_card_or_bank()[0])
    refused(by_card_or_bank(retries=1)[0], "main:refund:1.*would do card", answers=YES)


def test_a_refusal_says_what_differs(go, refused):
    def refunding(task, *cents):
        async def main():
            await Agent("desk", External(lambda prompt: "?"))(task)
            return await refund("A", *cents), await question("Go on?", bool)

        return main

    go(refunding("order?"))
    refused(refunding("order?", 7), "cents: None != 7, where None means not given")
    refused(refunding("abusive?", 7), "It differs from main/desk:external:1.*order.*abusive")
    with pytest.warns(UserWarning, match=r"accept names \['nope'\]"):
        go(refunding("order?"), accept=["nope"])


# Models.


def test_the_journal_says_that_an_answer_was_lent_until_the_old_code_is_back(go, log):
    def lent(run):
        return [it.data.get("lent") for it in run.transcript.filter("result")]

    old, new = (steps((model, text), ASK) for text in ("Be brief.", "Be very brief."))
    first = go(old)
    assert lent(go(new)) == lent(go(new)) == [True]
    assert (go(old), log) == (first, ["model Be brief."])


def test_an_answer_that_was_lent_to_another_question_stops_the_run(go, refused, log):
    go(steps((model, "order?"), ASK))
    new = steps((model, "abusive?"), (model, "order?"), ASK, (refund, "A"))
    error = refused(new, "main:model:1 was lent", answers=YES)
    assert go(new, answers=YES, accept=error.ids).result == ["ABUSIVE?", "ORDER?", True, "refunded A"]
    assert log == ["model order?", "model abusive?", "refund A"]


def test_a_loan_is_remembered_by_later_processes(go, log):
    go(steps((model, "order?"), ASK))
    new = steps((model, "abusive?"), ASK, (question, "Sure?", bool), (model, "order?"), (refund, "A"))
    go(new, answers=YES)
    with pytest.raises(ResumeError, match="was lent"):
        go(new, answers={"main:question:2": True})
    assert log == ["model order?"]


def test_a_dropped_call_is_not_lent_to_a_later_one(go):
    go(steps((model, "one"), (refund, "A"), ASK))
    new = steps((refund, "A"), ASK, (question, "Sure?", bool), (model, "two"))
    go(new, answers=YES)
    assert go(new, answers={"main:question:2": True}).result[-1] == "TWO"


def test_a_reworded_call_is_still_lent_after_a_new_question_has_waited(go, log):
    go(steps((model, "one"), (refund, "A"), ASK))
    new = steps((question, "First?", bool), (model, "uno"), (refund, "A"), ASK)
    (first,) = go(new).questions
    assert (go(new, answers={first.id: True}).questions[0].id, log) == ("main:question:1", ["model one", "refund A"])


def asking(*tasks, instructions="", policy=None):
    def answer(prompt):
        did(f"model {prompt}")
        return prompt.upper()

    async def main():
        desk = Agent("desk", policy or External(answer), instructions=instructions)
        return [(await desk(task)).answer for task in tasks], await refund("A"), await question("Go on?", bool)

    return main


def test_another_task_is_really_asked_once_however_often_it_is_rehearsed(go, refused, log):
    async def dearer():
        await Agent("desk", External(lambda prompt: did(f"model {prompt}") or "?"))("abusive?")
        await refund("A", 9000)

    go(asking("order?"))
    refused(dearer, r"No act was done. Its model calls \(1\) are kept")
    assert go(asking("abusive?"), answers=YES).result[0] == ["?"]
    assert log == ["model order?", "refund A", "model abusive?"]


def test_a_refused_rehearsals_model_call_is_still_on_record_when_the_run_has_ended(go, refused, journal):
    async def dearer():
        await Agent("desk", External(lambda prompt: "It was paid for."))("abusive?")
        await refund("A", 9000)

    go(asking("order?"))
    refused(dearer, "are kept in the journal")
    assert go(asking("order?"), answers=YES).status == "done"
    notes = select(journal, "SELECT line FROM results ORDER BY rowid")
    assert ["It was paid for." in line for (line,) in notes] == [False, True]


def test_an_external_agent_keeps_its_answer_under_other_instructions(go, log):
    go(asking("order?\n\nnow?", instructions="Be brief.\n\nBe kind."))
    assert go(asking("order?\n\nnow?", instructions="Be long."), answers=YES).status == "done"
    assert len(log) == 2


def test_an_external_agent_that_acts_is_not_called_by_a_rehearsal(go, refused, log):
    policy = External(lambda prompt: did(prompt) or "done", repeatable=False)
    go(asking("ship A", policy=policy))
    refused(asking("ship B", policy=policy), "main/desk:external:1")


def test_a_lost_call_counts_at_its_reservation(go, log):
    @effect(model_call=True)
    async def flaky() -> str:
        did("model")
        if len(log) < 3:
            raise Crash
        return "hi"

    async def policy(view):
        bill = spend(Usage(model_calls=1, usd=2))
        answer = await flaky()
        bill.settle(Usage(model_calls=1, usd=1))
        return answer

    for _ in range(2):
        with pytest.raises(Crash):
            go(Agent("a", policy), "Hi")
    capped = Agent("a", policy, budget=Budget(usd=6))
    usage = go(capped, "Hi").result.usage
    assert (usage.model_calls, usage.usd) == (3, 5)


# New acts.


@attrs.frozen
class Report:
    ok: bool
    lines: list[str]
    when: dt.datetime


class Level(enum.Enum):
    LOW, HIGH = "low", "high"


@pytest.mark.parametrize(
    ("returns", "real", "allows"),
    [
        (bool, True, bool),
        (bool, False, lambda it: not it),
        (Report, Report(True, ["a"], dt.datetime.max), lambda it: it.ok and it.when.year and len(it.lines) < 5),
        (Level, Level.HIGH, lambda it: it is Level.HIGH),
        (tuple[int, str], (1, "a"), lambda it: it[0] + len(it[1]) < 5),
        (typing.Sequence[int], [1], lambda it: sum(it) < 5),
        (Report | None, None, lambda it: it is None),
    ],
)
def test_an_inserted_act_is_rehearsed_with_a_blank(go, log, returns, real, allows):
    async def look() -> returns:
        did("look")
        return real

    async def new():
        return allows(await effect(look)()) and await steps((refund, "A"), ASK)()

    go(steps((refund, "A"), ASK))
    assert (go(new, answers=YES).result, log) == (["refunded A", True], ["refund A", "look"])


def test_bools_that_must_differ_are_found(go, log):
    @effect
    async def flag(n: int) -> bool:
        return n % 2 == 0

    async def new():
        for n in range(40):
            if await flag(n) == (n % 2 == 0):
                await audit(str(n))
        return await question("Go on?", bool)

    go(steps(*((audit, str(n)) for n in range(40)), ASK))
    assert (go(new, answers=YES).result, len(log)) == (True, 40)


def test_a_run_that_parts_from_its_rehearsal_stops_and_says_what_it_did(go, log):
    @effect
    async def is_fraud(order: str) -> bool:
        did("check")
        return True

    async def new():
        return await audit("fraud") if await is_fraud("A") else await old()

    old = steps((refund, "A"), ASK)
    go(old)
    with pytest.raises(ResumeError, match=r"would do audit.* began is_fraud\(order='A'\), and stopped"):
        go(new)
    with pytest.raises(ResumeError, match="main:refund:1.* Nothing was done"):
        go(new)
    assert (go(old, answers=YES).status, log) == ("done", ["refund A", "check"])


def test_a_run_cannot_end_as_if_a_recorded_act_had_not_happened(go, journal):
    async def new():
        return "denied" if await effect(name="is_fraud")(is_fraud)() else await old()

    async def is_fraud() -> bool:
        return True

    old = steps((refund, "A"), ASK)
    go(old)
    with pytest.raises(ResumeError, match="main:refund:1"):
        go(new)
    assert journal.run("r").status == "interrupted"


def test_new_acts_may_follow_from_a_new_acts_real_result(go, log):
    @effect
    async def accounts() -> list[str]:
        return ["x", "y"]

    async def new():
        for account in await accounts():
            await audit(account)
        return await old()

    old = steps((refund, "A"), ASK)
    go(old)
    assert (go(new, answers=YES).status, log) == ("done", ["refund A", "audit x", "audit y"])


def test_a_new_model_call_may_follow_from_a_new_acts_result_and_is_not_lent_the_answer_to_a_blank(go, log):
    @effect
    async def read_rules() -> str:
        return "Be strict."

    async def review():
        rules = await read_rules()
        await audit(rules)
        judge = Agent("judge", External(lambda prompt: did(f"model {prompt}") or prompt), instructions=rules)
        return (await judge("A")).answer

    @effect(model_call=True, identity=lambda rules: "A")
    async def summarise(rules: str) -> str:
        return rules

    async def both():
        return await review(), await summarise(await read_rules())

    go(steps((refund, "A"), ASK))
    run = go(steps((both,), (refund, "A"), ASK), answers=YES)
    assert run.result[0] == ("Be strict.\n\nA", "Be strict.")
    assert log == ["refund A", "model A", "model Be strict.\n\nA", "audit Be strict."]


def test_an_inserted_act_has_its_whole_timeout_and_a_recorded_timeout_trips_again(go, log):
    @effect(timeout=0.05)
    async def slow() -> None:
        did("slow")
        await asyncio.sleep(60)

    @effect(timeout=0.04)
    async def quick() -> None:
        pass

    async def old():
        try:
            await slow()
        except TimeoutError:
            await refund("A")
        return await question("Go on?", bool)

    go(old)
    run = go(steps((quick,), (old,)), answers=YES, check=False)
    assert (
        log == ["slow", "refund A"] and [it.data["id"] for it in run.transcript.filter("abandon")][-1] == "main:slow:1"
    )


def test_late_results_come_in_their_recorded_order(go, log):
    @effect
    async def first(name: str) -> str:
        await asyncio.sleep(0.02 * (name == "slow"))
        return name

    async def old():
        names = [await it for it in asyncio.as_completed([first("slow"), first("quick")])]
        return await refund(names[0]), await question("Go on?", bool)

    go(old)
    assert go(steps((audit, "A"), (old,)), answers=YES).status == "done"
    assert [it[:6] for it in log] == ["refund", "audit "]


def test_code_that_changes_its_arguments_is_rehearsed_with_copies(journal, log):
    async def main(orders):
        if log:
            await audit("new")
        return await refund(orders.pop()), await question("Go on?", bool)

    options = {"journal": journal, "run_id": "r", "deps": log}
    live_sync(main, ["A", "B"], **options)
    assert live_sync(main, ["A", "B"], answers=YES, **options).result == ("refunded B", True)


def test_code_that_never_comes_to_the_recording_is_refused(go, refused):
    async def new():
        while True:
            await audit("again")

    go(steps((refund, "A"), ASK))
    refused(new, "main:refund:1")


# Acts that are left out.


def test_an_act_may_be_left_out_if_none_is_added_ahead_of_the_end(go, refused, log):
    go(steps((audit, "A"), (refund, "A"), ASK))
    refused(steps((refund, "A"), (audit, "B"), ASK), "main:audit:1")
    new = steps((refund, "A"), ASK, (audit, "B"), (question, "Sure?", bool))
    go(new, answers=YES)
    newer = steps((audit, "C"), (new,))
    assert go(newer, answers={"main:question:2": True}).status == "done"
    assert log == ["audit A", "refund A", "audit B", "audit C"]


@pytest.mark.parametrize("delay", [asyncio.sleep, lambda time: asyncio.wait([asyncio.Future()], timeout=time)])
def test_an_act_after_a_new_wait_is_still_ahead_of_the_end(go, refused, delay):
    go(steps((refund, "A"), ASK))
    refused(steps((delay, 3600), (refund, "A", 1), ASK), "cents")


def test_an_act_that_was_left_out_is_not_done_by_another_caller(go, log):
    clerk = Agent("clerk", Scripted([Call("refund", order="A"), "ok"]), tools=[refund])
    go(steps((refund, "A"), ASK))
    with pytest.raises(ResumeError, match="main/clerk would now do the same") as caught:
        go(steps(ASK, (clerk, "Refund A")), answers=YES)
    assert log == ["refund A"]
    go(steps(ASK, (clerk, "Refund A")), accept=caught.value.ids)
    assert log == ["refund A"] * 2


def test_a_finished_act_is_not_given_up(go, refused):
    @effect
    async def slow() -> None:
        await asyncio.sleep(0.02)

    def main(seconds):
        async def main():
            await asyncio.wait([task := asyncio.ensure_future(slow())], timeout=seconds)
            task.cancel()
            return await question("Go on?", bool)

        return main

    go(main(600))
    error = refused(main(0.001), "main:slow:1 finished, but the new code gives it up")
    assert go(main(0.001), accept=error.ids).status == go(main(0.001)).status == "waiting"


def test_accept_takes_a_list(go):
    with pytest.raises(TypeError, match="accept is a list"):
        go(steps(ASK), accept="main:refund:1")


def test_an_ended_run_of_another_function_is_warned_about(go, journal):
    async def sell(order):
        return "charged"

    async def pay_back(order):
        return await refund(order)

    go(sell, "A17")
    with pytest.warns(UserWarning, match="was of sell. So pay_back was not run"):
        live_sync(pay_back, "A17", journal=journal, run_id="r")


def test_a_function_that_was_renamed_while_it_waited_ends_under_its_new_name(go, journal):
    async def renamed():
        return [await refund("A"), await question("Go on?", bool)]

    go(steps((refund, "A"), ASK))
    assert go(renamed, answers=YES) == go(renamed)
    assert journal.run("r").main.endswith("renamed")


# Streams.


def invoices(attempts, **options):
    @effect(**options)
    async def due() -> None:
        for chunk in attempts[current_effect().attempt - 1]:
            if chunk is Crash:
                await asyncio.sleep(0.05)
                raise Crash
            current_effect().emit(chunk)

    async def main():
        seen, payments = [], []
        await due.stream(lambda it: (seen.append(it), payments.append(asyncio.ensure_future(refund(it)))))
        await asyncio.gather(*payments)
        return seen

    return main


def test_after_a_crash_a_stream_starts_again_and_no_act_on_it_is_repeated(go, log):
    main, events = invoices([["a", "b", Crash], ["b", Crash], ["c", "b", "a"]]), []
    for _ in range(2):
        with pytest.raises(Crash):
            go(main, on_event=events.append)
    assert go(main, on_event=events.append).result == ["c", "b", "a"]
    assert log == ["refund a", "refund b", "refund c"]
    told = [it.data.get("value") or it.kind for it in events if it.data.get("id") == "main:due:1"]
    assert told == ["effect", "a", "b", "result", "effect", "b", "result", "effect", "c", "b", "a", "result"]


def test_an_async_on_chunk_is_refused_before_the_effect(go, log):
    with pytest.raises(TypeError, match="on_chunk takes a plain function"):
        go(steps((refund.stream, asyncio.sleep, "A")))
    assert log == []


def test_a_lost_stream_that_a_person_calls_done_keeps_its_chunks(go, log):
    main = invoices([["a", "b", Crash]], repeatable=False)
    with pytest.raises(Crash):
        go(main)
    (asked,) = go(main).questions
    assert (go(main, answers={asked.id: True}).result, log) == (["a", "b"], ["refund a", "refund b"])


def test_a_stream_whose_result_is_durable_is_whole(go, log):
    @effect
    async def due() -> None:
        did("due")
        for chunk in "abc":
            current_effect().emit(chunk)

    async def main():
        seen = []
        await due.stream(seen.append)
        if "seen" not in log:
            log.append("seen")
            raise SystemExit
        return seen

    with pytest.raises(SystemExit):
        go(main)
    assert (go(main).result, log) == (["a", "b", "c"], ["due", "seen"])


# The check before a deploy.


@pytest.mark.parametrize("journal", ["sqlite"], indirect=True)
def test_a_check_judges_every_unfinished_run_and_changes_nothing(journal, log, tmp_path):
    def shop(cents, task):
        async def shop(ticket: Ticket):
            if ticket.title == "asks":
                await Agent("desk", External(lambda prompt: did("model") or "ok"))(task)
            await refund(ticket.title, cents if ticket.title == "dear" else 1)
            return ticket.title == "done" or await question("Go on?", bool)

        return shop

    for title in ("plain", "dear", "asks", "done"):
        live_sync(shop(1, "old"), Ticket(title), journal=journal, run_id=title, deps=log)
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    verdicts = rehearse(journal, shop(2, "new"))
    assert [(it.run_id, it.status) for it in verdicts] == [
        ("plain", "resumes"),
        ("dear", "refused"),
        ("asks", "undecided"),
    ]
    assert "cents: 1 != 2" in verdicts[1].reason and "main/desk makes a model call" in verdicts[2].reason
    assert rehearse(journal, shop(2, "new"), run_id="dear", accept=verdicts[1].ids)[0].status == "resumes"
    assert {it.status for it in rehearse(journal, {"shop": shop(1, "old")})} == {"resumes"}
    assert {it.status for it in rehearse(journal, {"other": shop(1, "old")})} == {"undecided"}
    assert (len(log), files["runs.db"]) == (5, (tmp_path / "runs.db").read_bytes())


def test_a_check_finds_code_that_fails_and_arguments_that_it_cannot_read(go, journal, tmp_path):
    async def main(key):
        return await question("Go on?", bool)

    go(main, Secret("key"))
    assert rehearse(journal, main)[0].status == "undecided"
    assert rehearse(journal, main, Secret("key"))[0].status == "resumes"
    assert "ZeroDivisionError" in rehearse(journal, lambda key: 1 / 0, Secret("key"))[0].reason
    with pytest.raises(RecordingError, match="no journal"):
        rehearse(tmp_path / "rusn.db", main)


def test_an_approval_and_its_act_are_found_again_beside_a_new_member(go, log):
    def team(*names):
        script = Scripted([Call("audit", order="A"), Call("refund", order="A"), "ok"])
        agents = [Agent(name, script, tools=[audit, tool(refund, approval=True)]) for name in names]
        return lambda: asyncio.gather(*(agent("Go") for agent in agents))

    go(team("north"))
    assert {it.id for it in go(team("south", "north")).questions} == {"main/north:question:1", "main/south:question:1"}
    assert log == ["audit A"] * 2
