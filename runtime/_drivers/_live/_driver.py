"""The driver whose clock follows the wall, and whose effects really run. Start with `drive`."""

import asyncio
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import partial
from typing import Protocol

from attrs import define

from ..._effects import BodyRunner, Boundary, Driver, EffectRequest, Input, scrub
from ..._errors import describe_error
from ..._kernel import Kernel, Step, status_of, warn
from ..._transcript import Event, printable
from ._inbox import Inbox
from ._log import EventLog, Standing
from ._past import ModelCalls
from ._refusals import Refusal
from ._resume import Recovery
from ._turns import SLICE, Pacer, take_turn

_GRACE = 5.0  # seconds that a body gets to end, once the run has stopped


class HandedBack(Exception):
    """The run has stopped with no effect in flight, for another process to go on with."""


class Guide(Protocol):
    """Holds a live run to a recording: a `Deploy` does for a resume, and `Forking` for a fork."""

    @property
    def recovery(self) -> Recovery: ...

    async def check(
        self, kernel: Kernel, requests: Sequence[EffectRequest], events: Callable[[], Sequence[Event]]
    ) -> None:
        """Raises unless these may be done, or the run may end."""

    def began(self, request: EffectRequest) -> None: ...

    def error(self, refusal: Refusal) -> Exception: ...


@define
class _Arrival:
    time: int
    step: Step
    durable: bool


class LiveDriver(Driver):
    def __init__(
        self, kernel: Kernel, bodies: BodyRunner, inbox: Inbox, log: EventLog, survived: Callable[[], object]
    ) -> None:
        self.problem: BaseException | None = None  # stops the run where it is, as a crash would
        self._kernel, self._boundary = kernel, Boundary(kernel, self)
        self._bodies, self._inbox, self._log = bodies, inbox, log
        self._guide: Guide | None = None
        self._recovery: Recovery | None = None
        self._model_calls = ModelCalls()
        self._loop = asyncio.get_running_loop()
        self._began = 0
        self._new: list[EffectRequest] = []
        self._abandoned: list[EffectRequest] = []
        self._unwritten: list[EffectRequest] = []  # look-ups reach nothing, so they can wait for the next commit
        self._tasks: dict[EffectRequest, asyncio.Task[None]] = {}
        self._arrivals: deque[_Arrival] = deque()
        self._woken = False
        self._sleep: asyncio.Future[None] | None = None
        self._survived = survived
        self._first_effects: set[EffectRequest] | None = None  # what its last owner may have died of

    def identify(self, request: EffectRequest) -> str:
        return "" if self._recovery is None else self._recovery.identify(request)

    def stands_in(self, name: str, actor: str) -> bool:
        return self._recovery is not None and self._recovery.stands_in(name, actor)

    def answers_turn(self, actor: str, turn: int) -> bool:
        return self._recovery is not None and self._recovery.answers_turn(actor, turn)

    def begin(self, request: EffectRequest) -> None:
        if self._recovery is not None and self._recovery.answers(request):
            self._bodies.ran_earlier(request)
            return
        if request.waits:
            self._inbox.begin(request)
        self._new.append(request)

    def abandon(self, request: EffectRequest) -> None:
        if self._recovery is not None:
            self._recovery.abandon(request)
        if request.waits:
            self._inbox.abandon(request)
        self._abandoned.append(request)

    async def catch_up(self, guide: Guide) -> None:
        """Runs the code through what earlier processes did."""
        self._guide, self._recovery, pacer = guide, guide.recovery, Pacer()
        self._model_calls = guide.recovery.past.model_calls
        for _ in guide.recovery.catch_up(self._boundary):
            if pacer.is_due:
                self._log.gather()
                await pacer.pause()

    async def drive(self) -> str:
        """Runs until the end, or until only people, mail or the wall can move the run. Gives its status."""
        kernel, inbox = self._kernel, self._inbox
        await take_turn()
        self._began = time.monotonic_ns() - kernel.now
        while True:
            self._woken = False
            if inbox.post.must_fetch(inbox.next_deadline()):
                await inbox.post.fetch()
            if inbox.hands_back:
                await self._hand_back()
            idle = self._advance()
            answers = inbox.collect() if idle and not (self._arrivals or kernel.ended) else []
            requests, self._new = [it for it in self._new if not it.future.done()], []
            if self._guide is not None:
                await self._hold_to_recording(self._guide, requests)
            if self._log.is_journaled:
                self._prepare_for_deploys(requests)

            # The journal has a request before its body starts, and before its answer.
            status, error = "running", None
            if kernel.ended:
                inbox.close()
                status = status_of(kernel.error)
                error = None if kernel.error is None else printable(describe_error(kernel.error))
            elif idle and not answers and self._waits_for_people() and inbox.close_if_empty():
                status = "waiting"
            await inbox.post.return_misfits()
            if requests and status == "running" and not answers and all(it.traits.local for it in requests):
                self._unwritten += requests
            else:
                await self._commit(status, error)

            if requests and status == "running" and self._is_behind():  # the commit was slow, and one may be withdrawn
                self._advance(may_skip=False)
                self.wake()
            self._log.show()
            if status != "running":
                return status
            for request in requests:
                self._launch(request)
            if self._first_effects is None and self._tasks:
                self._first_effects = set(self._tasks)
            for answer in answers:
                self._arrive(answer)
            await (self._rest() if idle else asyncio.sleep(0))
            await take_turn()
            if self.problem is not None:
                raise self.problem

    async def _commit(self, status: str, error: str | None) -> None:
        self._unwritten = []
        await self._log.commit(self._standing(status, error))
        if self._model_calls.news:
            self._log.note(self._model_calls.note())

    def _standing(self, status: str, error: str | None) -> Standing:
        inbox, post, recovery = self._inbox, self._inbox.post, self._recovery
        if self._kernel.ended:
            return Standing(status, (), error, self._kernel.result, mail_taken=post.taken())
        waits = inbox.waits(lambda name: recovery is not None and (name, 1) in recovery.unreached)
        wake_at = inbox.next_deadline() if status == "waiting" else None
        return Standing(status, inbox.questions(), error, None, waits, wake_at, post.seen, post.taken())

    async def _hand_back(self) -> None:
        """The run is not pumped again, so it asks for nothing more. What arrives is stored for its next owner."""
        while self.problem is None and (
            any(not it.waits for it in self._tasks) or not all(it.durable for it in self._arrivals)
        ):
            self._sleep = self._loop.create_future()
            await asyncio.wait([self._sleep, *self._tasks.values()], return_when=asyncio.FIRST_COMPLETED)
        raise self.problem or HandedBack

    async def _hold_to_recording(self, guide: Guide, requests: list[EffectRequest]) -> None:
        stopped = time.monotonic_ns()
        try:
            await guide.check(self._kernel, requests, self._log.events)
        except Refusal:
            if bodies := [task for request, task in self._tasks.items() if not request.waits]:
                await asyncio.wait(bodies, timeout=_GRACE)  # or a person would have to say what became of them
            raise
        self._began += time.monotonic_ns() - stopped

    def _prepare_for_deploys(self, requests: list[EffectRequest]) -> None:
        for request in requests:
            self._model_calls.see(request)
            if request.hides_self:
                warnings.warn(
                    f"The effect {request.effect.name} is a method that is unsafe to repeat, and its `self` is not "
                    "recorded. After a deploy, one object's call could be taken for another's. Say what tells them "
                    "apart, as in @effect(identity=lambda self, *_, **__: self.name), and deploy that by itself.",
                    stacklevel=1,
                )

    def _advance(self, may_skip: bool = True) -> bool:
        """Pumps the kernel, and lets in what has arrived, each after the timers due before it. True if it is idle."""
        kernel, arrivals, pause = self._kernel, self._arrivals, time.monotonic() + SLICE
        idle = kernel.ended
        while not idle:
            if self._inbox.cancelling:
                self._arrive(self._inbox.cancellation(kernel))
            until = arrivals[0].time if arrivals else self._elapsed()
            if kernel.has_work(until) and not kernel.pump(until):
                break
            if kernel.ended or (arrivals and not arrivals[0].durable):
                idle = True  # the clock waits for the journal, so that a slow commit trips no timeout
            elif arrivals:
                self._admit(arrivals.popleft())
                if arrivals and time.monotonic() > pause:
                    break
            elif self._recovery is not None and self._feed(self._recovery, may_skip):
                if time.monotonic() > pause:
                    break
            elif self._boundary.nothing_can_come() and not self._inbox.cancelling:
                kernel.stand_still()
            else:
                idle = not self._inbox.cancelling
        while self._abandoned:
            if task := self._tasks.get(self._abandoned.pop()):
                task.cancel()
        return idle

    def _feed(self, recovery: Recovery, may_skip: bool) -> bool:
        """Changed code is still being given recorded results. They take no wall time, unless a body is at work."""
        if (due := recovery.next_time()) is None:
            return False
        timer, elapsed = self._kernel.clock.next_time(), self._elapsed()
        if due <= elapsed and (timer is None or timer > due):
            recovery.feed(self._boundary)
        elif may_skip and not (self._tasks or self._new):
            self._began -= max(0, min(due, timer or due) - elapsed)
        else:
            return False
        return True

    def _recorded_time(self) -> int | None:
        return None if self._recovery is None else self._recovery.next_time()

    def _admit(self, arrival: _Arrival) -> None:
        if not arrival.step.withdrawn:
            if isinstance(arrival.step, Input):
                self._inbox.delivered(arrival.step.request)
            self._boundary.admit(arrival.step, arrival.time)

    def _waits_for_people(self) -> bool:
        requests = self._boundary.open.values()
        return (
            bool(requests)
            and not self._arrivals
            and self._recorded_time() is None
            and self._inbox.can_wait(requests)
            and not self._inbox.post.must_fetch(self._inbox.next_deadline())
            and not any(step.is_work for step in self._kernel.clock.waiting())
        )

    def _is_behind(self) -> bool:
        due = self._kernel.clock.next_time()
        return self._inbox.cancelling or (due is not None and due <= self._elapsed())

    def _elapsed(self) -> int:
        return time.monotonic_ns() - self._began

    def _launch(self, request: EffectRequest) -> None:
        if request.future.done() or self._kernel.ended or self.problem:
            return
        if request.waits and not self._inbox.prompts(request):
            if self._recorded_time() is not None:
                self.wake()  # nothing else would, and the clock can skip now
            return
        if self._guide is not None:
            self._guide.began(request)
        task = self._tasks[request] = self._loop.create_task(self._perform(request), context=request.context)
        task.add_done_callback(partial(self._finished, request))

    def _finished(self, request: EffectRequest, _: object) -> None:
        del self._tasks[request]
        request.context = Context()  # it leads back to the request, and such cycles keep the collector busy
        if not self._tasks and self._recorded_time() is not None:
            self.wake()  # the clock can skip now
        if self._first_effects and self.problem is None:
            self._first_effects.discard(request)
            if not self._first_effects:
                self._survived()

    async def _perform(self, request: EffectRequest) -> None:
        try:
            if request.waits:
                await self._inbox.prompt(request)
            else:
                await self._bodies.perform_gated(request, self._arrive)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.stop(error)

    def _arrive(self, step: Step) -> None:
        """A result is stored at once, and the run sees it when it is durable. A letter is so already."""
        stored = None
        if isinstance(step, Input) and not (
            step.request in self._unwritten or self._inbox.post.on_its_way(step.request)
        ):
            stored = self._log.store_input(step)
        self._arrivals.append(arrival := _Arrival(self._elapsed(), step, durable=stored is None))
        if stored is None:
            self.wake()
        else:
            stored.add_done_callback(partial(self._stored, arrival))

    def _stored(self, arrival: _Arrival, stored: asyncio.Future[None]) -> None:
        if error := stored.exception():
            self.stop(error)
        else:
            arrival.durable = True
            self.wake()

    def stop(self, problem: BaseException) -> None:
        self.problem = self.problem or problem
        self.wake()

    async def _rest(self) -> None:
        """Until a timer is due, a question expires or something arrives."""
        if self._woken:
            await asyncio.sleep(0)
            return
        delays = []
        if not self._arrivals:
            for due in (self._kernel.clock.next_time(), self._recorded_time()):
                if due is not None:
                    delays.append(min((due - self._elapsed()) / 1e9, 86_400))
            if (expiry := self._inbox.seconds_to_expiry()) is not None:
                delays.append(expiry)
        timer = self._loop.call_later(min(delays), self.wake) if delays else None
        self._sleep = self._loop.create_future()
        try:
            await self._sleep
        finally:
            if timer is not None:
                timer.cancel()

    def wake(self) -> None:
        self._woken = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    async def close(self) -> None:
        """Leaves no task behind."""
        try:
            if tasks := list(self._tasks.values()):
                for task in tasks:
                    if not task.cancelling():
                        task.cancel()
                if (await asyncio.wait(tasks, timeout=_GRACE))[1]:
                    warn(self._kernel.root, "effect ignores its cancellation", effects=[it.id for it in self._tasks])
                    for task in tasks:
                        task.cancel()
            for error in await self._bodies.resources.close():
                warn(self._kernel.root, "resource failed", error=scrub(describe_error(error), self._bodies.secrets))
        finally:
            await self._log.close()
