import asyncio
import datetime as dt
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded

from callboard.actors import Actor, on, spawn
from callboard.runtime import (
    CallboardError,
    Journal,
    MissingStandIn,
    Remote,
    ReplayError,
    StandIn,
    Transcript,
    current_effect,
    effect,
    explore,
    fork,
    live,
    live_sync,
    question,
    receive,
    replay,
    rng,
    simulate,
    wall_sleep,
    wall_time,
)


class World(list):
    """What was really done. A model gives its next answer from `answers`, or else echoes."""

    def __init__(self, *answers):
        self.answers = list(answers)

    def did(self, *what):
        self.append(what)
        return f"{what[0]}({', '.join(map(str, what[1:]))})"


@effect(model_call=True)
async def think(prompt: str) -> str:
    world = current_effect().deps
    echo = world.did("think", prompt)
    answer = world.answers.pop(0) if world.answers else echo
    if isinstance(answer, Exception):
        raise answer
    return answer


@effect
async def look_up(order: str) -> str:
    return current_effect().deps.did("look_up", order)


@effect(repeatable=False)
async def refund(order: str, cents: int = 40) -> str:
    return current_effect().deps.did("refund", order, cents)


async def desk():
    order = await think("Which order?")
    await look_up(order)
    paid = await refund(order, int(await think("How much?")))
    return await think(f"Sum up {paid}")


def recorded(main=desk, *answers, **options):
    return live_sync(main, deps=World(*(answers or ("A17", "40", "Paid."))), **options)


def forked(recording, main, *answers, **options):
    """The fork, which must replay, and what it really did."""
    run = asyncio.run(fork(recording, main, deps=(world := World(*answers)), **options))
    assert replay(Transcript.from_jsonl(run.transcript.to_jsonl()), main, check=False).transcript == run.transcript
    return run, list(world)


def seq_of(run, name, number=1, kind="effect"):
    return [it.seq for it in run.transcript.filter(kind) if f":{name}:" in it.data["id"]][number - 1]


def test_only_the_model_calls_from_the_point_on_are_made():
    original = recorded()
    run, done = forked(original, desk, "40", "Again.", at=seq_of(original, "think", 2))
    assert (run.result, done) == ("Again.", [("think", "How much?"), ("think", "Sum up refund(A17, 40)")])
    assert run.transcript.events[:4] == original.transcript.events[:4]


def test_an_act_that_the_recording_lacks_stops_the_fork():
    original = recorded()
    with pytest.raises(MissingStandIn, match=r"before main did refund.*cents: 40 != 45.*allow=\['refund'\]"):
        forked(original, desk, "45", at=seq_of(original, "think", 2))
    run, done = forked(original, desk, "45", at=seq_of(original, "think", 2), check=False, allow=["look_up"])
    assert (run.status, type(run.error), done) == ("failed", MissingStandIn, [("think", "How much?")])


@pytest.mark.parametrize("allow", [["refund"], [refund], "refund", refund])
def test_an_act_that_is_allowed_is_done(allow):
    original = recorded()
    _, done = forked(original, desk, "45", at=seq_of(original, "think", 2), allow=allow)
    assert ("refund", "A17", 45) in done


def test_being_allowed_repeats_only_what_is_safe_to_repeat_and_only_after_the_point():
    original = recorded()
    _, done = forked(original, desk, "A17", "40", at=1, allow=[refund, look_up])
    assert [it[0] for it in done] == ["think", "look_up", "think", "think"]
    _, done = forked(original, desk, "40", at=seq_of(original, "think", 2), allow=[refund, look_up])
    assert [it[0] for it in done] == ["think", "think"]


def test_an_earlier_fork_answers_what_it_did():
    original = recorded()
    options = {"at": seq_of(original, "think", 2), "allow": [refund]}
    first, done = forked(original, desk, "45", **options)
    _, done_again = forked(original, desk, "45", reuse=[first], **options)
    assert (("refund", "A17", 45) in done, ("refund", "A17", 45) in done_again) == (True, False)


def test_a_recorded_call_serves_once_in_whichever_recording_it_is():
    async def main(times=1):
        return [await refund("A17") for _ in range(times)]

    original = recorded(main)
    with pytest.raises(MissingStandIn, match="at event 1, and this is one more"):
        asyncio.run(fork(original, main, 2, at=3, reuse=forked(original, main, at=3)[0]))


def test_an_answer_by_hand_replaces_a_reading_but_does_not_undo_a_payment():
    async def poll():
        return [await look_up("A17") for _ in range(2)]

    async def pay():
        while (paid := await refund("A17")) == "declined":
            pass
        return paid

    states = iter(["pending", "shipped"])
    original = simulate(poll, stand_ins={look_up: lambda order: next(states)})
    assert forked(original, poll, at=1, answer="lost")[0].result == ["lost", "shipped"]
    run, done = forked(recorded(pay), pay, at=1, answer="declined", allow=[refund])
    assert (run.result, done) == ("refund(A17, 40)", [])


def test_a_call_that_failed_after_the_point_is_made_again_ahead_of_one_that_is_kept():
    async def main():
        slow = asyncio.create_task(think("slow"))
        await asyncio.sleep(0.001)
        quick = await think("quick")
        await asyncio.wait([slow])
        return ["failed" if slow.exception() else slow.result(), quick]

    async def model(prompt):
        await asyncio.sleep(len(prompt) % 5)
        return 1 / 0 if prompt == "slow" else "kept"

    @effect(model_call=True, name="think", identity=lambda prompt: prompt)
    async def think(prompt: str) -> str:
        return current_effect().deps.did("think", prompt)

    original = simulate(main, stand_ins={think: model})
    run, done = forked(original, main, at=3)
    assert (run.result, done) == (["think(slow)", "kept"], [("think", "slow")])


def test_an_allowed_act_does_not_replace_one_before_the_point():
    async def main(cents=40):
        return await think(await refund("A17", cents))

    original, world = recorded(main), World()
    with pytest.raises(ReplayError, match=r"another refund in its place.*40 != 45.*fork at 1"):
        asyncio.run(fork(original, main, 45, at=seq_of(original, "think"), allow=[refund], deps=world))
    assert world == []


def test_a_fork_of_a_fork_knows_what_the_first_run_did(tmp_path):
    async def main():
        return await refund("A17", int(await think("How much?")))

    original = recorded(main, "40")
    waiting, _ = forked(original, approving, "40", at=1, record=tmp_path / "waiting.jsonl")
    assert Transcript.read(tmp_path / "waiting.jsonl") == waiting.transcript
    again, _ = forked(tmp_path / "waiting.jsonl", approving, "40", at=1)
    run, done = forked(again, approving, at=seq_of(again, "question"), answer=True, allow=[refund])
    assert (run.result, done, "fork" in run.transcript.header) == ("refund(A17, 40)", [], False)
    with pytest.raises(MissingStandIn, match="unsafe to repeat"):
        simulate(main, reuse=again, record_missing=True, deps=World())


@pytest.mark.parametrize("first", [{}, {"stand_ins": {refund: "pretended"}}], ids=["stopped", "stood in"])
def test_an_act_that_a_fork_did_not_do_is_done_once_it_is_allowed(first):
    original = recorded()
    dry, _ = forked(original, desk, "45", at=seq_of(original, "think", 2), check=False, **first)
    dry, _ = forked(dry, desk, at=len(dry.transcript), check=False)
    for at in range(seq_of(dry, "refund"), (seq_of(dry, "refund") if first else len(dry.transcript)) + 1):
        run, done = forked(dry, desk, at=at, allow=[refund])
        assert (run.status, done[0]) == ("done", ("refund", "A17", 45))


def test_a_fork_of_a_race_that_a_search_found_says_that_it_differs():
    class Log(Actor):
        @on
        def note(self, name: str) -> None:
            assert name == "a" or getattr(self, "seen", False)
            self.seen = True

    class Writer(Actor):
        @on
        async def write(self, job: tuple) -> None:
            await job[0].ask(job[1])

    async def main():
        log = spawn(Log)
        await asyncio.gather(*(spawn(Writer, name=name).ask((log, name)) for name in "ab"))

    failed = explore(main, check=False).failure.transcript
    with pytest.warns(UserWarning, match="differs from the recording before its point"):
        forked(failed, main, at=len(failed))


def test_a_stand_in_answers_only_after_the_point():
    original = recorded()
    stand_ins = {look_up: LookupError("It is never asked."), refund: StandIn("pretended", latency=3600)}
    run, done = forked(original, desk, "40", at=seq_of(original, "think", 2), stand_ins=stand_ins | {think: "40"})
    assert (done, run.time > 3600) == ([], True)
    assert run.transcript.filter("effect")[-1].data["arguments"] == {"prompt": "Sum up pretended"}


def test_an_act_is_not_done_again_by_another_caller():
    class Till(Actor):
        @on
        async def pay(self, order: str) -> str:
            return await refund(order, 40)

    async def moved():
        return await spawn(Till).ask(await think("Which order?"))

    original = recorded()
    run, done = forked(original, moved, at=seq_of(original, "look_up"), allow=[refund])
    assert (run.result, done) == ("refund(A17, 40)", [])


def test_an_act_whose_end_is_unknown_is_not_done_though_allowed():
    original = recorded()
    cut = b"\n".join(original.transcript.to_jsonl().splitlines()[: seq_of(original, "refund") + 1])
    run, done = forked(Transcript.from_jsonl(cut), desk, "A17", "40", at=1, allow=[refund], check=False)
    assert ("may have been done" in str(run.error), [it[0] for it in done]) == (True, ["think", "think"])


def test_a_call_that_was_given_up_is_given_up_again_or_stops_the_fork():
    def impatient(seconds):
        async def main():
            try:
                return await asyncio.wait_for(refund("A17"), seconds)
            except TimeoutError:
                return "late"

        return main

    original = simulate(impatient(5), stand_ins={refund: StandIn("paid", latency=60)})
    assert forked(original, impatient(5), at=1)[0].transcript == original.transcript
    run, done = forked(original, impatient(100), at=1, allow=[refund], check=False)
    assert ("has no result" in str(run.error), done) == (True, [])


def test_a_failure_is_taken_back_from_its_own_event():
    original = recorded(desk, "A17", ValueError("Down."), check=False)
    at = seq_of(original, "think", 2, "result")
    assert forked(original, desk, "40", "Paid.", at=at, allow=[refund])[0].result == "Paid."
    run, done = forked(original, desk, at=at + 1, check=False)
    assert (str(run.error), done) == ("Down.", [])


def test_a_reworded_call_before_the_point_is_lent_its_answer():
    async def reworded():
        order = await think("Which order, please?")
        return await think(f"How much for {order}?")

    original = recorded()
    with pytest.warns(UserWarning, match="did not come to look_up"):
        run, done = forked(original, reworded, "45", at=seq_of(original, "think", 2))
    assert (done, run.transcript.filter("result")[0].data["lent"]) == ([("think", "How much for A17?")], True)


def test_an_answer_that_was_lent_to_another_question_is_refused():
    async def longer():
        await think("Is it abusive?")
        return await desk()

    original, world = recorded(), World()
    with pytest.raises(ReplayError, match="parts from the recording at event 1.*fork at 1"):
        asyncio.run(fork(original, longer, at=seq_of(original, "think", 2), deps=world))
    assert world == []


@dataclass
class Order:
    id: str
    cents: int


@effect
async def fetch() -> Order:
    return Order("A17", 40)


@pytest.mark.parametrize("kind", ["effect", "result"])
@pytest.mark.parametrize("answer", [Order("A18", 5), {"id": "A18", "cents": 5}, lambda: Order("A18", 5)])
def test_an_effects_result_is_put_in_by_hand(kind, answer):
    async def main():
        return await fetch(), await fetch()

    original = recorded(main)
    run, _ = forked(original, main, at=seq_of(original, "fetch", 1, kind), answer=answer)
    assert run.result == (Order("A18", 5), Order("A17", 40))


def test_an_answer_by_hand_may_be_none_or_an_error_and_must_fit():
    @effect
    async def find() -> int | None:
        return 1

    original = recorded(find)
    assert forked(original, find, at=1, answer=None)[0].result is None
    assert str(forked(original, find, at=1, answer=KeyError("Gone"), check=False)[0].error) == "'Gone'"
    with pytest.raises(MissingStandIn, match="does not fit main:find:1.*Expected `int"):
        forked(original, find, at=1, answer="one")


def test_an_answer_by_hand_goes_to_no_other_act():
    async def main(order="A17"):
        return await look_up(order)

    original = recorded(main)
    with pytest.warns(UserWarning, match="answer by hand was not used"):
        run = asyncio.run(fork(original, main, "B2", at=1, answer="mine", allow=[look_up], deps=World()))
    assert run.result == "look_up(B2)"


async def approving():
    cents = int(await think("How much?"))
    return await refund("A17", cents) if await question(f"Pay {cents}?", bool) else "refused"


def test_a_persons_answer_holds_for_the_same_question_alone():
    original = recorded(approving, "40", on_question=lambda _: True)
    assert forked(original, approving, "40", at=1)[0].result == "refund(A17, 40)"
    assert forked(original, approving, at=seq_of(original, "question"), answer=False)[0].result == "refused"
    waiting, done = forked(original, approving, "45", at=1, allow=[refund, "question"])
    assert (waiting.status, waiting.questions[0].text, len(done)) == ("waiting", "Pay 45?", 1)
    run, done = forked(waiting, approving, at=seq_of(waiting, "question"), answer=True, allow=[refund])
    assert (run.status, done) == ("done", [("refund", "A17", 45)])
    assert forked(original, approving, "45", at=1, on_question=lambda _: False)[0].result == "refused"


def test_recorded_messages_come_again_and_new_ones_can_be_sent():
    async def chat(turns=2):
        return [await think(await receive(str)) for _ in range(turns)]

    def sending(*messages):
        for message in messages:
            remote.send(message)
        return remote

    remote = Remote()
    original, remote = recorded(chat, "a", "b", remote=sending("one", "two")), Remote()
    run = asyncio.run(fork(original, chat, 3, at=1, deps=World(), remote=sending("three")))
    assert run.result == ["think(one)", "think(two)", "think(three)"]
    assert asyncio.run(fork(original, chat, 3, at=1, deps=World())).status == "waiting"


def test_no_wall_time_is_spent_on_what_reaches_nothing():
    async def patient():
        await asyncio.sleep(86_400)
        await think("Now?")
        await wall_sleep(86_400)
        await look_up("A17")
        return (await wall_time()).year, rng().random()

    slow, day = {look_up: StandIn("ok", latency=86_400)}, dt.datetime(1999, 1, 1, tzinfo=dt.UTC)
    original = simulate(patient, seed=7, stand_ins={think: "Yes", wall_time: day, **slow})
    run, _ = forked(original, patient, at=1)
    assert (run.result, run.time >= 3 * 86_400) == (original.result, True)
    run, _ = forked(simulate(lambda: 0), patient, at=1, stand_ins=slow)
    assert (run.result[0] > 1999, run.time >= 3 * 86_400) == (True, True)


def test_a_journals_run_is_forked_and_left_as_it_was(tmp_path):
    journal = Journal(tmp_path / "runs.db")
    waiting = recorded(approving, "40", journal=journal, run_id="A")
    before = journal.run("A")
    run, done = forked(journal.transcript("A"), approving, at=seq_of(waiting, "question"), answer=False)
    assert (run.result, done, journal.run("A"), journal.transcript("A")) == ("refused", [], before, waiting.transcript)


def test_a_run_that_crashed_in_an_act_is_forked_with_what_the_person_reported(tmp_path):
    @effect(repeatable=False)
    async def pay() -> str:
        current_effect().deps.did("pay")
        await asyncio.Event().wait()

    async def main():
        return await think(await pay())

    async def crash():
        task = asyncio.create_task(live(main, deps=(world := World()), **options))
        while not world:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])

    options = {"journal": tmp_path / "runs.db", "run_id": "A"}
    asyncio.run(crash())
    original = recorded(main, "Done.", on_question=lambda _: {"result": "paid"}, **options)
    for at in range(1, seq_of(original, "think") + 1):
        assert forked(original, main, at=at, allow=[pay])[1] == [("think", "paid")]


def test_the_fork_gets_a_file_of_its_own(tmp_path):
    original = recorded(record=tmp_path / "run.jsonl")
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "run.jsonl")
    with pytest.raises(ValueError, match="a file of its own"):
        forked(tmp_path / "run.jsonl", desk, at=1, record=tmp_path / "link.jsonl")
    (tmp_path / "notes.txt").write_text("Mine")
    for taken in "run.jsonl", "notes.txt":
        with pytest.raises(ValueError, match="a file of its own"):
            forked(original, desk, at=1, record=tmp_path / taken)
    seen = []
    run, _ = forked(tmp_path / "run.jsonl", desk, at=9, record=tmp_path / "fork.jsonl", on_event=seen.append)
    assert [Transcript.read(tmp_path / it) for it in ("run.jsonl", "fork.jsonl")] == [
        original.transcript,
        run.transcript,
    ]
    assert tuple(seen) == run.transcript.events


def test_an_act_outside_any_effect_is_stopped_unless_allowed(tmp_path):
    def note_down():
        (tmp_path / "ledger").write_text("paid")

    original = simulate(lambda: None)
    with pytest.raises(CallboardError, match=r"note_down.*writes a file.*allow=\['note_down'\]"):
        asyncio.run(fork(original, note_down, at=1))
    assert not (tmp_path / "ledger").exists()
    asyncio.run(fork(original, note_down, at=1, allow=[note_down]))
    assert (tmp_path / "ledger").read_text() == "paid"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"at": 99}, ValueError, "has 11 events"),
        ({"at": -1}, ValueError, "no event -1"),
        ({"at": True}, TypeError, "an event's seq"),
        ({"at": "clerk:1"}, ValueError, "has no turns"),
        ({"at": 11, "answer": 1}, ValueError, "takes no answer"),
        ({"at": 1, "allow": True}, TypeError, "allow lists"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_done(options, error, words):
    original, world = recorded(), World()
    with pytest.raises(error, match=words):
        asyncio.run(fork(original, desk, deps=world, **options))
    assert world == []


def test_record_missing_does_not_pay_again_unless_told_to():
    async def dearer():
        return await look_up("B2"), await refund("A17", 45)

    original, world = recorded(), World()
    with pytest.raises(MissingStandIn, match=r"(?s)cents: 40 != 45.*unsafe to repeat.*allow=\['refund'\]"):
        simulate(dearer, reuse=original, record_missing=True, deps=world)
    assert world == [("look_up", "B2")]
    for options in ({"reuse": original, "allow": [refund]}, {"reuse": []}):
        simulate(dearer, record_missing=True, deps=(world := World()), **options)
        assert world == [("look_up", "B2"), ("refund", "A17", 45)]
    with pytest.raises(ValueError, match="record_missing"):
        simulate(dearer, reuse=original, allow=[refund])


# Generated programs: actors that work at once, each on what its model last said.

EFFECTS = {"think": think, "look_up": look_up, "refund": refund}
programs = st.lists(st.lists(st.sampled_from([*EFFECTS, "think", "nap"]), max_size=5), min_size=1, max_size=3)


class Branch(Actor):
    @on
    async def work(self, steps: tuple) -> str:
        name, *steps = steps
        said = ""
        for number, step in enumerate(steps):
            if step == "nap":
                await asyncio.sleep(0.0005)
            elif step == "think":
                said = await think(f"{name}.{number}")
            else:
                await EFFECTS[step](f"{name}.{number} {said}")
        return said


def program_of(branches):
    async def main():
        return await asyncio.gather(*(spawn(Branch).ask((n, *steps)) for n, steps in enumerate(branches)))

    return main


def pretend(latencies):
    answers = {"think": lambda prompt: f"think({prompt})", "look_up": lambda order: "ok", "refund": lambda order: "ok"}
    return {name: StandIn(answers[name], it / 1000) for name, it in zip(EFFECTS, latencies, strict=True)}


latencies = st.tuples(*[st.sampled_from([0, 0.1, 0.37, 1.3])] * 3)


@seeded(60)
@given(programs, latencies, st.data())
def test_a_fork_that_changes_nothing_has_the_bytes_of_its_original(branches, latencies, data):
    main, stand_ins = program_of(branches), pretend(latencies)
    original = simulate(main, stand_ins=stand_ins)
    at = data.draw(st.integers(0, len(original.transcript)))
    run, done = forked(original, main, at=at, stand_ins={think: stand_ins["think"]})
    assert (done, run.result, run.time) == ([], original.result, original.time)
    if all(latencies) and len(set(latencies)) == 3 and len(branches) == 1:  # else results may come at one instant
        assert run.transcript == original.transcript
    assert forked(original, main, at=len(original.transcript))[0].transcript == original.transcript


@seeded(120)
@given(programs, latencies, st.data())
def test_the_world_sees_only_later_model_calls_and_allowed_acts(branches, latencies, data):
    main = program_of(branches)
    original = simulate(main, stand_ins=pretend(latencies))
    at = data.draw(st.integers(0, len(original.transcript)))
    allowed = data.draw(st.sets(st.sampled_from(["look_up", "refund"])))
    changes_its_mind = data.draw(st.booleans())
    run, done = forked(original, main, *["other"] * 15 * changes_its_mind, at=at, allow=allowed, check=False)

    # The judge reads the recording's lines, and follows each branch by itself.
    began = {
        next(iter(it.data["arguments"].values())).split()[0]: it.seq for it in original.transcript.filter("effect")
    }
    expected, stops = Counter(), False
    for name, steps in enumerate(branches):
        said = before = ""
        for number, step in enumerate(steps):
            is_later = step != "nap" and began[f"{name}.{number}"] >= at
            if step == "think":
                before = f"think({name}.{number})"
                said = "other" if is_later and changes_its_mind else before
                expected["think", f"{name}.{number}"] += is_later
            elif is_later and step in allowed and (said != before or step == "look_up"):
                expected[step, f"{name}.{number} {said}"] += 1
            elif is_later and said != before:
                stops = True
                break
    really = Counter(it[:2] for it in done)
    assert (run.status, really <= expected, stops or really == +expected) == ("failed" if stops else "done", True, True)


@seeded(60)
@given(programs, st.data())
def test_down_a_line_of_forks_no_refund_is_paid_twice_and_none_that_is_allowed_is_only_pretended(branches, data):
    main = program_of(branches)
    run = live_sync(main, deps=(world := World(*"a" * 15)))
    paid = Counter(it for it in world if it[0] == "refund")
    for _ in range(4):
        at = data.draw(st.integers(0, 60)) % len(run.transcript)  # live runs differ in length
        options = data.draw(st.sampled_from([{}, {"allow": [refund]}, {"stand_ins": {refund: "pretended"}}]))
        options = {**options, "allow": [look_up, *options.get("allow", ())]}
        run, done = forked(run, main, *data.draw(st.sampled_from("ab")) * 15, at=at, check=False, **options)
        paid.update(it for it in done if it[0] == "refund")
        assert set(paid.values()) <= {1}
        if refund in options["allow"] and run.status == "done" and at <= 1:
            asked = {
                it.data["arguments"]["order"] for it in run.transcript.filter("effect") if "refund" in it.data["id"]
            }
            assert asked <= {it[1] for it in paid}
