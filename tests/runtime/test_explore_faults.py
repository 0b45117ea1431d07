import asyncio
import pickle

import pytest
from support.races import Count, Go

from callboard.actors import Actor, Agent, Review, Scripted, on, settle, spawn
from callboard.runtime import StandIn, current_effect, effect, explore, simulate
from callboard.runtime._drivers._explore._program import Program


def found(main, fault, **options):
    """The one departure that breaks a program which is sound without the fault."""
    assert explore(main, runs=20, **options).failure is None
    failure = explore(main, faults=[fault], check=False, **options).failure
    assert simulate(main, schedule=failure.schedule, check=False, **options).transcript == failure.transcript
    (departure,) = failure.departures
    return departure


class Tally(Actor):
    def __init__(self, seen):
        self.seen = seen

    @on
    def count(self, message: Count):
        self.seen.append(message.change)

    @on
    def go(self, message: Go):
        pass


def test_a_late_message_keeps_its_place_and_holds_up_settle():
    async def main():
        tally = spawn(Tally, seen := [])
        tally.tell(Count(1))
        tally.tell(Count(2))
        tally.tell(Count(3), after=0.5)
        await settle()
        assert seen == [1, 2, 3]

    report = explore(main, faults=["late"], strategy="exhaustive")
    assert report.complete and report.runs > 2


def test_a_message_still_on_its_way_at_the_end_is_a_dead_letter():
    async def main():
        spawn(Tally, []).tell(Count(1))
        await asyncio.sleep(1)

    run = simulate(main, schedule="seed(0); late(main>main/tally:Count#1, 5)")
    assert len(run.transcript.filter("dead_letter")) == 1


def test_a_crashed_actor_loses_its_state():
    async def main():
        tally = spawn(Tally, seen := [], on_failure="restart")
        tally.tell(Count(1))
        await settle()
        assert seen

    assert found(main, "crash") == "there was a crash of main/tally on Count"


@pytest.mark.parametrize(("fault", "words"), [("unreadable", "an unreadable reply"), ("cut_off", "that was cut off")])
def test_a_bad_reply(fault, words):
    critic = Agent("critic", Scripted([Review(True)]), output=Review, max_reasks=0)

    async def main():
        assert (await critic("Fine?")).done

    assert found(main, fault).endswith(words)


@effect(retries=2)
async def charge(cents: int) -> str: ...


def test_a_slow_effect():
    async def main():
        async with asyncio.timeout(10):
            await charge(1)

    assert found(main, "slow", stand_ins={charge: "ok"}) == "the result of charge for main took 15 s longer"


def test_a_failed_effect_has_not_acted():
    @effect
    async def save() -> None: ...

    acts = []

    async def main():
        acts.clear()
        try:
            await save()
        except ConnectionError:
            assert acts, "nothing was saved"

    assert (
        found(main, "error", stand_ins={save: lambda: acts.append(1)}) == "the effect main:save:1 failed without acting"
    )


@pytest.mark.parametrize("latency", [0, 1])
@pytest.mark.parametrize(("fault", "words"), [("timeout", "lost to a timeout"), ("resume", "the process died")])
def test_an_effect_that_has_acted_is_tried_again_with_the_same_key(fault, words, latency):
    keys = []
    stand_ins = {charge: StandIn(lambda cents: keys.append(current_effect().key) or "ok", latency)}

    async def main(count=len):
        keys.clear()
        await charge(1)
        assert count(keys) == 1

    assert words in found(main, fault, stand_ins=stand_ins)
    report = explore(main, lambda keys: len(set(keys)), faults=[fault], max_faults=1, stand_ins=stand_ins, runs=30)
    assert report.failure is None


def test_an_effect_that_is_unsafe_to_repeat_is_interrupted_only_if_a_person_can_answer():
    @effect(repeatable=False)
    async def wire() -> str: ...

    results = set()

    async def main():
        results.add(await wire())

    explore(main, faults=["resume"], stand_ins={wire: "sent"}, strategy="exhaustive")
    assert results == {"sent"}
    explore(main, faults=["resume"], stand_ins={wire: "sent", "interrupted": {"result": "seen"}}, strategy="exhaustive")
    assert results == {"sent", "seen"}


async def two_charges():
    return await asyncio.gather(charge(1), charge(2))


def test_recorded_answers_serve_every_order_and_every_retry():
    recorded = simulate(two_charges, stand_ins={charge: lambda cents: f"paid {cents}"}).transcript
    results = set()

    async def main():
        results.add(tuple(await two_charges()))

    report = explore(main, reuse=recorded, faults=["timeout", "resume"], max_faults=1, strategy="exhaustive")
    assert (results, report.complete) == ({("paid 1", "paid 2")}, True)
    sent = pickle.loads(pickle.dumps(Program(two_charges, (), 0, {}, None, (recorded,))))
    assert sent.follow([])[0].transcript == recorded


def test_the_chunks_of_one_effect_keep_their_order():
    def speak(cents):
        for word in "abc":
            current_effect().emit(word)
        return "ok"

    async def main():
        await charge.stream((chunks := []).append, 1)
        assert chunks == ["a", "b", "c"]

    assert explore(main, faults=["slow"], stand_ins={charge: speak}, strategy="exhaustive").runs > 1
