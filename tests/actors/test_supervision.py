import anyio
import pytest
from support.probes import Boom, Probe, Work, dead_letters

from callboard.actors import Actor, ActorFailed, Restart, on, settle, spawn
from callboard.runtime import now, simulate


class Parent(Probe):
    def __init__(self, log):
        super().__init__(log)
        log.append(("born", now()))
        self.child = spawn(Probe, log, name="child")
        self.set_timer("alarm", "alarm", 10)
        self.count = 0

    @on
    def bump(self, message: float):
        self.count += 1
        return self.count

    @on
    def pass_on(self, message: tuple):
        self.child.tell(*message)


def test_a_failure_escalates_to_the_run_as_the_exception_that_began_it():
    async def main():
        spawn(Parent, []).tell((Boom(2),))
        await anyio.sleep(100)

    with pytest.raises(ValueError, match="boom") as raised:
        simulate(main, seed=5)
    assert raised.value.__notes__[0] == "Raised in main/parent/child, at 2 s."
    assert "simulate(main, seed=5)" in raised.value.__notes__[1]
    run = simulate(main, check=False)
    assert (run.status, run.result, run.time) == ("failed", None, 2)
    assert run.transcript.events[-1].data == {"status": "failed", "error": "ValueError: boom"}


def test_catching_actor_failed_does_not_hide_an_escalation():
    async def main():
        try:
            await spawn(Probe).ask(Boom())
        except ActorFailed:
            return "hidden"

    with pytest.raises(ValueError, match="boom"):
        simulate(main)


def test_stop_ends_the_escalation_and_tells_watchers():
    async def main(log):
        parent, watcher = spawn(Parent, [], on_failure="stop"), spawn(Probe, log)
        await watcher.ask(parent)
        parent.tell((Boom(),))
        await settle()
        await watcher.ask(parent)
        await settle()
        return parent.alive, log

    assert simulate(main, []).result == (False, [("parent", "ValueError: boom")] * 2)


def test_a_restart_keeps_ref_and_mailbox_and_renews_state_children_and_timers():
    async def main(log):
        parent = spawn(Parent, log, on_failure="restart")
        assert await parent.ask(1.0) == 1
        parent.tell((Work("child's work", 5),))
        parent.tell(Boom(1))
        parent.tell("queued")
        assert await parent.ask(1.0) == 1
        await settle()
        return log

    run = simulate(main, [])
    assert run.result == [("born", 0), ("born", 1), ("queued", 1), ("alarm", 11)]
    assert len(run.transcript.filter("failure")) == 1


@pytest.mark.parametrize(("gap", "births", "failed"), [(0, [0, 1, 3], True), (100, [0, 1, 101, 201], False)])
def test_restarts_back_off_and_are_counted_in_a_sliding_window(gap, births, failed):
    async def main():
        parent = spawn(Parent, log, on_failure=Restart(2, within=50, backoff=1))
        for n in range(3):
            parent.tell(Boom(), after=n * gap)
        await settle()

    log = []
    run = simulate(main, check=False)
    assert [time for what, time in log if what == "born"] == births
    assert isinstance(run.error, ValueError) == failed


def test_stopping_an_actor_that_waits_to_restart_does_not_hold_up_settle():
    async def main():
        probe = spawn(Probe, on_failure=Restart(backoff=50))
        probe.tell(Boom())
        await anyio.sleep(1)
        probe.stop()
        await settle()
        return now()

    assert simulate(main).result == 1


def test_a_restarted_actor_waits_for_its_old_handler_to_clean_up():
    class Slow(Parent):
        @on
        async def linger(self, message: bytes):
            try:
                self.child.tell(Boom(1))
                await anyio.sleep(99)
            finally:
                await anyio.sleep(2)
                self.log.append(("cleaned", now()))

    async def main(log):
        slow = spawn(Slow, log, on_failure="restart")
        slow.tell(b"")
        await slow.ask("next")
        return log

    assert simulate(main, []).result == [("born", 0), ("cleaned", 3), ("born", 3), ("next", 3)]


def test_a_failed_assertion_fails_the_run_under_any_rule():
    class Checker(Actor):
        @on(raises=Exception)
        def check(self, n: int):
            assert n > 0

    async def main():
        await spawn(Checker, on_failure="restart").ask(0)

    with pytest.raises(AssertionError):
        simulate(main)


def test_an_error_in_init_is_raised_by_spawn():
    async def main():
        with pytest.raises(AttributeError):
            spawn(Parent, "no list")
        return await spawn(Probe).ask("fine")

    assert simulate(main).result == "fine"


def test_an_actor_that_stops_itself_still_replies():
    class Once(Actor):
        @on
        def last(self, message: str):
            self.ref.stop()
            return message

    async def main():
        once = spawn(Once)
        answer = await once.ask("bye")
        once.tell("more")
        await settle()
        return answer, once.alive

    run = simulate(main)
    assert run.result == ("bye", False)
    assert dead_letters(run) == [("more", "the actor has stopped")]


def test_a_child_that_stops_its_parent_stops_too():
    class Rebel(Actor):
        def __init__(self, parent):
            self.parent = parent

        @on
        async def slow(self, message: str):
            self.parent.stop()
            await anyio.sleep(5)
            raise AssertionError("it went on")

        @on
        def quick(self, message: int):
            self.parent.stop()

    class Ruler(Actor):
        @on
        def begin(self, message: object):
            spawn(Rebel, self.ref).tell(message)

    async def main():
        rulers = [spawn(Ruler), spawn(Ruler)]
        rulers[0].tell("slow")
        rulers[1].tell(1)
        await settle()
        await anyio.sleep(10)
        return [ruler.alive for ruler in rulers]

    assert simulate(main).result == [False, False]
