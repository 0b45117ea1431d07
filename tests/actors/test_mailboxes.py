import asyncio

import anyio
import pytest
from support.probes import Probe, Work, dead_letters

from callboard.actors import Actor, Mailbox, MailboxFull, Topic, on, settle, spawn
from callboard.runtime import now, simulate


class Timed(Probe):
    @on
    async def arm(self, plan: tuple):
        for step in plan:
            match step:
                case ("set", *arguments):
                    self.set_timer(*arguments)
                case ("every", *arguments):
                    self.set_timer(*arguments, repeat=True)
                case ("cancel", key):
                    self.cancel_timer(key)
                case ("sleep", seconds):
                    await anyio.sleep(seconds)


def timed(*plan, wait=settle):
    async def main(log):
        spawn(Timed, log).tell(plan)
        await wait()
        return log, now()

    return simulate(main, []).result


def test_a_replaced_or_cancelled_timer_is_never_handled_even_if_queued():
    armed = ("set", "a", "old", 1), ("set", "b", "gone", 1), ("sleep", 2)
    assert timed(*armed, ("set", "a", "new", 1), ("cancel", "b")) == ([("new", 3)], 3)


def test_a_cancelled_timer_does_not_move_the_clock():
    assert timed(("set", "a", "gone", 50), ("cancel", "a")) == ([], 0)


@pytest.mark.parametrize("tick", ["tick", Work("slow", 5)])
def test_a_repeating_timer_does_not_hold_up_settle(tick):
    assert timed(("every", "a", tick, 1), ("set", "b", "once", 0.5))[1] == 0.5


def test_a_repeating_timer_keeps_its_beat_and_skips_what_it_missed():
    log, _ = timed(("every", "a", "tick", 2), ("sleep", 7), wait=lambda: anyio.sleep(11))
    assert [time for _, time in log] == [7, 8, 10]


@pytest.mark.parametrize(
    ("overflow", "handled", "dropped"), [("drop_newest", [0, 1], [2, 3]), ("drop_oldest", [2, 3], [0, 1])]
)
def test_a_full_mailbox_drops_by_its_rule(overflow, handled, dropped):
    async def main(log):
        probe = spawn(Probe, log, mailbox=Mailbox(2, overflow))
        for n in range(4):
            probe.tell(n)
        await settle()
        return [n for n, _ in log]

    run = simulate(main, [])
    assert run.result == handled
    assert dead_letters(run) == [(n, "the mailbox was full") for n in dropped]


def test_a_full_mailbox_refuses_by_default_and_has_room_again_later():
    async def main():
        probe = spawn(Probe, mailbox=Mailbox(1))
        probe.tell(1)
        with pytest.raises(MailboxFull, match="main/probe"):
            probe.tell(2)
        with pytest.raises(MailboxFull):
            await probe.ask(2)
        await settle()
        return await probe.ask(3)

    assert simulate(main).result == 3


def test_the_asker_of_a_dropped_message_is_told():
    async def main():
        probe = spawn(Probe, mailbox=Mailbox(1, "drop_oldest"))
        first, second = await asyncio.gather(probe.ask(1), probe.ask(2), return_exceptions=True)
        return type(first), second

    assert simulate(main).result == (MailboxFull, 2)


class Gate(Actor):
    def __init__(self, log):
        self.log, self.open = log, False

    @on
    def enter(self, n: int):
        if not self.open:
            return self.stash()
        self.log.append(n)
        return n

    @on
    async def unlock(self, message: str):
        await anyio.sleep(1)
        self.open = True
        self.unstash()


def test_stashed_messages_come_back_in_order_and_are_still_answered():
    async def main(log):
        gate = spawn(Gate, log)
        gate.tell(1)
        asked = asyncio.create_task(gate.ask(2))
        await settle()
        gate.tell("open")
        gate.tell(3)
        answer = await asked
        await settle()
        return answer, log

    assert simulate(main, []).result == (2, [1, 2, 3])


def test_a_stash_that_is_never_emptied_leaves_dead_letters():
    async def main():
        spawn(Gate, []).tell(1)
        await settle()

    assert dead_letters(simulate(main)) == [(1, "the run ended")]


NEWS = Topic("news")


def test_a_topic_reaches_its_living_subscribers_in_this_run_only():
    async def main():
        NEWS.publish("nobody")
        logs = [[], [], []]
        probes = [spawn(Probe, log) for log in logs]
        for probe in probes:
            NEWS.subscribe(probe)
        NEWS.unsubscribe(probes[1])
        probes[2].stop()
        NEWS.publish("extra")
        await settle()
        return logs

    first, second = simulate(main), simulate(main)
    assert first.result == second.result == [[("extra", 0)], [], []]
    assert dead_letters(second) == [("nobody", "the topic news has no subscriber")]


@pytest.mark.parametrize("after", [-1, float("nan"), float("inf"), "1"])
def test_a_bad_delay_is_refused(after):
    with pytest.raises(ValueError, match="after"):
        simulate(lambda: spawn(Probe).tell("x", after=after))


@pytest.mark.parametrize("mailbox", [None, Mailbox(3)])
@pytest.mark.parametrize("after", [0, 1])
def test_a_stashed_message_does_not_hold_up_settling(mailbox, after):
    class Hoarder(Actor):
        @on
        def keep(self, message: str):
            self.stash()

    async def main():
        spawn(Hoarder, mailbox=mailbox).tell("later", after=after)
        await settle()
        return now()

    assert simulate(main).result == after
