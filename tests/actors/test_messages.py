import asyncio
from dataclasses import dataclass

import anyio
import pytest
from attrs import frozen
from support.probes import Boom, Forward, Probe, Work, dead_letters

from callboard.actors import Actor, ActorFailed, Ask, Ref, Unhandled, on, sender, settle, spawn
from callboard.runtime import CallboardError, Deadlock, Unrecordable, now, simulate


@frozen
class Add:
    n: int


@frozen
class Total(Ask[int]):
    pass


class Counter(Actor):
    def __init__(self, start: int) -> None:
        self.total = start

    @on
    def add(self, message: Add) -> None:
        self.total += message.n

    @on
    async def report(self, message: Total) -> int:
        await anyio.sleep(3600)
        return self.total


def test_a_counter_answers_after_an_hour():
    async def main(n):
        counter = spawn(Counter, 0, name="counter")
        counter.tell(Add(n))
        await settle()
        return await counter.ask(Total(), timeout=7200), now()

    assert simulate(main, 2, seed=7).result == (2, 3600.0)


def test_awaiting_does_not_let_the_next_message_in():
    async def main(log):
        probe = spawn(Probe, log)
        for message in (Work("slow", 5), "plain", Work("quick", 1), "last"):
            probe.tell(message)
        await settle()
        return log

    assert simulate(main, []).result == [("slow", 5), ("plain", 5), ("quick", 6), ("last", 6)]


@pytest.mark.parametrize("seed", [0, 1, 99])
def test_the_default_order_is_the_order_of_sending(seed):
    async def main(log):
        probes = [spawn(Probe, log) for _ in range(3)]
        for n in range(9):
            probes[n * 2 % 3].tell(n)
        await settle()
        return [n for n, _ in log]

    assert simulate(main, [], seed=seed).result == list(range(9))


def test_a_long_backlog_of_plain_messages_keeps_its_order():
    async def main(log):
        probe = spawn(Probe, log)
        probe.tell(Work("first", 1))
        for n in range(300):
            probe.tell(n)
        probe.tell(300, after=1)
        await settle()
        return [n for n, _ in log[1:]]

    assert simulate(main, []).result == list(range(301))


def test_settle_waits_for_delayed_messages_below_the_caller_only():
    class Parent(Actor):
        @on
        async def go(self, message: str):
            spawn(Probe).tell(Work("", 2), after=3)
            await settle()
            return now()

    async def main():
        spawn(Probe).tell("elsewhere", after=100)
        inner = await spawn(Parent).ask("go")
        await settle()
        return inner, now()

    assert simulate(main).result == (5, 100)


def test_a_ref_travels_and_the_sender_is_known():
    class Greeter(Actor):
        @on
        def greet(self, other: Ref):
            other.tell(f"from {self.ref.name}, for {sender()}")

    async def main(log):
        spawn(Greeter).tell(spawn(Probe, log))
        await settle()
        return log

    assert simulate(main, []).result == [("from greeter, for None", 0)]


def test_a_message_is_seen_as_it_was_when_sent():
    @dataclass
    class Basket:
        items: list

    class Eater(Actor):
        @on
        def eat(self, basket: Basket):
            seen.append(list(basket.items))
            basket.items.clear()

    async def main():
        basket = Basket(["a"])
        spawn(Eater).tell(basket)
        basket.items.append("b")
        await settle()
        return basket.items

    seen = []
    run = simulate(main)
    assert (run.result, seen) == (["a", "b"], [["a"]])
    assert run.transcript.filter("message")[0].data["message"] == {"$": "Basket", "items": ["a"]}


def test_a_reply_is_a_value_too():
    class Keeper(Actor):
        def __init__(self):
            self.items = [1]

        @on
        def get(self, message: str):
            return self.items

    async def main():
        keeper = spawn(Keeper)
        (await keeper.ask("get")).append(2)
        return await keeper.ask("get")

    run = simulate(main)
    assert run.result == [1]
    assert [event.data["value"] for event in run.transcript.filter("reply")] == [[1], [1]]


def test_an_immutable_message_is_not_copied_whatever_its_annotations_claim():
    class Keeper(Actor):
        @on
        def keep(self, message: Add):
            kept.append(message)

    async def main():
        for message in sent:
            spawn(Keeper).tell(message)
        await settle()

    sent, kept = [Add((1, Add("x"))), Add([1])], []
    simulate(main)
    assert kept == sent
    assert [ours is theirs for ours, theirs in zip(sent, kept, strict=True)] == [True, False]


def test_an_unrecordable_message_is_refused_at_the_send_by_type_and_field():
    async def main():
        with pytest.raises(Unrecordable, match=r"Add\.n\[0\]: Event is not a type"):
            spawn(Counter, 0).tell(Add([asyncio.Event()]))
        return "went on"

    assert simulate(main).result == "went on"


def test_a_spawn_records_the_class_and_name_but_not_the_arguments():
    run = simulate(lambda: [spawn(Probe, object(), name="p").path for _ in range(2)])
    assert run.result == ["main/p", "main/p#2"]
    assert [event.data for event in run.transcript.filter("spawn")] == [{"type": "Probe"}] * 2


class Divider(Actor):
    @on(raises=ArithmeticError)
    def divide(self, n: int):
        return 12 // n


def test_a_listed_exception_is_a_reply():
    async def main():
        divider = spawn(Divider)
        with pytest.raises(ZeroDivisionError):
            await divider.ask(0)
        return await divider.ask(4)

    assert simulate(main).result == 3


@pytest.mark.parametrize(("message", "error"), [(0, ZeroDivisionError), ("text", Unhandled)])
def test_a_told_message_that_cannot_be_handled_fails_the_run(message, error):
    async def main():
        spawn(Divider).tell(message)
        await settle()

    with pytest.raises(error):
        simulate(main)


def test_ask_raises_at_once_when_its_target_dies_or_is_dead():
    async def main():
        probe = spawn(Probe, on_failure="stop")
        outcomes = await asyncio.gather(probe.ask(Boom(2), timeout=99), probe.ask("queued"), return_exceptions=True)
        with pytest.raises(ActorFailed, match="main/probe cannot answer: it failed with ValueError: boom"):
            await probe.ask("later")
        return [(type(error), type(error.__cause__)) for error in outcomes], now()

    run = simulate(main)
    assert run.result == ([(ActorFailed, ValueError)] * 2, 2)
    assert [message for message, _ in dead_letters(run)] == ["queued", "later"]


def test_a_late_reply_is_a_dead_letter_and_never_the_next_answer():
    async def main():
        probe = spawn(Probe)
        with pytest.raises(TimeoutError, match="did not answer Work in 1 s"):
            await probe.ask(Work("late", 5), timeout=1)
        return await probe.ask(Work("next"))

    run = simulate(main)
    assert run.result == "next"
    assert dead_letters(run) == [("late", "the asker no longer waits")]


@pytest.mark.parametrize(
    ("route", "cycle"), [("a", "main/a -> main/a"), ("bca", "main/c -> main/a -> main/b -> main/c")]
)
def test_the_ask_that_closes_a_cycle_raises_at_once_while_timers_tick(route, cycle):
    async def main():
        actors = {name: spawn(Probe, name=name) for name in "abc"}
        spawn(Probe).tell("tick", after=1000)
        await actors["a"].ask(Forward(tuple(actors[name] for name in route)))

    run = simulate(main, check=False)
    assert isinstance(run.error, Deadlock)
    assert cycle in str(run.error)
    assert run.time == 0


def test_a_cycle_with_a_timeout_in_it_is_no_deadlock():
    async def main():
        a, b = spawn(Probe), spawn(Probe)
        await a.ask(Forward((b, a), timeout=3))

    run = simulate(main, check=False)
    assert (type(run.error), run.time) == (TimeoutError, 3)


async def in_a_scope(ask):
    with anyio.fail_after(3):
        await asyncio.gather(ask)


async def in_a_timeout(ask):
    async with asyncio.timeout(3):
        await ask


@pytest.mark.parametrize("limit", [in_a_scope, in_a_timeout, lambda ask: asyncio.wait_for(ask, 3)])
def test_nor_is_one_with_a_timeout_around_it(limit):
    class Patient(Probe):
        @on
        async def call(self, other: Ref):
            await limit(other.ask(Forward((self.ref,))))

    run = simulate(lambda: spawn(Patient).ask(spawn(Probe)), check=False)
    assert (type(run.error), run.time) == (TimeoutError, 3)


async def through_gather(ask):
    await asyncio.gather(ask())


async def through_task_group(ask):
    async with asyncio.TaskGroup() as group:
        group.create_task(ask())


async def through_anyio(ask):
    async with anyio.create_task_group() as group:
        group.start_soon(ask)


async def in_the_background(ask):
    task = asyncio.create_task(ask())
    await anyio.sleep(1)
    assert not task.done()


@pytest.mark.parametrize("wait", [through_gather, through_task_group, through_anyio, in_the_background])
def test_a_cycle_is_found_through_the_tasks_that_a_handler_waits_for(wait):
    class Fan(Probe):
        @on
        async def fan(self, other: Ref):
            await wait(lambda: other.ask(Forward((self.ref,))))

    async def main():
        spawn(Probe).tell("tick", after=1000)
        await spawn(Fan).ask(spawn(Probe))
        await settle()

    run = simulate(main, check=False)
    assert (type(run.error), run.time) == ((type(None), 1000) if wait is in_the_background else (Deadlock, 0))


def test_any_other_standstill_is_named_when_the_run_goes_idle():
    class Stuck(Actor):
        @on
        async def hang(self, message: str):
            await anyio.Event().wait()

    async def main():
        await spawn(Stuck).ask("go")

    with pytest.raises(Deadlock, match=r"main waits for main/stuck to answer str; main/stuck waits in Stuck.hang\(\)"):
        simulate(main)


def test_a_subclass_overrides_a_handler_and_a_base_class_catches_its_kin():
    @frozen
    class Special(Add):
        pass

    class Doubler(Counter):
        def add(self, message):
            self.total += 2 * message.n

    async def main():
        doubler = spawn(Doubler, start=1)
        doubler.tell(Special(5))
        return await doubler.ask(Total())

    assert simulate(main).result == 11


def test_a_postponed_annotation_may_name_a_local_class():
    @frozen
    class Local:
        pass

    class Handler(Actor):
        @on
        def handle(self, message: "Local") -> "NotImportedAtRunTime":  # noqa: F821
            return "found"

    assert simulate(lambda: spawn(Handler).ask(Local())).result == "found"


def test_mistakes_in_an_actor_class_are_named():
    class Twice(Actor):
        @on
        def one(self, message: int): ...
        @on
        def two(self, message: int | str): ...

    class Bare(Actor):
        @on
        def handle(self, message): ...

    with pytest.raises(TypeError, match="would never run"):
        on(lambda self, message: (yield))
    for wrong, hint in [(Twice, "both handle int"), (Bare, "annotate `message`"), (Counter(0), "subclass of Actor")]:
        with pytest.raises(TypeError, match=hint):
            simulate(spawn, wrong)


def test_actors_are_reached_only_from_inside_their_run():
    with pytest.raises(CallboardError, match="only inside a run"):
        spawn(Probe)
    ref = simulate(spawn, Probe).result
    with pytest.raises(CallboardError, match="its own run"):
        simulate(ref.tell, "hello")


def test_an_async_handler_with_no_await_can_still_use_anyio():
    class Quick(Actor):
        @on(raises=KeyError)
        async def look_up(self, key: str):
            with anyio.fail_after(1):
                return {"time": anyio.current_time()}[key]

    async def main():
        quick = spawn(Quick)
        await anyio.sleep(2)
        with pytest.raises(KeyError):
            await quick.ask("date")
        return await quick.ask("time"), len(asyncio.all_tasks())

    assert simulate(main).result == (2, 1)
