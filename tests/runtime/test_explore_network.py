"""Lost and duplicated messages, and partitions."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from itertools import combinations
from random import Random

import pytest
from attrs import evolve, frozen
from support import searches
from support.probes import dead_letters

from callboard.actors import Actor, Agent, Mailbox, Scripted, Stopped, Topic, on, sender, settle, spawn
from callboard.patterns import Blackboard, Ensemble
from callboard.runtime import ReplayError, explore, now, simulate

NETWORK = ["drop", "duplicate", "partition"]
STRATEGIES = ["mix", "uniform", "pct", "pos", "exhaustive", "unreduced"]
NOTHING_TO_LOSE = "no message to drop"


def found(main, *args, fault, **options):
    failure = explore(main, *args, faults=[fault], check=False, **options).failure
    assert simulate(main, *args, schedule=failure.schedule, check=False).transcript == failure.transcript
    return failure


# Two-phase commit, whose coordinator may tell its decision only once.


@frozen
class Prepare: ...


@frozen
class Decide:
    commit: bool


class Participant(Actor):
    def __init__(self, states):
        self.states = states

    @on
    def prepare(self, message: Prepare):
        self.states.setdefault(self.ref.name, "prepared")
        return True

    @on
    def decide(self, message: Decide):
        self.states[self.ref.name] = "committed" if message.commit else "aborted"


class Coordinator(Actor):
    def __init__(self, insists):
        self.insists = insists

    @on
    async def commit(self, participants: list):
        try:
            decision = Decide(all([await it.ask(Prepare(), timeout=1) for it in participants]))
        except TimeoutError:
            decision = Decide(False)
        for participant in participants:
            await insist(participant, decision) if self.insists else participant.tell(decision)


async def insist(actor, message):
    while True:
        with suppress(TimeoutError):
            return await actor.ask(message, timeout=1)


async def two_phases(insists):
    states = {}
    await spawn(Coordinator, insists).ask([spawn(Participant, states, name=name) for name in "ab"])
    await settle()
    assert "prepared" not in states.values() and len(set(states.values())) == 1


# A queue that delivers at least once, to an account that may remember only its last payment.


@frozen
class Pay:
    number: int


class Payee(Actor):
    def __init__(self, remembers):
        self.remembers, self.paid = remembers, []

    @on
    def pay(self, message: Pay):
        if message.number not in self.paid[-self.remembers :]:
            self.paid.append(message.number)

    @on
    def report(self, message: str):
        return self.paid


async def payments(remembers):
    payee = spawn(Payee, remembers)
    for number in (1, 2):
        await insist(payee, Pay(number))
    await settle()
    assert await payee.ask("paid") == [1, 2]


# An election in which each candidate tries four times to reach the others. Two votes of five may be taken for enough.


@frozen
class Vote: ...


class Node(Actor):
    def __init__(self, nodes, quorum, leaders):
        self.nodes, self.quorum, self.leaders, self.choice = nodes, quorum, leaders, None

    @on
    def vote(self, message: Vote):
        self.choice = self.choice or sender()
        return self.choice == sender()

    @on
    async def stand(self, message: str):
        if self.choice is None:
            self.choice = self.ref
            votes = [await self.canvass(it) for it in self.nodes if it != self.ref]
            self.leaders += [self.ref.name] * (1 + sum(votes) >= self.quorum)

    async def canvass(self, node):
        for _ in range(4):
            with suppress(TimeoutError):
                return await node.ask(Vote(), timeout=1)
        return False


async def election(quorum):
    nodes, leaders = [], []
    nodes += [spawn(Node, nodes, quorum, leaders, name=name) for name in "abcde"]
    for candidate in nodes[:2]:
        await candidate.ask("stand")
    assert len(leaders) <= 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_decision_that_is_told_once_can_be_lost(strategy):
    failure = found(two_phases, False, fault="drop", strategy=strategy, max_faults=1)
    assert failure.departures in [(f"Decide was lost on its way to {name}",) for name in "ab"]
    assert [it.data["reason"] for it in failure.transcript.filter("dead_letter")] == ["the network lost it"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_copy_can_come_after_a_later_message(strategy):
    failure = found(payments, 1, fault="duplicate", strategy=strategy)
    assert failure.departures[0].startswith("Pay 1 was sent to payee twice")
    assert [it.data["message"]["number"] for it in failure.transcript.filter("message")[:3]] == [1, 2, 1]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_minority_that_is_cut_off_elects_a_leader_of_its_own(strategy):
    failure = found(election, 2, fault="partition", strategy=strategy, max_faults=1, runs=5000)
    assert len(failure.departures) == 1 and " were cut off from the rest for 10 s, as " in failure.departures[0]
    assert "a partition cut it off" in {it.data["reason"] for it in failure.transcript.filter("dead_letter")}


def test_a_partition_is_told_in_words_and_shrinks_to_the_actors_that_matter():
    async def main():
        payee, *_ = (spawn(Payee, 1, name=name) for name in ["50% (a, b)", *"cdefg"])
        await payee.ask(Pay(1), timeout=2)

    failure = found(main, fault="partition")
    (words,) = failure.departures
    assert words.startswith("50% (a, b) was cut off from the rest for ") and words.endswith("on its way to 50% (a, b)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("main", "argument", "faults"),
    [
        (two_phases, False, ["duplicate"]),
        (payments, 1, ["drop", "partition"]),
        (election, 2, ["drop", "duplicate"]),
        (two_phases, True, NETWORK),
        (payments, 9, NETWORK),
        (election, 3, NETWORK),
    ],
)
def test_no_other_fault_shows_those_bugs_and_their_mended_twins_are_not_accused(main, argument, faults):
    assert explore(main, argument, faults=faults, runs=300).failure is None


def test_they_are_not_among_all_faults():
    async def main():
        spawn(Log, seen := []).tell(1)
        await settle()
        assert seen == [1]

    assert all(explore(main, faults=[fault], check=False).failure for fault in NETWORK)
    report = explore(main, faults=True, max_faults=1, strategy="exhaustive", check=False)
    assert report.failure.departures == ("there was a crash of main/log on int",)
    assert report.runs == 2


class Log(Actor):
    def __init__(self, seen):
        self.seen = seen

    @on
    def note(self, message: int):
        self.seen.append(message)
        return len(self.seen)

    @on
    def edit(self, message: list):
        message.append("edited")
        self.seen.append(message)

    @on
    async def nap(self, message: float):
        await asyncio.sleep(message)
        return self.note(message)


def outcomes(main, faults, max_faults=1):
    results = []

    async def watched():
        results.append(await main())

    assert explore(watched, faults=faults, max_faults=max_faults, strategy="exhaustive").complete
    return {repr(it) for it in results}


def test_a_copy_is_a_value_of_its_own():
    async def main():
        spawn(Log, seen := []).tell([])
        await settle()
        return seen

    assert outcomes(main, ["duplicate"]) == {"[['edited']]", "[['edited'], ['edited']]"}


def test_an_asker_gets_one_answer_which_may_be_to_the_copy():
    async def main():
        log = spawn(Log, seen := [])
        try:
            answer = await log.ask(7, timeout=1)
        except TimeoutError:
            answer = None
        await settle()
        return answer, len(seen)

    assert outcomes(main, ["duplicate"]) == {"(1, 1)", "(1, 2)"}
    assert outcomes(main, ["drop"]) == {"(1, 1)", "(None, 0)", "(None, 1)"}
    both = "seed(0); duplicate(main>main/log:int#1); drop(main/log>main:the reply to int#1)"
    assert simulate(main, schedule=both).result == (2, 2)
    run = simulate(main, schedule="seed(0); duplicate(main>main/log:int#1)")
    assert dead_letters(run) == [(2, "the asker no longer waits")]


def test_a_lost_message_frees_its_place_in_a_mailbox_and_does_not_hold_up_settle():
    async def main():
        log = spawn(Log, seen := [], mailbox=Mailbox(1))
        log.tell(1, after=5)
        await settle()
        log.tell(2)
        await settle()
        return seen, now()

    assert outcomes(main, ["drop"], 2) == {repr((seen, 5.0)) for seen in ([1, 2], [1], [2], [])}


@pytest.mark.parametrize(
    ("overflow", "handled"), [("refuse", [2.0, 1]), ("drop_newest", [2.0, 1]), ("drop_oldest", [2.0, 2.0])]
)
def test_a_copy_needs_room_and_its_refusal_is_no_answer(overflow, handled):
    async def main():
        log = spawn(Log, seen := [], mailbox=Mailbox(1, overflow))
        asking = asyncio.ensure_future(log.ask(2.0, timeout=9))
        await asyncio.sleep(0.5)
        log.tell(1)
        answer = await asking
        await settle()
        return answer, seen

    run = simulate(main, schedule="seed(0); duplicate(main>main/log:float#1, 1)")
    assert run.result == (1, handled)
    assert dead_letters(run)[0][1] == "the mailbox was full"


def test_a_partition_cuts_both_ways_takes_the_children_along_and_heals():
    class Site(Actor):
        def __init__(self, refs, heard):
            self.refs, self.heard = refs, heard
            refs[self.ref.name] = self.ref
            if self.ref.name == "a":
                spawn(Site, refs, heard, name="child")

        @on
        def greet(self, message: str):
            for other in self.refs.values():
                other.tell(now())

        @on
        def hear(self, message: float):
            self.heard.add((message, sender().name, self.ref.name))

    async def main():
        refs, heard = {}, set()
        for name in ("a", "ab", "c"):
            spawn(Site, refs, heard, name=name)
        for _ in range(3):
            for ref in refs.values():
                await ref.ask("greet")
            await asyncio.sleep(1)
        return sorted(heard)

    names, group = ["a", "child", "ab", "c"], {"a", "child", "c"}
    cut = "seed(0); partition(main/a>main/ab:float#1, 1.5 main/a main/c)"
    expected = [(t, x, y) for t in range(3) for x in names for y in names if t == 2 or (x in group) == (y in group)]
    assert simulate(main, schedule=cut).result == sorted(expected)


def test_every_subset_is_cut_off_for_spans_on_both_sides_of_the_deadline():
    async def main():
        logs = {name: spawn(Log, [], name=name) for name in "abcd"}

        async def silence(name):
            with suppress(TimeoutError):
                await logs[name].ask(1, timeout=2)
                return ""
            return name

        await logs["a"].ask(1)
        asked = [asyncio.ensure_future(silence(name)) for name in logs]
        return "".join([await it for it in asked])

    subsets = {"".join(some) for size in range(5) for some in combinations("abcd", size)}
    seen = set()

    async def watched():
        seen.add(await main())

    explore(watched, faults=["partition"], max_faults=1, runs=400)
    assert seen == subsets

    async def tries():
        await insist(spawn(Log, []), 1)
        return now()

    assert outcomes(tries, ["partition"]) == {"0.0", "1.0", "2.0", "10.0"}


def test_a_run_that_uses_up_its_steps_inside_a_long_partition_is_not_accused():
    async def main():
        async with asyncio.timeout(10_000):
            await insist(spawn(Log, []), 1)

    assert explore(main, faults=["partition"], max_faults=1, strategy="exhaustive", max_steps=200).failure is None


def test_a_topic_loses_a_message_for_one_subscriber_at_a_time():
    async def main():
        topic, logs = Topic("news"), ([], [])
        for seen in logs:
            topic.subscribe(spawn(Log, seen))
        topic.publish(1)
        await settle()
        return logs

    assert outcomes(main, ["drop"]) == {"([1], [1])", "([], [1])", "([1], [])"}


def test_the_librarys_own_messages_are_spared_and_a_search_with_no_other_says_so():
    class Watcher(Actor):
        def __init__(self, seen):
            self.seen = seen
            self.watch(child := spawn(Log, []))
            child.stop()
            self.ref.tell("to itself")
            self.set_timer("timer", "a timer", 1)

        @on
        async def consult(self, message: int):
            assert (await Agent("expert", Scripted(["yes"]))("Well?")).done

        @on
        def hear(self, message: object):
            self.seen.append(message if isinstance(message, str) else type(message).__name__)

    async def main():
        watcher, board = spawn(Watcher, seen := []), Blackboard()
        await watcher.ask("from main")
        await watcher.ask(1)
        await board.subscribe(watcher)
        await board.write("key", 1, author="main")
        team = Ensemble([Agent("a", Scripted(["yes"]))], Agent("chair", Scripted(["agreed"])), timeout=5)
        assert (await team("Vote.")).answer == "agreed"
        await settle()
        assert sorted(seen) == ["Entry", Stopped.__name__, "a timer", "from main", "to itself"]

    with pytest.warns(RuntimeWarning, match=NOTHING_TO_LOSE):
        explore(main, faults=NETWORK, runs=30)


def test_a_schedule_that_does_not_fit_or_cannot_be_read_is_refused():
    with pytest.raises(ReplayError, match="no place for drop"):
        simulate(payments, 1, schedule="seed(0); drop(main>main/payee:str#1)")
    for term in (
        "drop(a#1, 1)",
        "duplicate(a#1, soon)",
        "partition(a#1)",
        "partition(a#1, 1)",
        "partition(a#1, 1 main)",
    ):
        with pytest.raises(ValueError, match="Cannot read the schedule"):
            simulate(payments, 1, schedule=f"seed(0); {term}")


# Generated programs. A message is (its number, its receiver, the messages that the receiver then sends).


def generate(seed):
    draw, numbers = Random(seed).random, iter(range(99))

    def mail(depth):
        count = (2, 1 + (draw() < 0.3), 0)[depth] if depth == 0 or draw() < 0.6 else 0
        return tuple((next(numbers), "abc"[int(draw() * 3)], mail(depth + 1)) for _ in range(count))

    return mail(0)


def by_the_rules(program, fault, most):
    """What each actor can have heard. It knows only that a pair's messages keep their order, and a copy none."""
    ends, seen, states = set(), set(), [(tuple(("main", it) for it in program), ((), (), ()), most, ())]
    groups = [some for size in (1, 2, 3) for some in combinations("abc", size)]
    while states:
        if (state := states.pop()) in seen:
            continue
        seen.add(state)
        flying, heard, left, cut = state
        ends.update(() if flying else [heard])
        if left and fault == "partition":  # at any moment, and it outlasts the program
            states += [(flying, heard, 0, group) for group in groups]
        for index, (source, message) in enumerate(flying):
            number, receiver, sends = message
            if source != "copy" and any((it, other[1]) == (source, receiver) for it, other in flying[:index]):
                continue
            rest, sent = flying[:index] + flying[index + 1 :], tuple((receiver, it) for it in sends)
            more = tuple(log + (number,) * (name == receiver) for name, log in zip("abc", heard, strict=True))
            is_cut = (source in cut) != (receiver in cut)
            states.append((rest, heard, left, cut) if is_cut else (rest + sent, more, left, cut))
            if left and source not in ("copy", receiver) and fault == "drop":
                states.append((rest, heard, left - 1, cut))
            if left and source not in ("copy", receiver) and fault == "duplicate":
                states.append(((*rest, *sent, ("copy", message)), more, left - 1, cut))
    return ends


class Relay(Actor):
    def __init__(self, refs, seen):
        self.refs, self.seen = refs, seen

    @on
    def relay(self, message: tuple):
        self.seen.append(message[0])
        for it in message[2]:
            self.refs[it[1]].tell(it)


async def relay(program, allowed=None):
    refs, logs = {}, ([], [], [])
    refs.update({name: spawn(Relay, refs, log, name=name) for name, log in zip("abc", logs, strict=True)})
    for it in program:
        refs[it[1]].tell(it)
    await settle()
    heard = tuple(map(tuple, logs))
    assert allowed is None or heard in allowed
    return heard


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "most"), [("drop", 2), ("duplicate", 1), ("partition", 1)])
def test_the_exhaustive_search_finds_what_the_rules_allow_and_no_more(fault, most):
    for program in map(generate, range(25)):
        expected = set(map(repr, by_the_rules(program, fault, most)))
        assert outcomes(partial(relay, program), [fault], most) == expected, program


@pytest.mark.parametrize("fault", NETWORK)
def test_a_failure_shrinks_to_one_fault_and_its_schedule_repeats_it(fault):
    for seed in range(12):
        program = generate(seed)
        main = partial(relay, program, by_the_rules(program, fault, 0))
        failure = found(main, fault=fault, strategy=STRATEGIES[seed % 6], seed=seed, max_faults=3)
        assert re.fullmatch(rf"seed\({seed}\); {fault}\([^;]*\)", failure.schedule), program


@pytest.mark.slow
@pytest.mark.filterwarnings(f"ignore:.*{NOTHING_TO_LOSE}")
@pytest.mark.parametrize("fault", NETWORK)
def test_the_exhaustive_search_finds_what_the_unreduced_one_does(fault):
    programs = (evolve(searches.generate(seed), faults=(fault,), max_faults=1) for seed in range(25))
    results = [result for program in programs if (result := searches.compare(program, 250))]
    assert len(results) >= 3
    assert [problem for problem, _, _ in results if problem] == []
